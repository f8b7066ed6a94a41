package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/disk"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/publish"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	generationTime = "20060102T150405Z"
	endedByRewrite = "rewrite"
	endedBySync    = "sync"
	censusName     = "keys.json"

	// countedFlushes bounds the replays that it takes to count a generation.
	countedFlushes = 3
)

var generationName = regexp.MustCompile(`^(\d{6,18})-(\w+)-(` + endedByRewrite + `|` + endedBySync + `)$`)

// A generation is a log that a rewrite or a full sync has ended.
type generation struct {
	path   string
	number int
	end    time.Time
	cause  string
}

// listGenerations returns the oldest first, and passes over any that a user has renamed.
func (d *directory) listGenerations() ([]generation, error) {
	entries, err := os.ReadDir(d.generations())
	var list []generation
	for _, e := range entries {
		if m := generationName.FindStringSubmatch(e.Name()); m != nil && e.IsDir() {
			number, _ := strconv.Atoi(m[1])
			if end, err := time.Parse(generationTime, m[2]); err == nil {
				list = append(list, generation{filepath.Join(d.generations(), e.Name()), number, end, m[3]})
			}
		}
	}
	slices.SortFunc(list, func(a, b generation) int { return a.number - b.number })
	return list, err
}

// A census compares a generation with its successor. It is stored in the generation.
type census struct {
	Keys          int64 `json:"keys"`
	SuccessorKeys int64 `json:"successor_keys"`
	// Problem says why the keys cannot be counted.
	Problem string `json:"problem,omitempty"`
}

func (c census) showsLoss() bool { return c.Problem != "" || 2*c.SuccessorKeys < c.Keys }

type heldGeneration struct {
	generation
	census
	size int64
}

// held lists the generations that only a user may remove.
type held []heldGeneration

func (h held) String() string {
	var (
		size  int64
		lines strings.Builder
	)
	for _, g := range h {
		size += g.size
		why := cmp.Or(g.Problem, fmt.Sprintf("it had %d keys, and its successor began with %d", g.Keys, g.SuccessorKeys))
		fmt.Fprintf(&lines, "\n  %q: %s", g.path, why)
	}
	return fmt.Sprintf("generations that stay until you remove them: %d, taking %s%s", len(h), humanize.IBytes(uint64(size)), &lines)
}

// tidy removes the generations that ended over keepFor ago, but for those that
// may be the last copy of something, which it returns.
func (d *directory) tidy(ctx context.Context, keepFor time.Duration) (held, error) {
	list, err := d.listGenerations()
	if err != nil {
		return nil, err
	}
	var kept held
	for i, g := range list {
		successor := d.path
		if i+1 < len(list) {
			successor = list[i+1].path
		}
		c, err := g.census(ctx, successor)
		switch {
		case err != nil:
		case c.showsLoss():
			kept = append(kept, heldGeneration{g, c, sizeOf(g.path)})
		case time.Since(g.end) > keepFor:
			err = publish.Discard(disk.OS{}, g.path)
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, publish.Sweep(disk.OS{}, d.generations())
}

func sizeOf(dir string) (size int64) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func (g generation) census(ctx context.Context, successor string) (c census, err error) {
	path := filepath.Join(g.path, censusName)
	if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &c) == nil {
		return c, nil
	}
	if c.SuccessorKeys, err = countLog(ctx, successor, countBase); err == nil {
		c.Keys, err = countLog(ctx, g.path, g.countPeak)
	}
	if isDamage(err) || errors.Is(err, errCannotReplay) {
		c.Problem = fmt.Sprintf("its keys cannot be compared with its successor's: %v", err)
	} else if err != nil {
		return c, err
	}
	text, err := json.Marshal(c)
	if err != nil {
		return c, err
	}
	return c, writeOwnFile(path, append(text, '\n'))
}

func countLog(ctx context.Context, dir string, count func(context.Context, *aof.Log) (int64, error)) (int64, error) {
	log, err := aof.Open(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	return count(ctx, log)
}

// countPeak returns the most keys that the generation had at its start, at its
// end, or before a flush. Its end alone would not show what a flush took.
func (g generation) countPeak(ctx context.Context, log *aof.Log) (int64, error) {
	peak, err := countBase(ctx, log)
	if err != nil {
		return 0, err
	}
	summary, err := rewrite.Scan(ctx, log, rewrite.Options{})
	if err != nil {
		return 0, err
	}
	cuts := likeliestLosses(summary.Flushes)
	if g.cause == endedBySync { // after a rewrite, the end is the successor's start
		cuts = append(cuts, 0)
	}
	for _, before := range cuts {
		_, source, err := replay(ctx, log, rewrite.Options{Before: before})
		if before == 0 && errors.Is(err, errCannotReplay) {
			break // every generation of a server with modules ends so
		} else if err != nil {
			return 0, err
		}
		keys, err := countKeys(ctx, source, false)
		if err != nil {
			return 0, err
		}
		peak = max(peak, keys)
	}
	return peak, nil
}

// likeliestLosses returns the numbers of the flushes that end the longest runs of other commands.
func likeliestLosses(flushes []rewrite.Flush) (numbers []int64) {
	runs := map[int64]int64{}
	var previous int64
	for _, flush := range flushes {
		numbers, runs[flush.Number], previous = append(numbers, flush.Number), flush.Number-previous, flush.Number
	}
	slices.SortStableFunc(numbers, func(a, b int64) int { return cmp.Compare(runs[b], runs[a]) })
	return numbers[:min(len(numbers), countedFlushes)]
}

func countBase(ctx context.Context, log *aof.Log) (int64, error) {
	base, err := log.Snapshot()
	if base == nil {
		return 0, err
	}
	return countKeys(ctx, base, false)
}

// countKeys also decodes every value if check is set.
func countKeys(ctx context.Context, source rdb.Source, check bool) (int64, error) {
	var total atomic.Int64
	err := pipeline.Run(ctx, source, pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		var keys int64
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if e.Kind != rdb.KindKey {
					return nil
				}
				if keys++; check {
					return e.Value.Check()
				}
				return nil
			},
			OnCommit: func() error {
				total.Add(keys)
				keys = 0
				return nil
			},
		}
	}))
	return total.Load(), err
}

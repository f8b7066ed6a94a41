package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

const (
	censusName = "keys.json"

	// countedFlushes bounds the replays that it takes to count a generation.
	countedFlushes = 3
)

// An ended is an AOF that a rewrite or a full sync has ended.
type ended struct{ generation.Generation }

// recordNumbers writes down the numbers of the commands of each generation, so that they stay
// the same when older ones are removed.
func (d *directory) recordNumbers(ctx context.Context) error {
	present, err := aof.Open(d.path)
	if err != nil {
		return err
	}
	defer func() { _ = present.Close() }()
	list, err := generation.Number(ctx, fsys.Disk{}, present)
	for _, g := range list {
		if g.Recorded {
			continue
		}
		if err := writeRecord(filepath.Join(g.Path, generation.NumbersFile), g.Numbers); err != nil {
			return err
		}
	}
	return err
}

func writeRecord[T generation.Numbers | census](path string, record T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return writeOwnFile(path, append(text, '\n'))
}

// A census compares a generation with its successor. It is stored in the generation.
type census struct {
	Keys          int64 `json:"keys"`
	SuccessorKeys int64 `json:"successor_keys"`
	// Shrunk is a large database of which the successor has under half the keys.
	Shrunk *databaseCensus `json:"shrunk,omitempty"`
	// Problem says why the keys cannot be counted.
	Problem string `json:"problem,omitempty"`
}

type databaseCensus struct {
	DB            int   `json:"db"`
	Keys          int64 `json:"keys"`
	SuccessorKeys int64 `json:"successor_keys"`
}

func (c census) showsLoss() bool {
	return c.Problem != "" || c.Shrunk != nil || 2*c.SuccessorKeys < c.Keys
}

func (c census) String() string {
	if s := c.Shrunk; s != nil && 2*c.SuccessorKeys >= c.Keys {
		return fmt.Sprintf("it had %d keys in database %d, and its successor began with %d there", s.Keys, s.DB, s.SuccessorKeys)
	}
	return cmp.Or(c.Problem, fmt.Sprintf("it had %d keys, and its successor began with %d", c.Keys, c.SuccessorKeys))
}

// raise makes each number at least that of another count.
func (c *keyCounts) raise(other *keyCounts) {
	c.total = max(c.total, other.total)
	for db, n := range other.byDB {
		c.byDB[db] = max(c.byDB[db], n)
	}
}

func compareCounts(own, successor *keyCounts) census {
	c := census{Keys: own.total, SuccessorKeys: successor.total}
	for _, db := range slices.Sorted(maps.Keys(own.byDB)) {
		if n := own.byDB[db]; n >= largeDatabase && 2*successor.byDB[db] < n && c.Shrunk == nil {
			c.Shrunk = &databaseCensus{db, n, successor.byDB[db]}
		}
	}
	return c
}

type heldGeneration struct {
	ended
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
		fmt.Fprintf(&lines, "\n  %q: %v", g.Path, g.census)
	}
	return fmt.Sprintf("generations that stay until you remove them: %d, taking %s%s", len(h), display.Size(size), &lines)
}

// tidy removes the generations that ended over keepFor ago, but for those that
// may be the last copy of something, which it returns.
func (d *directory) tidy(ctx context.Context, keepFor time.Duration) (held, error) {
	if err := d.recordNumbers(ctx); err != nil {
		return nil, err
	}
	list, err := generation.List(fsys.Disk{}, d.path)
	if err != nil {
		return nil, err
	}
	var kept held
	for i := range list {
		g, successor := ended{list[i]}, d.path
		if g.Kept {
			continue
		}
		if i+1 < len(list) {
			successor = list[i+1].Path
		}
		c, err := g.takeCensus(ctx, successor)
		switch {
		case err != nil:
		case c.showsLoss():
			kept = append(kept, heldGeneration{g, c, sizeOf(g.Path)})
		case time.Since(g.End) > keepFor:
			err = publish.Discard(fsys.OS{}, g.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, publish.Sweep(fsys.OS{}, d.generations())
}

func sizeOf(dir string) (size int64) {
	entries, _ := fsys.Disk{}.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func (g ended) takeCensus(ctx context.Context, successor string) (c census, err error) {
	path := filepath.Join(g.Path, censusName)
	if text, err := (fsys.Disk{}).ReadFile(path); err == nil && json.Unmarshal(text, &c) == nil {
		return c, nil
	}
	next, err := countAOF(ctx, successor, countBase)
	if err == nil {
		var own *keyCounts
		if own, err = countAOF(ctx, g.Path, g.countPeak); err == nil {
			c = compareCounts(own, next)
		}
	}
	if isDamage(err) || errors.Is(err, errCannotReplay) {
		c.Problem = fmt.Sprintf("its keys cannot be compared with its successor's: %v", err)
	} else if err != nil {
		return c, err
	}
	return c, writeRecord(path, c)
}

func countAOF(ctx context.Context, dir string, count func(context.Context, *aof.Log) (*keyCounts, error)) (*keyCounts, error) {
	log, err := aof.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	return count(ctx, log)
}

// countPeak returns the most keys that the generation had at its start, at its
// end, or before a flush. Its end alone would not show what a flush took.
func (g ended) countPeak(ctx context.Context, log *aof.Log) (*keyCounts, error) {
	peak, err := countBase(ctx, log)
	if err != nil {
		return nil, err
	}
	summary, err := rewrite.Scan(ctx, log, rewrite.Options{})
	if err != nil {
		return nil, err
	}
	cuts := likeliestLosses(summary.Flushes)
	if g.Cause == generation.EndedBySync { // after a rewrite, the end is the successor's start
		cuts = append(cuts, 0)
	}
	for _, before := range cuts {
		result, state, err := replay(ctx, log, rewrite.Options{Before: before})
		if before == 0 && errors.Is(err, errCannotReplay) {
			break // every generation of a server with modules ends so
		} else if err != nil {
			return nil, err
		}
		keys, err := countKeys(ctx, state)
		result.Close()
		if err != nil {
			return nil, err
		}
		peak.raise(keys)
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

func countBase(ctx context.Context, log *aof.Log) (*keyCounts, error) {
	base, err := log.RDB()
	if base == nil {
		return newKeyCounts(false), err
	}
	return countKeys(ctx, base)
}

func countKeys(ctx context.Context, source rdb.Source) (*keyCounts, error) {
	counts := newKeyCounts(false)
	return counts, pipeline.Run(ctx, source, counts.sink(false))
}

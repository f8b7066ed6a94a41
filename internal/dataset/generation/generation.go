// Package generation reads the directory of a follower: which AOFs it holds, the numbers of their
// commands, and up to when each is complete.
package generation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/rdb"
)

// The names in a follower's directory.
const (
	// Dir holds the older AOFs, each in a directory named "NUMBER-TIME-CAUSE".
	Dir            = "generations"
	TimeLayout     = "20060102T150405Z"
	EndedByRewrite = "rewrite"
	EndedBySync    = "sync"
	// NumbersFile holds the [Numbers] of the AOF beside it.
	NumbersFile = "numbers.json"
	// SeenFile holds the [Seen] of the AOF beside it.
	SeenFile = "seen.json"
)

// MostDelay is how long after it ran a command may arrive, and still be dated by its arrival alone.
const MostDelay = 3 * time.Second

var generationName = regexp.MustCompile(`^(\d{6,18})-(\w+)-(` + EndedByRewrite + `|` + EndedBySync + `)([^.]*|\.keep)$`)

// A Generation is one AOF of a history: one that a rewrite or a full sync has ended, or the present one.
type Generation struct {
	Path string
	Numbers
	// Start is when its base was written. End is zero for the present AOF.
	Start, End time.Time
	// Serial and Cause are from the name of its directory. Kept is set if a user has added to that.
	Serial int
	Cause  string
	Kept   bool
	// Recorded is set if NumbersFile has its numbers, which then outlast the older generations.
	Recorded bool

	tree                fsys.Tree
	firstMark, lastMark string
}

// At returns the generation whose AOF lies in dir, with nothing else known of it.
func At(tree fsys.Tree, dir string) Generation { return Generation{tree: tree, Path: dir} }

// Numbers are those of the first and last commands of a generation. If it has none, Last is First-1.
type Numbers struct {
	// Base tells the generation from any other that has stood in the same directory.
	Base  string `json:"base"`
	First int64  `json:"first"`
	Last  int64  `json:"last"`
}

// Seen says that an AOF which reaches Position held every write of the server at Time.
type Seen struct {
	Position string    `json:"position"`
	Time     time.Time `json:"time"`
}

// ReadSeen returns the zero value if the AOF in dir has no sound record.
func ReadSeen(tree fsys.Tree, dir string) Seen { return readRecord[Seen](tree, dir, SeenFile) }

func readRecord[T Numbers | Seen](tree fsys.Tree, dir, name string) (record T) {
	const most = 1 << 10
	file, _, err := fsys.OpenIn(tree, dir, name)
	if err != nil {
		return record
	}
	defer func() { _ = file.Close() }()
	if json.NewDecoder(io.LimitReader(file, most)).Decode(&record) != nil {
		return *new(T)
	}
	return record
}

// List returns the ended generations of a follower's directory by their names alone, the oldest first.
func List(tree fsys.Tree, dir string) ([]Generation, error) {
	entries, err := tree.ReadDir(fsys.Join(dir, Dir))
	var list []Generation
	for _, e := range entries {
		if g, ok := parse(tree, fsys.Join(dir, Dir, e.Name())); ok && e.IsDir() {
			list = append(list, g)
		}
	}
	slices.SortStableFunc(list, func(a, b Generation) int { return a.Serial - b.Serial })
	return list, err
}

func parse(tree fsys.Tree, path string) (Generation, bool) {
	m := generationName.FindStringSubmatch(filepath.Base(path))
	if m == nil {
		return Generation{}, false
	}
	serial, _ := strconv.Atoi(m[1])
	end, err := time.Parse(TimeLayout, m[2])
	return Generation{tree: tree, Path: path, End: end, Serial: serial, Cause: m[3], Kept: m[4] != ""}, err == nil
}

// Number returns the generations of the follower's directory that holds present, and last
// that AOF itself, whose Last is not known. It leaves out any that cannot be opened, and the copies
// that a rewrite or full sync has left which did not finish.
func Number(ctx context.Context, tree fsys.Tree, present *aof.Log) ([]Generation, error) {
	now := At(tree, fsys.Dir(present.ManifestPath))
	// Whatever has no record came after this was written, perhaps for an AOF that has ended since.
	floor := readRecord[Numbers](tree, now.Path, NumbersFile).First
	if err := now.describe(present); err != nil {
		return nil, err
	}
	ended, err := List(tree, now.Path)
	if err != nil {
		return nil, err
	}
	var list []Generation
	for _, g := range ended {
		if err := g.Read(g.describe); IsMissingOrDamaged(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if g.Base == now.Base { // which the follower may also have ended since it was opened
			now.First = max(now.First, g.First)
			break
		}
		list = append(slices.DeleteFunc(list, func(older Generation) bool { return older.Base == g.Base }), g)
	}
	list = append(list, now)
	next := int64(1)
	for i := range list {
		g := &list[i]
		if g.First == 0 {
			g.First = max(next, floor)
		}
		if !g.Recorded && i < len(list)-1 {
			if err := g.Read(func(log *aof.Log) error { return g.Count(ctx, log) }); err != nil {
				return nil, err
			}
		}
		next = g.Last + 1
	}
	// One whose numbers clash has been put there from another history.
	for i := len(list) - 2; i >= 0; i-- {
		if list[i].Last >= list[i+1].First {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list, nil
}

// IsMissingOrDamaged reports whether an error lies in the files of a generation, and not in reading them.
func IsMissingOrDamaged(err error) bool {
	return aofrepair.IsDamage(err) || fault.Has[*rdb.FormatError](err) || errors.Is(err, fs.ErrNotExist)
}

// Read opens its AOF for as long as use runs.
func (g *Generation) Read(use func(*aof.Log) error) error {
	log, err := aof.OpenFS(g.tree, g.Path)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	log.Parts[0].First = g.First
	return use(log)
}

// describe reads only the ends of files.
func (g *Generation) describe(log *aof.Log) error {
	base := &log.Parts[0]
	head, tail, err := endsOf(base)
	if err != nil {
		return err
	}
	g.Base = fmt.Sprintf("%s %d %016x", base.Name, base.Size, xxh3.Hash(append(head, tail...)))
	if r, err := rdb.NewReader(bytes.NewReader(head)); err == nil {
		g.Start = r.Header().WrittenAt
	}
	if recorded := readRecord[Numbers](g.tree, g.Path, NumbersFile); recorded.Base == g.Base && recorded.First > 0 {
		g.Numbers, g.Recorded = recorded, true
	}
	if len(log.Parts) < 2 {
		return nil
	}
	if head, _, err = endsOf(&log.Parts[1]); err != nil {
		return err
	}
	_, tail, err = endsOf(&log.Parts[len(log.Parts)-1])
	g.firstMark, g.lastMark = string(leadingMark.Find(head)), string(closingMark.Find(tail))
	return err
}

// A follower ends each write with its place in the replication stream, and repeats that in a new incr file.
var leadingMark, closingMark = regexp.MustCompile(`\A#MARK:.*\n`), regexp.MustCompile(`#MARK:.*\n\z`)

func endsOf(part *aof.Part) (head, tail []byte, err error) {
	const size = 1 << 10
	if head, err = resp.Bytes(part.Open(), 0, size); err == nil {
		tail, err = resp.Tail(part.Open(), size)
	}
	return head, tail, err
}

// Count sets Last. It stops at damage, which shows when the commands are used.
func (g *Generation) Count(ctx context.Context, log *aof.Log) error {
	const commandsPerPoll = 1 << 12
	g.Last = g.First - 1
	for reader := log.Commands(); g.Last%commandsPerPoll != 0 || ctx.Err() == nil; g.Last++ {
		if _, err := reader.Next(); errors.Is(err, io.EOF) || IsMissingOrDamaged(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// LeadsTo reports whether nothing but a rewrite lies between the generation and the next.
func (g *Generation) LeadsTo(next *Generation) bool {
	return g.Cause == EndedByRewrite && g.lastMark != "" && g.lastMark == next.firstMark && g.Last+1 == next.First
}

// KnownUntil returns the moment up to which the generation is sure to hold every write.
func (g Generation) KnownUntil() time.Time {
	if g.Cause == EndedByRewrite {
		return g.End
	}
	var known int64
	_ = g.Read(func(log *aof.Log) error { // damage only makes it earlier
		if err := g.describe(log); err != nil {
			return err
		}
		known = max(g.Start.Unix(), 0)
		for reader := log.Commands(); ; {
			c, err := reader.Next()
			if err != nil {
				return err
			}
			known = max(known, c.NotBefore)
			if c.NotBefore == 0 {
				known = max(known, c.Time)
			}
		}
	})
	return time.Unix(max(known, ReadSeen(g.tree, g.Path).Time.Unix()), 0)
}

// Of describes the AOF of a directory by what that directory alone records.
func Of(tree fsys.Tree, log *aof.Log) (Generation, error) {
	g, ok := parse(tree, fsys.Dir(log.ManifestPath))
	if !ok {
		g = At(tree, fsys.Dir(log.ManifestPath))
	}
	return g, g.describe(log)
}

// IsPresent reports whether an AOF is the present one of a follower.
func IsPresent(tree fsys.Tree, log *aof.Log) bool {
	return log.ManifestPath != "" && fsys.IsDir(tree, fsys.Join(fsys.Dir(log.ManifestPath), Dir))
}

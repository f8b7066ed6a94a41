package backup

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// largeDatabase is the size from which a database counts on its own. One of a few locks or jobs halves all the time.
const largeDatabase = 100

// IsShardName reports whether a name is that of a file in the backup of a cluster.
func IsShardName(name string) bool { return name == shards.ListFile || isShardFile(name) }

var isShardFile = regexp.MustCompile(`^shard-\d+\.rdb(\.gz|\.zst)?$`).MatchString

// A Previous is the backup that a new one replaces. It is kept beside the new
// one if that has under half of its keys, as after a flush.
type Previous struct {
	// KeptAs is where it has been kept, if it has, and Why says why.
	KeptAs, Why string

	path string
	info fs.FileInfo
	// shards has the files of a cluster's backup.
	shards []string
	read   ReadFunc
}

// A ReadFunc sends the entries of an RDB or AOF to a sink.
type ReadFunc func(ctx context.Context, path string, sink pipeline.Sink) error

// FindPrevious returns nil if there is nothing at path that could be a backup.
func FindPrevious(ctx context.Context, path string, read ReadFunc) *Previous {
	tree := storage.TreeOf(ctx, path)
	path, err := fsys.Resolve(tree, path)
	if err != nil {
		return nil // and publishing says what is wrong with the path
	}
	p := &Previous{path: path, read: read}
	if p.info, err = tree.Stat(path); err != nil || !p.info.IsDir() && p.info.Size() == 0 {
		return nil
	}
	entries, err := tree.ReadDir(path)
	if err == nil && len(entries) == 0 {
		return nil
	}
	for _, e := range entries {
		if !IsShardName(e.Name()) || !e.Type().IsRegular() {
			p.shards = nil
			break
		}
		if isShardFile(e.Name()) {
			p.shards = append(p.shards, fsys.Join(path, e.Name()))
		}
	}
	return p
}

// OfCluster reports whether it is a directory with nothing but the RDB files of shards.
func (p *Previous) OfCluster() bool { return p != nil && p.shards != nil }

// compare sets Why if the previous backup may be the last copy of something.
func (p *Previous) compare(ctx context.Context, paths []string, fresh []RDB) error {
	old := newKeyCounts(p.OfCluster())
	for _, path := range paths {
		if err := p.read(ctx, path, old.sink(false)); err != nil {
			p.Why = fmt.Sprintf("its keys cannot be counted (%v)", err)
			return ctx.Err()
		}
	}
	note := func(where string, had, has int64) {
		if p.Why == "" && 2*has < had {
			p.Why = fmt.Sprintf("it has %s%s, and the new one has %s", display.Count(had, "key"), where, display.Number(has))
		}
	}
	byDB, total := map[int]int64{}, int64(0)
	for _, s := range fresh {
		if p.OfCluster() { // by slots, since they may have moved between the two
			note(" in the slots of "+s.Name, old.inSlots(s.slots), s.Keys)
		}
		total += s.Keys
		for db, keys := range s.counts.byDB {
			byDB[db] += keys
		}
	}
	note("", old.total, total)
	for _, db := range slices.Sorted(maps.Keys(old.byDB)) {
		if old.byDB[db] >= largeDatabase {
			note(fmt.Sprintf(" in database %d", db), old.byDB[db], byDB[db])
		}
	}
	return nil
}

// keptName has the time of the previous backup, and ends as its name does, so that a server takes it.
func (p *Previous) keptName(ctx context.Context) (string, error) {
	stem, ending := p.path, ""
	if extension, compression := storage.SplitName(p.path); !p.info.IsDir() && strings.HasSuffix(strings.ToLower(p.path), extension+compression) {
		cut := len(p.path) - len(extension+compression)
		stem, ending = p.path[:cut], p.path[cut:]
	}
	return storage.FreeName(ctx, stem, ".kept-"+p.info.ModTime().UTC().Format(generation.TimeLayout), ending)
}

// KeepIfLarger gives the previous backup a second name, if the fresh one is
// much smaller. Call it before that is published. It does nothing for nil.
func (p *Previous) KeepIfLarger(ctx context.Context, fresh ...RDB) error {
	if p == nil {
		return nil
	}
	paths := p.shards
	if !p.OfCluster() {
		paths = []string{p.path}
	}
	if err := p.compare(ctx, paths, fresh); err != nil || p.Why == "" {
		return err
	}
	name, err := p.keptName(ctx)
	if err == nil {
		err = storage.Duplicate(ctx, p.path, name)
	}
	if err != nil {
		return fmt.Errorf("keeping the previous backup, since %s: %w", p.Why, err)
	}
	p.KeptAs = name
	return nil
}

package backup

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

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
	read ReadFunc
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
	if entries, err := tree.ReadDir(path); err == nil && len(entries) == 0 || storage.IsUnfinished(tree, path) {
		return nil
	}
	return p
}

// compare sets Why if the previous backup may be the last copy of something.
func (p *Previous) compare(ctx context.Context, fresh []RDB) error {
	old, err := countStored(ctx, storage.TreeOf(ctx, p.path), p.read, p.path)
	if err != nil {
		p.Why = fmt.Sprintf("its keys cannot be counted (%v)", err)
		return ctx.Err()
	}
	sum := newKeyCounts(true)
	for _, s := range fresh {
		sum.total += s.Keys
		for db, keys := range s.counts.byDB {
			sum.byDB[db] += keys
		}
		for slot, keys := range s.counts.bySlot {
			sum.bySlot[slot] += keys
		}
	}
	p.Why = old.shrinkage(sum, "the new one")
	return nil
}

// keptName has the time of the previous backup, and ends as its name does, so that a server takes it.
func (p *Previous) keptName(ctx context.Context) (string, error) {
	stem, ending := p.path, ""
	if extension, compression := storage.SplitName(p.path); !p.info.IsDir() && strings.HasSuffix(strings.ToLower(p.path), extension+compression) {
		cut := len(p.path) - len(extension+compression)
		stem, ending = p.path[:cut], p.path[cut:]
	}
	at := p.info.ModTime()
	if at.IsZero() { // A prefix in a bucket has no date of its own.
		at = fsys.LastWritten(storage.TreeOf(ctx, p.path), p.path)
	}
	return storage.FreeName(ctx, stem, ".kept-"+at.UTC().Format(generation.TimeLayout), ending)
}

// KeepIfLarger gives the previous backup a second name, if the fresh one is
// much smaller. Call it before that is published. It does nothing for nil.
func (p *Previous) KeepIfLarger(ctx context.Context, fresh ...RDB) error {
	if p == nil {
		return nil
	}
	if err := p.compare(ctx, fresh); err != nil || p.Why == "" {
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

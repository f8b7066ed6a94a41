package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/pipeline"
)

// largeDatabase is the size from which a database counts on its own. One of a few locks or jobs halves all the time.
const largeDatabase = 100

var shardFileName = regexp.MustCompile(`^shard-\d+\.rdb$`)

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
func FindPrevious(path string, read ReadFunc) *Previous {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil // and publishing says what is wrong with the path
	}
	p := &Previous{path: path, read: read}
	if p.info, err = os.Stat(path); err != nil || !p.info.IsDir() && p.info.Size() == 0 {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err == nil && len(entries) == 0 {
		return nil
	}
	for _, e := range entries {
		if !shardFileName.MatchString(e.Name()) || !e.Type().IsRegular() {
			p.shards = nil
			break
		}
		p.shards = append(p.shards, filepath.Join(path, e.Name()))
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
func (p *Previous) keptName() (string, error) {
	stem, ending := p.path, ""
	if extension, compression := dest.SplitName(p.path); !p.info.IsDir() && strings.HasSuffix(strings.ToLower(p.path), extension+compression) {
		cut := len(p.path) - len(extension+compression)
		stem, ending = p.path[:cut], p.path[cut:]
	}
	return dest.FreeName(stem+".kept-"+p.info.ModTime().UTC().Format(generation.TimeLayout), ending)
}

// KeepIfLarger gives the previous backup a second name, if the fresh one is
// much smaller. Call it before that is published. It does nothing for nil, or for what [Job.ReplaceShards] moves.
func (p *Previous) KeepIfLarger(ctx context.Context, fresh ...RDB) error {
	if p == nil || p.OfCluster() {
		return nil
	}
	if err := p.compare(ctx, []string{p.path}, fresh); err != nil || p.Why == "" {
		return err
	}
	name, err := p.keptName()
	if err == nil && p.info.IsDir() {
		err = linkDirectory(ctx, p.path, name)
	} else if err == nil {
		err = linkFile(ctx, p.path, name)
	}
	if err != nil {
		return fmt.Errorf("keeping the previous backup, since %s: %w", p.Why, err)
	}
	p.KeptAs = name
	return nil
}

func linkFile(ctx context.Context, path, name string) error {
	if (fsys.OS{}).Link(path, name) == nil {
		return fsys.SyncDir(fsys.OS{}, filepath.Dir(name))
	}
	out, err := publish.NewFile(name, publish.Options{})
	if err != nil {
		return err
	}
	return out.Write(ctx, publish.CopyOf(path), nil)
}

func linkDirectory(ctx context.Context, path, name string) error {
	out, err := publish.NewDir(name, publish.Options{})
	if err != nil {
		return err
	}
	return out.Write(ctx, func(folder *publish.Folder) error {
		entries, err := os.ReadDir(path)
		for i := 0; i < len(entries) && err == nil; i++ {
			if entries[i].Type().IsRegular() {
				err = folder.LinkFile(filepath.Join(path, entries[i].Name()))
			}
		}
		return err
	}, nil)
}

// ReplaceShards is [Job.WriteShards] in the place of a previous backup of a cluster.
// The new one is whole under a name of its own before the previous one is touched.
func (j *Job) ReplaceShards(ctx context.Context, p *Previous) ([]RDB, error) {
	fresh, err := dest.FreeName(p.path, ".new")
	if err != nil {
		return nil, err
	}
	out, err := publish.NewDir(fresh, publish.Options{})
	if err != nil {
		return nil, err
	}
	snapshots, err := j.WriteShards(ctx, out)
	if err != nil {
		return nil, err
	}
	compareErr := p.compare(ctx, p.shards, snapshots)
	kept, err := p.keptName()
	if now := FindPrevious(p.path, nil); now == nil || !slices.Equal(now.shards, p.shards) {
		p.Why = "it changed during the backup"
	}
	disk := fsys.OS{}
	if err = cmp.Or(compareErr, err); err == nil {
		err = disk.RenameNew(p.path, kept)
	}
	if err == nil {
		if err = disk.RenameNew(fresh, p.path); err != nil {
			err = errors.Join(err, disk.RenameNew(kept, p.path))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the new backup is complete at %q, but cannot take the previous one's place: %w", fresh, err)
	}
	if err := fsys.SyncDir(disk, filepath.Dir(p.path)); err != nil || p.Why != "" {
		p.KeptAs = kept
		return snapshots, err
	}
	return snapshots, publish.Discard(disk, kept)
}

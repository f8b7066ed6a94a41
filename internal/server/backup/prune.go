package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// KeepSuffix ends the name of a file that keeps the backup whose name it starts with.
const KeepSuffix = ".keep"

// Pruned says what became of the backups beyond the number to keep.
type Pruned struct {
	Removed []string `json:"removed"`
	Held    []Held   `json:"held"`
}

// A Held is an old backup that may be the last copy of something.
type Held struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Prune removes all but the last keep backups of a series, up to the newest, once that has been read back from where it lies.
// It returns what it has done also with an error.
func Prune(ctx context.Context, s *storage.Series, newest string, keep int, read ReadFunc) (Pruned, error) {
	p := pruner{tree: storage.TreeOf(ctx, s.Dir), read: read, counted: map[string]*storedCounts{}}
	entries, err := p.tree.ReadDir(s.Dir)
	if err != nil {
		return p.Pruned, err
	}
	var paths []string
	isDir := fsys.IsDir(p.tree, newest)
	for _, e := range entries {
		switch path := fsys.Join(s.Dir, e.Name()); {
		case !s.Has(e.Name()) || e.Name() == filepath.Base(newest):
		case e.Name() > filepath.Base(newest):
			p.Held = append(p.Held, Held{path, "it is dated later than the new one"})
		case storage.IsUnfinished(p.tree, path): // and so it is not one of those to keep
			p.Held = append(p.Held, Held{path, "a run has not finished writing or removing it"})
		case isDir && e.IsDir() || !isDir && e.Type().IsRegular():
			paths = append(paths, path)
		}
	}
	paths = append(paths, fsys.Join(newest))
	// From the oldest on, so that each is compared before its successor goes.
	for i := 0; i < len(paths)-keep && err == nil; i++ {
		err = p.prune(ctx, paths[i], paths[i+1:])
	}
	return p.Pruned, err
}

type pruner struct {
	tree    fsys.Tree
	read    ReadFunc
	counted map[string]*storedCounts
	Pruned
}

func (p *pruner) prune(ctx context.Context, path string, later []string) error {
	reason, err := p.reasonToHold(ctx, path, later)
	switch {
	case err != nil:
		return err
	case reason != "":
		p.Held = append(p.Held, Held{path, reason})
		return nil
	}
	if err := storage.Remove(ctx, path); err != nil {
		return err
	}
	p.Removed = append(p.Removed, path)
	delete(p.counted, path)
	return nil
}

func (p *pruner) reasonToHold(ctx context.Context, path string, later []string) (string, error) {
	if _, err := p.tree.Stat(path + KeepSuffix); err == nil {
		return fmt.Sprintf("%q is beside it", filepath.Base(path)+KeepSuffix), nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := p.count(ctx, later[len(later)-1]); err != nil {
		return "", fmt.Errorf("reading the new backup back: %w", err)
	}
	if !storage.IsRemote(path) {
		if server, err := publish.FindServer(path); err != nil || server != "" {
			return "it is in use by " + server, err
		}
	}
	own, err := p.count(ctx, path)
	if fault.IsData(err) {
		return fmt.Sprintf("its keys cannot be counted (%v)", err), nil
	} else if err != nil {
		return "", err
	}
	next, err := p.count(ctx, later[0])
	for fault.IsData(err) { // A damaged backup stands in for nothing. The last is sound.
		later = later[1:]
		next, err = p.count(ctx, later[0])
	}
	if err != nil {
		return "", err
	}
	reason := own.shrinkage(next.keyCounts, filepath.Base(later[0]))
	if reason == "" {
		return "", nil
	}
	// The successor will go in its turn, and those after it may have grown again.
	mark, err := storage.NewFile(ctx, storage.Place{Path: path + KeepSuffix})
	if err != nil {
		return "", err
	}
	return reason, mark.WriteFile(ctx, publish.Bytes([]byte("rdbtool keeps this backup: "+reason+".\n"), nil), nil)
}

func (p *pruner) count(ctx context.Context, path string) (*storedCounts, error) {
	if known := p.counted[path]; known != nil {
		return known, nil
	}
	counts, err := countStored(ctx, p.tree, p.read, path)
	if err == nil {
		p.counted[path] = counts
	}
	return counts, err
}

package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
)

// followMarker is an empty file that tells a follower's directory from a server's.
const followMarker = ".rdbtool-follow"

// A directory is an AOF directory that one follower has to itself. The older
// generations lie below it.
type directory struct {
	path   string
	prefix string
	isNew  bool
	lock   io.Closer
}

func claimDirectory(path string, force bool) (d *directory, err error) {
	d = &directory{path: path, prefix: aof.DefaultPrefix}
	var foreign bool
	if d.isNew, foreign, err = prepare(path, followMarker); err != nil {
		return nil, err
	}
	manifests, err := aof.FindManifests(path)
	if err != nil {
		return nil, err
	}
	if foreign {
		if len(manifests) == 0 {
			return nil, &publish.RefusedError{Path: path, Reason: "holds something other than one AOF; choose a new name"}
		}
		if _, err := publish.NewDir(path, publish.Options{Force: force}); err != nil {
			return nil, err
		}
	}
	if len(manifests) > 0 {
		d.prefix = strings.TrimSuffix(filepath.Base(manifests[0]), aof.ManifestSuffix)
	}
	if err := writeOwnFile(filepath.Join(path, followMarker), nil); err != nil {
		return nil, err
	}
	if _, err := makeDir(d.generations()); err != nil {
		return nil, err
	}
	// The store locks the directory itself, but not between two generations.
	if d.lock, err = (fsys.OS{}).Lock(d.generations()); errors.Is(err, fsys.ErrLocked) {
		return nil, &publish.RefusedError{Path: path, Reason: "is in use by another backup"}
	} else if err != nil {
		return nil, err
	}
	if err := publish.Sweep(fsys.OS{}, path); err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

// prepare makes sure of a directory. It is foreign if it holds something, but no marker.
func prepare(path, marker string) (isNew, foreign bool, err error) {
	if isNew, err = makeDir(path); err != nil {
		return false, false, err
	}
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if e.Name() == marker {
			return false, false, nil
		}
		foreign = foreign || e.Name() != "lost+found" && !publish.IsTemporary(e.Name())
	}
	return isNew, foreign, err
}

func makeDir(path string) (isNew bool, err error) {
	if err := os.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, fsys.SyncDir(fsys.OS{}, filepath.Dir(filepath.Clean(path)))
}

func writeOwnFile(path string, data []byte) error {
	return publish.OwnFile(fsys.OS{}, path, 0o600).Write(context.Background(), writing(data), nil)
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func (d *directory) generations() string { return filepath.Join(d.path, generation.Dir) }

func (d *directory) hasAOF() bool {
	_, err := os.Lstat(filepath.Join(d.path, d.prefix+aof.ManifestSuffix))
	return err == nil
}

// release leaves nothing behind of a first run that got no data.
func (d *directory) release() error {
	err := d.lock.Close()
	if d.isNew && !d.hasAOF() {
		err = errors.Join(err, os.RemoveAll(d.path))
	}
	return err
}

// retireFiles keeps the files of the AOF, sound or not, as a generation.
func (d *directory) retireFiles(ctx context.Context) error {
	entries, err := os.ReadDir(d.path)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return publish.AOFName(e.Name()) != d.prefix })
	if err != nil || len(entries) == 0 {
		return err
	}
	return d.addGeneration(ctx, time.Now(), generation.EndedBySync, func(f *publish.Folder) error {
		for _, e := range entries {
			if err := f.LinkFile(filepath.Join(d.path, e.Name())); err != nil {
				return err
			}
		}
		text, err := json.Marshal(generation.ReadSeen(d.path))
		if err != nil {
			return err
		}
		return f.WriteFile(generation.SeenFile, writing(text))
	})
}

// retireReplaced keeps the files that a rewrite replaces as a generation.
func (d *directory) retireReplaced(ctx context.Context, parts []aof.Part, end time.Time) error {
	return d.addGeneration(ctx, end, generation.EndedByRewrite, func(f *publish.Folder) error {
		var manifest aof.Manifest
		for _, part := range parts {
			manifest.Entries = append(manifest.Entries, part.ManifestEntry)
			if err := f.LinkFile(part.Path); err != nil {
				return err
			}
		}
		text, err := manifest.MarshalText()
		if err != nil {
			return err
		}
		return f.WriteFile(d.prefix+aof.ManifestSuffix, writing(text))
	})
}

func (d *directory) addGeneration(ctx context.Context, end time.Time, cause string, fill func(*publish.Folder) error) error {
	older, err := generation.List(d.path)
	if err != nil {
		return err
	}
	number := 1
	if len(older) > 0 {
		number = older[len(older)-1].Serial + 1
	}
	name := fmt.Sprintf("%06d-%s-%s", number, end.UTC().Format(generation.TimeLayout), cause)
	out, err := publish.NewDir(filepath.Join(d.generations(), name), publish.Options{})
	if err != nil {
		return err
	}
	return out.Write(ctx, fill, nil)
}

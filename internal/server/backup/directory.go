package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
)

// followMarker tells a follower's directory from a server's. It is empty outside a cluster.
const followMarker = shards.LabelFile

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
	entries, err := fsys.Disk{}.ReadDir(path)
	if err != nil {
		return nil, err
	}
	manifests := aofname.Manifests(entries)
	if foreign {
		if len(manifests) == 0 {
			return nil, &publish.RefusedError{Path: path, Reason: "holds something other than one AOF; choose a new name"}
		}
		if _, err := publish.New(path, publish.Options{Force: force}); err != nil {
			return nil, err
		}
	}
	if len(manifests) > 0 {
		d.prefix = aofname.Prefix(manifests[0])
	}
	id, _ := shards.ReadLabel(fsys.Disk{}, path) // A new directory has none.
	if err := writeOwnFile(filepath.Join(path, followMarker), []byte(id)); err != nil {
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
	entries, err := fsys.Disk{}.ReadDir(path)
	for _, e := range entries {
		if e.Name() == marker {
			return false, false, nil
		}
		foreign = foreign || e.Name() != "lost+found" && !publish.IsTemporary(e.Name())
	}
	return isNew, foreign, err
}

func makeDir(path string) (isNew bool, err error) {
	if err := (fsys.OS{}).Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, fsys.SyncDir(fsys.OS{}, filepath.Dir(filepath.Clean(path)))
}

func writeOwnFile(path string, data []byte) error {
	return publish.OwnFile(fsys.OS{}, path, 0o600).WriteFile(context.Background(), publish.Bytes(data, nil), nil)
}

func (d *directory) generations() string { return filepath.Join(d.path, generation.Dir) }

func (d *directory) hasAOF() bool {
	_, err := fsys.Disk{}.Lstat(filepath.Join(d.path, d.prefix+aof.ManifestSuffix))
	return err == nil
}

// release leaves nothing behind of a first run that got no data.
func (d *directory) release() error {
	err := d.lock.Close()
	if d.isNew && !d.hasAOF() {
		err = errors.Join(err, fsys.OS{}.RemoveAll(d.path))
	}
	return err
}

// retireFiles keeps the files of the AOF, sound or not, as a generation.
func (d *directory) retireFiles(ctx context.Context) error {
	entries, err := fsys.Disk{}.ReadDir(d.path)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return aofname.Prefix(e.Name()) != d.prefix })
	if err != nil || len(entries) == 0 {
		return err
	}
	return d.addGeneration(ctx, time.Now(), generation.EndedBySync, func(f *publish.Folder) error {
		for _, e := range entries {
			if err := f.LinkFile(filepath.Join(d.path, e.Name())); err != nil {
				return err
			}
		}
		return f.WriteFile(generation.SeenFile, publish.Bytes(json.Marshal(generation.ReadSeen(fsys.Disk{}, d.path))))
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
		return f.WriteFile(d.prefix+aof.ManifestSuffix, publish.Bytes(manifest.MarshalText()))
	})
}

func (d *directory) addGeneration(ctx context.Context, end time.Time, cause string, fill func(*publish.Folder) error) error {
	older, err := generation.List(fsys.Disk{}, d.path)
	if err != nil {
		return err
	}
	number := 1
	if len(older) > 0 {
		number = older[len(older)-1].Serial + 1
	}
	name := fmt.Sprintf("%06d-%s-%s", number, end.UTC().Format(generation.TimeLayout), cause)
	out, err := publish.New(filepath.Join(d.generations(), name), publish.Options{})
	if err != nil {
		return err
	}
	return out.WriteDir(ctx, fill, nil)
}

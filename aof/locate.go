package aof

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// ErrNoManifest is returned by [Open] for a directory that holds no manifest.
var ErrNoManifest error

func init() {
	ErrNoManifest, ErrLocked = fault.Dataf("the directory holds no manifest"), fsys.ErrLocked
}

func onlyManifest(files fs.FS, dir string) (string, error) {
	entries, err := fs.ReadDir(files, dir)
	switch names := aofname.Manifests(entries); {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", fault.InFile(dir, ErrNoManifest)
	case len(names) > 1:
		return "", fmt.Errorf("%q holds several AOFs; name one of the manifests %q", dir, names)
	default:
		return fsys.Join(dir, names[0]), nil
	}
}

func readManifest(files fs.FS, path string) (*Manifest, error) {
	file, _, err := fsys.OpenIn(files, fsys.Dir(path), filepath.Base(path))
	if errors.Is(err, fsys.ErrNotPlain) {
		return nil, &FormatError{File: path, Err: err}
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	m, err := ParseManifest(file)
	if damage, ok := errors.AsType[*FormatError](err); ok {
		damage.File = path
	}
	return m, err
}

package aof

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// FindManifests returns the paths of the manifests in dir, sorted. A server's
// unfinished manifest, whose name starts with "temp-", counts only if the
// finished one is not there.
func FindManifests(dir string) ([]string, error) {
	paths, err := resp.Manifests(resp.Disk{}, dir)
	for i, name := range paths {
		paths[i] = filepath.Join(dir, name)
	}
	return paths, err
}

// ManifestOf returns the path of a manifest that lies beside the file at path
// and names it, and the role that it gives the file. The path is empty if there
// is none. A damaged manifest names nothing.
func ManifestOf(path string) (manifest string, role PartType, err error) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	manifests, err := FindManifests(dir)
	if err != nil {
		return "", 0, err
	}
	for _, manifest := range manifests {
		m, err := readManifest(manifest)
		if _, damaged := errors.AsType[*FormatError](err); damaged {
			continue
		} else if err != nil {
			return "", 0, err
		}
		if i := slices.IndexFunc(m.Entries, func(e ManifestEntry) bool { return e.Name == name }); i >= 0 {
			return manifest, m.Entries[i].Type, nil
		}
	}
	return "", 0, nil
}

// ErrNoManifest is returned by [Open] for a directory that holds no manifest.
var ErrNoManifest = fault.Data(errors.New("the directory holds no manifest"))

func onlyManifest(dir string) (string, error) {
	paths, err := FindManifests(dir)
	switch {
	case err != nil:
		return "", err
	case len(paths) == 0:
		return "", fmt.Errorf("%q: %w", dir, ErrNoManifest)
	case len(paths) > 1:
		return "", fmt.Errorf("%q holds several AOFs; name one of the manifests %q", dir, paths)
	}
	return paths[0], nil
}

func readManifest(path string) (*Manifest, error) {
	file, _, err := resp.OpenIn(filepath.Dir(path), filepath.Base(path))
	if errors.Is(err, resp.ErrNotPlain) {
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

package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// IsAOFDir reports whether path is a directory, or the name of a manifest in one.
func IsAOFDir(tree resp.Tree, path string) bool {
	if strings.HasSuffix(path, aof.ManifestSuffix) {
		path = filepath.Dir(path)
	}
	info, err := tree.Stat(path)
	return !isStdin(tree, path) && err == nil && info.IsDir()
}

func isStdin(tree resp.Tree, path string) bool {
	return path == Stdin && tree == resp.Disk{}
}

func (s *Source) openAOFDir(options Options) error {
	// A server that starts a rewrite adds an incr file, which a manifest read just before does not list.
	for tries := 0; tries == 0 || tries < 3 && s.Unlisted != nil; tries++ {
		log, err := s.readAOFDir()
		if err != nil {
			return err
		}
		s.AOF, s.closers = log, append(s.closers, log)
		s.Unlisted = s.checkListed()
	}
	if base := s.AOF.Parts[0]; base.Size == 0 && strings.HasSuffix(base.Name, ".rdb") {
		return &aof.FormatError{File: base.Path, Err: ErrEmptyBase}
	}
	if s.Unlisted != nil && !options.AsAOF {
		return s.Unlisted
	}
	s.Kind, s.Size, s.ModTime = AOF, s.AOF.Size(), lastWrittenIn(s.Tree, filepath.Dir(s.AOF.ManifestPath))
	s.mentionOtherData()
	return nil
}

func (s *Source) readAOFDir() (*aof.Log, error) {
	if s.archive == nil {
		return aof.Open(s.Location.Path)
	}
	path := s.Location.Path
	if !strings.HasSuffix(path, aof.ManifestSuffix) {
		switch names, _ := resp.Manifests(s.archive, path); len(names) { // it is known to be a directory
		case 0:
			return nil, fmt.Errorf("%q: %w", path, aof.ErrNoManifest)
		case 1:
			path = filepath.Join(path, names[0])
		default:
			return nil, &Error{path, fmt.Errorf("it holds several AOFs: name one of the manifests %q", names)}
		}
	}
	return s.archive.openAOF(path)
}

func (a *archive) openAOF(path string) (*aof.Log, error) {
	m, err := a.readManifest(path)
	if err != nil {
		return nil, err
	}
	var parts []aof.Part
	for _, entry := range m.Live() {
		partPath := filepath.Join(filepath.Dir(path), entry.Name)
		file, info, err := a.OpenIn(filepath.Split(partPath))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, resp.ErrNotPlain) {
			return nil, &aof.FormatError{File: partPath, Err: errors.New("the manifest names this file, but it is missing or is not a regular file")}
		} else if err != nil {
			return nil, err
		}
		part := aof.NewPart(entry, partPath, file, info.Size())
		part.ModTime = info.ModTime()
		parts = append(parts, part)
	}
	log, err := aof.NewMultiPartLog(path, parts)
	if err == nil {
		log.History = m.OfType(aof.History)
	}
	return log, err
}

func (a *archive) readManifest(path string) (*aof.Manifest, error) {
	file, _, err := a.OpenIn(filepath.Split(path))
	if errors.Is(err, resp.ErrNotPlain) {
		return nil, &aof.FormatError{File: path, Err: err}
	} else if err != nil {
		return nil, err
	}
	m, err := aof.ParseManifest(file)
	if damage, ok := errors.AsType[*aof.FormatError](err); ok {
		damage.File = path
	}
	return m, err
}

// manifestOf is [aof.ManifestOf] for a member.
func (a *archive) manifestOf(path string) (manifest string, role aof.PartType) {
	names, _ := resp.Manifests(a, filepath.Dir(path)) // a member's directory is there
	for _, name := range names {
		manifest = filepath.Join(filepath.Dir(path), name)
		if m, err := a.readManifest(manifest); err == nil {
			if i := slices.IndexFunc(m.Entries, func(e aof.ManifestEntry) bool { return e.Name == filepath.Base(path) }); i >= 0 {
				return manifest, m.Entries[i].Type
			}
		}
	}
	return "", 0
}

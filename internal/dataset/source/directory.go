package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// IsAOFDir reports whether path is a directory, or the name of a manifest in one.
func IsAOFDir(tree fsys.Tree, path string) bool {
	if strings.HasSuffix(path, aof.ManifestSuffix) {
		path = fsys.Dir(path)
	}
	return !isStdin(tree, path) && fsys.IsDir(tree, path)
}

func isStdin(tree fsys.Tree, path string) bool {
	return path == Stdin && tree == fsys.Disk{}
}

func (s *Source) openAOFDir(options Options) error {
	// A server that starts a rewrite adds an incr file, which a manifest read just before does not list.
	for tries := 0; tries == 0 || tries < 3 && s.Unlisted != nil; tries++ {
		log, err := aof.OpenFS(s.Tree, s.Location.Path)
		if err != nil {
			return err
		}
		s.AOF, s.closers = log, append(s.closers, log)
		s.Unlisted = s.checkListed()
	}
	if base := s.AOF.Parts[0]; base.Size == 0 && strings.HasSuffix(base.Name, ".rdb") {
		return &aof.FormatError{File: base.Path, Err: aofrepair.ErrEmptyBase}
	}
	if s.Unlisted != nil && !options.AsAOF {
		return s.Unlisted
	}
	s.Kind, s.Size, s.ModTime = AOF, s.AOF.Size(), fsys.LastWritten(s.Tree, fsys.Dir(s.AOF.ManifestPath))
	s.mentionOtherData()
	return nil
}

// role returns the manifest beside the source's file that names it, if one does, and as what.
func (s *Source) role() (manifest string, role aof.PartType) {
	dir, own := fsys.Dir(s.Location.Path), filepath.Base(s.Location.Path)
	// A listing of a bucket can be long, so there it takes a name that an AOF's file would have.
	isLikely := aofname.Prefix(own) != own || filepath.Ext(own) == ".aof"
	if isStdin(s.Tree, s.Location.Path) || storage.IsRemote(dir) && !isLikely {
		return "", 0
	}
	entries, _ := s.Tree.ReadDir(dir) // a directory that cannot be listed may still hold a file that can be read
	for _, name := range aofname.Manifests(entries) {
		file, _, err := fsys.OpenIn(s.Tree, dir, name)
		if err != nil {
			continue
		}
		s.closers = append(s.closers, file)
		if m, err := aof.ParseManifest(file); err == nil {
			if i := slices.IndexFunc(m.Entries, func(e aof.ManifestEntry) bool { return e.Name == own }); i >= 0 {
				return fsys.Join(dir, name), m.Entries[i].Type
			}
		}
	}
	return "", 0
}

// checkAOFFile says so if the source is one file of a multi-part AOF. With needAllFiles, that
// is an error unless the file is obsolete. Any other file may be one of a Dragonfly save.
func (s *Source) checkAOFFile(needAllFiles bool) error {
	path := s.Location.Path
	switch manifest, role := s.role(); {
	case manifest == "":
		return s.checkDragonflyFile()
	case role == aof.History:
		s.events.Say(fmt.Sprintf("%q is an obsolete file of the AOF %q. Reading it alone.", path, manifest))
	case needAllFiles:
		return &Error{path, fmt.Errorf("this is only one file of a multi-part AOF: give its manifest %q, or copy the file elsewhere to use it alone", manifest)}
	default:
		s.events.Say(fmt.Sprintf("%q is only one file of a multi-part AOF. For all of the data, give its manifest %q.", path, manifest))
	}
	return nil
}

// ErrUnlistedFile is the cause for an AOF whose directory holds writes that a server would not load.
var ErrUnlistedFile = errors.New("the manifest leaves out a file with later writes")

// checkListed looks for an incr file that belongs anywhere after the first file of the manifest.
func (s *Source) checkListed() error {
	dir, m := fsys.Dir(s.AOF.ManifestPath), &aof.Manifest{Entries: slices.Clone(s.AOF.History)}
	for _, part := range s.AOF.Parts {
		m.Entries = append(m.Entries, part.ManifestEntry)
	}
	// Beside an older base, as in a copy that was updated without deleting, earlier incr files belong to that.
	first := s.AOF.Parts[0].ManifestEntry
	entries, _ := s.Tree.ReadDir(dir) // the listed files can be read without this
	if len(s.AOF.Parts) > 1 && slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		prefix, _, kind := aofname.Parse(e.Name())
		return e.Name() != first.Name && prefix == s.AOF.Prefix && (kind == aofname.BaseRDB || kind == aofname.BaseAOF)
	}) {
		first = s.AOF.Parts[1].ManifestEntry
	}
	if later := aofrepair.UnlistedFiles(s.Tree, dir, s.AOF.Prefix, m, first); len(later) > 0 {
		return &Error{s.Path, fmt.Errorf("%w: it does not list %q, which a server would ignore", ErrUnlistedFile, later[0].Name)}
	}
	return nil
}

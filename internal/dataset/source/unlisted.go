package source

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
)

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

package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// ErrUnlistedFile is the cause for an AOF whose directory holds writes that a server would not load.
var ErrUnlistedFile = errors.New("the manifest leaves out a file with later writes")

// IncrFile returns the file that a server gives this number.
func IncrFile(prefix string, seq int64) aof.ManifestEntry {
	return aof.ManifestEntry{Name: aofname.File(prefix, seq, aofname.Incr), Seq: seq, Type: aof.Incremental}
}

// UnlistedFiles returns, in order, the incr files in dir that by their numbers go on where the manifest stops.
func UnlistedFiles(tree fsys.Tree, dir, prefix string, m *aof.Manifest) []aof.ManifestEntry {
	live := m.Live()
	return unlistedAfter(tree, dir, prefix, m, live[len(live)-1])
}

// unlistedAfter returns none if all are empty: a crash can leave those.
func unlistedAfter(tree fsys.Tree, dir, prefix string, m *aof.Manifest, after aof.ManifestEntry) (later []aof.ManifestEntry) {
	written := false
	entries, _ := tree.ReadDir(dir) // the listed files can be read without this
	for _, entry := range entries {
		_, seq, _ := aofname.Parse(entry.Name())
		part := IncrFile(prefix, seq)
		// A base has the number of the first file after it, or a lower one.
		follows := seq > after.Seq || seq == after.Seq && after.Type == aof.Base
		listed := slices.ContainsFunc(m.Entries, func(e aof.ManifestEntry) bool { return e.Name == part.Name })
		if part.Name != entry.Name() || !follows || listed {
			continue
		}
		if info, err := entry.Info(); err == nil {
			later, written = append(later, part), written || info.Size() > 0
		}
	}
	if !written {
		return nil
	}
	slices.SortFunc(later, func(a, b aof.ManifestEntry) int { return cmp.Compare(a.Seq, b.Seq) })
	return later
}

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
	if later := unlistedAfter(s.Tree, dir, s.AOF.Prefix, m, first); len(later) > 0 {
		return &Error{s.Path, fmt.Errorf("%w: it does not list %q, which a server would ignore", ErrUnlistedFile, later[0].Name)}
	}
	return nil
}

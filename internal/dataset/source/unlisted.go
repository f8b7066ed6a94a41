package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// ErrUnlistedFile is the cause for an AOF whose directory holds writes that a server would not load.
var ErrUnlistedFile = errors.New("the manifest leaves out a file with later writes")

// IncrFile returns the file that a server gives this number.
func IncrFile(prefix string, seq int64) aof.ManifestEntry {
	return aof.ManifestEntry{Name: fmt.Sprintf("%s.%d.incr.aof", prefix, seq), Seq: seq, Type: aof.Incremental}
}

// UnlistedFiles is UnlistedFilesIn on the disk.
func UnlistedFiles(dir, prefix string, m *aof.Manifest) []aof.ManifestEntry {
	return UnlistedFilesIn(resp.Disk{}, dir, prefix, m)
}

// UnlistedFilesIn returns, in order, the incr files in dir that by their numbers go on where the manifest stops.
func UnlistedFilesIn(tree resp.Tree, dir, prefix string, m *aof.Manifest) []aof.ManifestEntry {
	live := m.Live()
	return unlistedAfter(tree, dir, prefix, m, live[len(live)-1])
}

// unlistedAfter returns none if all are empty: a crash can leave those.
func unlistedAfter(tree resp.Tree, dir, prefix string, m *aof.Manifest, after aof.ManifestEntry) (later []aof.ManifestEntry) {
	written := false
	entries, _ := tree.ReadDir(dir) // the listed files can be read without this
	for _, entry := range entries {
		seq, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), prefix+"."), ".incr.aof"), 10, 64)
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
	dir, m := filepath.Dir(s.AOF.ManifestPath), &aof.Manifest{Entries: slices.Clone(s.AOF.History)}
	for _, part := range s.AOF.Parts {
		m.Entries = append(m.Entries, part.ManifestEntry)
	}
	// Beside an older base, as in a copy that was updated without deleting, earlier incr files belong to that.
	first := s.AOF.Parts[0].ManifestEntry
	entries, _ := s.Tree.ReadDir(dir) // the listed files can be read without this
	if len(s.AOF.Parts) > 1 && slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() != first.Name && strings.HasPrefix(e.Name(), s.AOF.Prefix) && strings.Contains(e.Name(), ".base.")
	}) {
		first = s.AOF.Parts[1].ManifestEntry
	}
	if later := unlistedAfter(s.Tree, dir, s.AOF.Prefix, m, first); len(later) > 0 {
		return &Error{s.Path, fmt.Errorf("%w: it does not list %q, which a server would ignore", ErrUnlistedFile, later[0].Name)}
	}
	return nil
}

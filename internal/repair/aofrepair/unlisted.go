package aofrepair

import (
	"cmp"
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// ErrEmptyBase is the cause for an AOF whose RDB has no bytes. A server starts on it, without the keys.
var ErrEmptyBase = errors.New("the base RDB is empty, so all that it held is lost")

// IncrFile returns the file that a server gives this number.
func IncrFile(prefix string, seq int64) aof.ManifestEntry {
	return aof.ManifestEntry{Name: aofname.File(prefix, seq, aofname.Incr), Seq: seq, Type: aof.Incremental}
}

// UnlistedFiles returns, in order, the incr files in dir that the manifest lacks and that by their numbers follow after.
// It returns none if all are empty: a crash can leave those.
func UnlistedFiles(tree fsys.Tree, dir, prefix string, m *aof.Manifest, after aof.ManifestEntry) (later []aof.ManifestEntry) {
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

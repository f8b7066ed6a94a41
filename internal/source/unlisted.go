package source

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/aof"
)

var errUnlistedPart = errors.New("the manifest leaves out a part with later writes")

// IncrementalPart returns the part that a server gives this number.
func IncrementalPart(prefix string, seq int64) aof.ManifestEntry {
	return aof.ManifestEntry{Name: fmt.Sprintf("%s.%d.incr.aof", prefix, seq), Seq: seq, Type: aof.Incremental}
}

// UnlistedParts returns, in order, the parts in dir that by their numbers go on where the manifest stops.
// A crash can leave empty ones, which mean nothing by themselves.
func UnlistedParts(dir, prefix string, m *aof.Manifest) (later []aof.ManifestEntry) {
	live := m.Live()
	last, written := live[len(live)-1], false
	entries, _ := os.ReadDir(dir) // the listed parts can be read without this
	for _, entry := range entries {
		seq, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), prefix+"."), ".incr.aof"), 10, 64)
		part := IncrementalPart(prefix, seq)
		// A base has the number of the first part after it, or a lower one.
		follows := seq > last.Seq || seq == last.Seq && last.Type == aof.Base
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

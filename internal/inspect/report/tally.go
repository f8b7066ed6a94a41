package report

import (
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/rdb"
)

// tally holds the sums and rankings that do not depend on the order of keys.
type tally struct {
	encodings [rdb.TypeModule + 1][memory.Encodings]Totals
	modules   map[string]Module
	expired   Totals
	functions int64

	expiry, idle timeHistogram
	frequency    frequencyHistogram

	byMemory, byElements ranking
	// byGrowth ranks against an older data set, and kept counts the keys that it has too.
	byGrowth ranking
	kept     int64
	// mostUsed ranks by LFU counter, and mostWritten has those of an AOF's hot keys that expire soon.
	mostUsed, mostWritten ranking

	big, locks, markers, forgotten, filters suspects
	worstFilter                             overload

	indexes       []SearchIndex
	opaqueIndexes bool
}

func newTally(top int) *tally {
	t := &tally{modules: map[string]Module{}}
	t.byMemory.limit, t.byElements.limit, t.byGrowth.limit = max(top, mostExamples), top, top
	t.mostUsed.limit, t.mostWritten.limit = hotKeys, hotKeys
	for _, s := range t.allSuspects() {
		s.largest.limit = mostExamples
	}
	return t
}

func (t *tally) allSuspects() [5]*suspects {
	return [...]*suspects{&t.big, &t.locks, &t.markers, &t.forgotten, &t.filters}
}

func (t *tally) merge(other *tally) {
	for typ := range t.encodings {
		addAll(t.encodings[typ][:], other.encodings[typ][:])
	}
	for _, module := range other.modules {
		t.addModule(module)
	}
	t.expired.Add(other.expired)
	t.functions += other.functions
	t.worstFilter.merge(other.worstFilter)
	t.indexes, t.opaqueIndexes = append(t.indexes, other.indexes...), t.opaqueIndexes || other.opaqueIndexes
	addAll(t.expiry[:], other.expiry[:])
	addAll(t.idle[:], other.idle[:])
	addAll(t.frequency[:], other.frequency[:])
	t.byMemory.merge(&other.byMemory)
	t.byElements.merge(&other.byElements)
	t.byGrowth.merge(&other.byGrowth)
	t.kept += other.kept
	t.mostUsed.merge(&other.mostUsed)
	t.mostWritten.merge(&other.mostWritten)
	for i, s := range t.allSuspects() {
		s.merge(other.allSuspects()[i])
	}
}

func (t *tally) addModule(m Module) {
	known := t.modules[m.Module]
	m.Add(known.Totals)
	m.Stored += known.Stored
	t.modules[m.Module] = m
}

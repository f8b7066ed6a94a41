package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// SearchIndex is the definition of a RediSearch index.
type SearchIndex struct {
	// Source is an index into [Report.Sources].
	Source int  `json:"source"`
	Name   Name `json:"name"`
	// On is "HASH" or "JSON".
	On       string        `json:"on"`
	Prefixes []Name        `json:"prefixes"`
	Filter   Name          `json:"filter,omitempty"`
	Aliases  []Name        `json:"aliases,omitempty"`
	Schema   []SearchField `json:"schema"`
}

// SearchField is a [module.IndexField].
type SearchField struct {
	Name       Name   `json:"name"`
	Path       Name   `json:"path,omitempty"`
	Definition string `json:"definition"`
}

// Describe says which keys the index covers. It holds text from the user, in quotes.
func (x SearchIndex) Describe() string {
	text := "on every " + x.On + " key"
	if len(x.Prefixes) > 0 && !slices.Contains(x.Prefixes, "") {
		text += fmt.Sprintf(" with a prefix in %q", x.Prefixes)
	}
	if x.Filter != "" {
		text += fmt.Sprintf(" where %q", x.Filter)
	}
	if len(x.Aliases) > 0 {
		text += fmt.Sprintf(", also called %q", x.Aliases)
	}
	return text
}

func asNames(texts [][]byte) []Name {
	names := make([]Name, len(texts))
	for i, text := range texts {
		names[i] = Name(text)
	}
	return names
}

func (w *worker) addSearchIndexes(e *rdb.Entry) error {
	indexes, err := module.Indexes(e)
	if errors.Is(err, module.ErrOpaque) {
		w.opaqueIndexes = true
		return nil
	}
	for _, x := range indexes {
		index := SearchIndex{w.key.source, Name(x.Name), x.On, asNames(x.Prefixes), Name(x.Filter), asNames(x.Aliases), []SearchField{}}
		for _, f := range x.Fields {
			index.Schema = append(index.Schema, SearchField{Name(f.Name), Name(f.Path), f.Definition})
		}
		w.indexes = append(w.indexes, index)
	}
	return err
}

func sortIndexes(indexes []SearchIndex) []SearchIndex {
	slices.SortFunc(indexes, func(a, b SearchIndex) int { return cmp.Or(a.Source-b.Source, cmp.Compare(a.Name, b.Name)) })
	return indexes
}

// What makes a filter overfull. Each sub-filter is another place to look for every item that is not there.
const (
	manyGrowths      = 5
	timesPlannedRate = 3
)

func (w *worker) suspectFilter(key *seenKey, totals Totals) error {
	filter, err := module.DecodeFilter(&key.Value)
	if filter == nil {
		return err
	}
	if load := filter.Load(); load.Growths >= manyGrowths || load.ErrorRate > timesPlannedRate*load.PlannedErrorRate {
		w.filters.add(key, totals)
		w.worstFilter.merge(overload{load.Growths, load.ErrorRate / load.PlannedErrorRate})
	}
	return nil
}

// overload has the highest figures among the overfull filters.
type overload struct {
	growths      int
	timesPlanned float64
}

func (o *overload) merge(other overload) {
	o.growths, o.timesPlanned = max(o.growths, other.growths), max(o.timesPlanned, other.timesPlanned)
}

func (j judge) overfullFilters() []Finding {
	filters, worst := &j.total.filters, j.total.worstFilter
	if filters.Keys == 0 {
		return nil
	}
	evidence := display.Count(filters.Keys, "filter") + " outgrew the reserved capacity."
	if worst.growths >= manyGrowths {
		evidence += fmt.Sprintf(" One has had to grow %d times, and each growth slows every lookup.", worst.growths)
	}
	if worst.timesPlanned > timesPlannedRate {
		evidence += fmt.Sprintf(" One gives %.0f times the false positives that were planned.", worst.timesPlanned)
	}
	keys := filters.largest.best(mostExamples)
	return []Finding{{
		Evidence: evidence,
		Examples: namesOf(keys),
		Cure:     "A filter cannot be resized. Make a larger one with BF.RESERVE or CF.RESERVE, add the items again, and RENAME it. For the figures of one:",
		Command:  fmt.Sprintf("rdbtool get --db %d -- %s %s", keys[0].DB, j.arguments(j.sources[keys[0].Source]), shellKey(keys[0])),
	}}
}

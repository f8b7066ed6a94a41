package aoflog

import (
	"slices"

	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
)

// With returns the filter with the conditions of a selection on databases and names.
func (f Filter) With(s selection.Selection) Filter {
	if dbs := s.DBs; len(dbs) > 0 {
		f.DB, s.DBs = func(db int) bool { return slices.Contains(dbs, db) }, nil
	}
	if !s.IsZero() {
		f.Key = func(name []byte) bool { return s.PicksName(0, name) }
	}
	return f
}

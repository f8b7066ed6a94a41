package rewrite

import (
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// Refusal says why t would not load the log's layout and commands, or returns "" if it would. It does
// not judge the base: see [rdb.Loadability].
func (s *Summary) Refusal(t rdb.Target) string {
	switch {
	case slices.Contains(s.needs, rdb.FeatureLogDirectory) && !t.Has(rdb.FeatureLogDirectory):
		return "it reads neither a log directory nor timestamps"
	case slices.ContainsFunc(s.needs, func(f rdb.Feature) bool { return !t.Has(f) }):
		return "it lacks commands that the log uses"
	}
	return ""
}

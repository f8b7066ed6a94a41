package rewrite

import (
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

// A commandNeed is something that not every server takes, with the first command that uses it.
type commandNeed struct {
	command.Need
	name   string
	number int64
}

func (s *Summary) addNeed(need command.Need, name string, number int64) {
	if !slices.ContainsFunc(s.needs, func(known commandNeed) bool { return known.Need == need }) {
		s.needs = append(s.needs, commandNeed{need, name, number})
	}
}

func (access) Refusal(s *Summary, t rdb.Target) string {
	if (s.isMultiPart || !s.FirstTime.IsZero()) && !t.Has(rdb.FeatureLogDirectory) {
		return "it reads neither an AOF directory nor timestamps"
	}
	if s.hasHashLines && !t.Has(rdb.FeatureLogDirectory) {
		return `it refuses an AOF with lines that start with "#"`
	}
	for _, need := range s.needs {
		switch {
		case !release.Of(t).Lacks(need.Feature):
		case need.Option == "":
			return fmt.Sprintf("it has no %s (command %d)", need.name, need.number)
		default:
			return fmt.Sprintf("it has no %s with %s (command %d)", need.name, need.Option, need.number)
		}
	}
	return ""
}

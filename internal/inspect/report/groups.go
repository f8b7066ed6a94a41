package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// Group sums the keys in whose names an expression captures the same text.
type Group struct {
	Group Name `json:"group"`
	Totals
}

// Grouping is the keys by the first capture of an expression.
type Grouping struct {
	By Name `json:"by"`
	// Groups are ordered by memory.
	Groups []Group `json:"groups"`
	// Unmatched sums the keys in no group.
	Unmatched Totals `json:"unmatched"`
}

const mostGroups, mostGroupBytes = 1_000_000, 64 << 20

// groupSums gathers a Grouping.
type groupSums struct {
	by        *regexp.Regexp
	groups    map[string]*Totals
	bytes     int
	unmatched Totals
}

// newGroupSums returns nil for no expression.
func newGroupSums(by *regexp.Regexp) *groupSums {
	if by == nil {
		return nil
	}
	return &groupSums{by: by, groups: map[string]*Totals{}}
}

// add takes the first capture that took part in the match, so that each side of a | may have its own.
func (s *groupSums) add(key []byte, totals Totals) {
	bounds := s.by.FindSubmatchIndex(key)
	for i := 2; i < len(bounds); i += 2 {
		if bounds[i] >= 0 {
			s.of(key[bounds[i]:bounds[i+1]]).Add(totals)
			return
		}
	}
	s.unmatched.Add(totals)
}

func (s *groupSums) of(name []byte) *Totals {
	sum := s.groups[string(name)]
	if sum == nil {
		sum = new(Totals)
		s.groups[string(name)], s.bytes = sum, s.bytes+len(name)
	}
	return sum
}

// take empties batch into s.
func (s *groupSums) take(batch *groupSums) error {
	for name, totals := range batch.groups {
		s.of([]byte(name)).Add(*totals)
	}
	s.unmatched.Add(batch.unmatched)
	clear(batch.groups)
	batch.unmatched = Totals{}
	if len(s.groups) > mostGroups || s.bytes > mostGroupBytes {
		return fault.Limitf("the expression makes more than %s, or %s of names: capture a part that many keys share",
			display.Count(mostGroups, "group"), display.Size(mostGroupBytes))
	}
	return nil
}

func (s *groupSums) grouping() *Grouping {
	if s == nil {
		return nil
	}
	g := &Grouping{By: Name(s.by.String()), Groups: []Group{}, Unmatched: s.unmatched}
	for name, totals := range s.groups {
		g.Groups = append(g.Groups, Group{Name(name), *totals})
	}
	slices.SortFunc(g.Groups, func(a, b Group) int { return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(a.Group, b.Group)) })
	return g
}

// Rows returns the first groups, and then one for the rest and one for the keys in no group, if there are such.
func (g *Grouping) Rows(most int) (first, sums []Group) {
	first = g.Groups[:min(len(g.Groups), most)]
	rest := Group{Group: Name(fmt.Sprintf("(%d more)", len(g.Groups)-most))}
	for _, group := range g.Groups[len(first):] {
		rest.Add(group.Totals)
	}
	return first, slices.DeleteFunc([]Group{rest, {"(no match)", g.Unmatched}}, func(g Group) bool { return g.Keys == 0 })
}

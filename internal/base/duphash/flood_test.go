package duphash

import (
	"slices"
	"testing"
)

func TestAHashThatComesOverAndOverIsKeptAndReportedOnce(t *testing.T) {
	var s Set
	for i := range uint64(100_000) {
		s.Add(7)
		if i%1000 == 0 {
			s.Add(100 + i%99_000) // only 100 comes again
		}
	}
	got := s.Repeated()
	slices.Sort(got)
	if !slices.Equal(got, []uint64{7, 100}) || s.blocks > 0 {
		t.Errorf("repeated %v, in %d full blocks", got[:min(len(got), 9)], s.blocks)
	}
}

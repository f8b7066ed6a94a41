package partsort

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRangeAgreesWithAFullSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		s := make([]int, 1+rng.IntN(200))
		distinct := 1 + rng.IntN(len(s))
		for i := range s {
			s[i] = rng.IntN(distinct)
		}
		want := slices.Sorted(slices.Values(s))
		from := rng.IntN(len(s))
		to := from + 1 + rng.IntN(len(s)-from)
		Range(s, from, to, cmp.Compare)
		if !slices.Equal(s[from:to], want[from:to]) {
			t.Fatalf("elements %d to %d are %v, want %v", from, to, s[from:to], want[from:to])
		}
	}
}

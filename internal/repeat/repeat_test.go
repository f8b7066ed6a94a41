package repeat

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFinderFindsARepeatAtAnySizeAndForgets(t *testing.T) {
	var f Finder
	for _, n := range []int{1, 40, handful - 1, handful, fewHashes - 1, fewHashes, 5*fewHashes + 7, 3} {
		random := rand.New(rand.NewPCG(1, 2)) // the same hashes each time
		first := random.Uint64()
		f.Add(first)
		for range n - 1 {
			f.Add(random.Uint64())
		}
		f.Add(first)
		if got := f.Repeated(); !slices.Equal(got, []uint64{first}) {
			t.Errorf("among %d: repeated %x, want only %x", n, got, first)
		}
	}
}

func TestRepeatedLooksAcrossSets(t *testing.T) {
	sets, random := []*Set{{}, {}, {}}, rand.New(rand.NewPCG(1, 2))
	var want []uint64
	for i := range 3 * 2 * buckets * blockLen {
		h := random.Uint64()
		if sets[i%3].Add(h); i%100 == 0 {
			sets[random.IntN(3)].Add(h)
			want = append(want, h)
		}
	}
	got := Repeated(sets...)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("found %d repeats, want %d", len(got), len(want))
	}
}

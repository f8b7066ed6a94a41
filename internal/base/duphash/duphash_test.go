package duphash

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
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

func TestRepeatedLooksAcrossSetsOnDiskOrWithout(t *testing.T) {
	for name, c := range map[string]struct {
		dir string
		// breaks is set if the file stops taking writes after the first run.
		breaks bool
		runs   int
	}{
		"temporary files": {dir: t.TempDir(), runs: 2},
		"no directory":    {dir: filepath.Join(t.TempDir(), "missing")},
		"disk fills":      {dir: t.TempDir(), breaks: true, runs: 1},
	} {
		t.Setenv("TMPDIR", c.dir)
		t.Setenv("TMP", c.dir)
		large, small, random := &SpillingSet{}, &SpillingSet{}, rand.New(rand.NewPCG(1, 2))
		var want []uint64
		for i := range 5 * heldBlocks * blockLen / 2 {
			h := random.Uint64()
			large.Add(h)
			if i%1000 == 0 {
				[]*SpillingSet{large, small}[random.IntN(2)].Add(h)
				want = append(want, h)
			}
			if c.breaks && large.out != nil && i%1000 == 0 {
				large.out.Reset(fullDisk{})
			}
		}
		got, err := Repeated([]*SpillingSet{large, small})
		slices.Sort(got)
		slices.Sort(want)
		if err != nil || !slices.Equal(got, want) || len(large.runs) != c.runs {
			t.Errorf("%s: found %d repeats of %d, in %d runs: %v", name, len(got), len(want), len(large.runs), err)
		}
		large.Close()
		if _, err := Repeated([]*SpillingSet{large}); c.runs > 0 && err == nil {
			t.Errorf("%s: a file that cannot be read gave no error", name)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestSetFindsRepeatsInACrowdedBucket(t *testing.T) {
	var s Set
	var want []uint64
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 3 * fewHashes {
		h := random.Uint64() >> bucketBits
		s.Add(h)
		if i%7 == 0 {
			s.Add(h)
			want = append(want, h)
		}
	}
	got := s.Repeated()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("found %d repeats, want %d", len(got), len(want))
	}
}

package migrate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func TestNameIndexIsExactWhenItsFilterIsFull(t *testing.T) {
	x, random, want := newNameIndex(), rand.New(rand.NewPCG(1, 2)), map[uint64]bool{}
	defer x.close()
	x.mostRecent, x.filter = 300, make([]uint64, filterWords)
	for i := range x.filter {
		x.filter[i] = math.MaxUint64
	}
	for i := range 30_000 {
		hash := (1 + random.Uint64N(20_000)) * 0x9e3779b97f4a7c15
		if has, err := x.has(hash); err != nil || has != want[hash] {
			t.Fatalf("has(%x) = %v, %v", hash, has, err)
		}
		if i%5 == 0 {
			if err := x.load(hash); err != nil {
				t.Fatal(err)
			}
		} else if isNew, err := x.add(hash); err != nil || isNew == want[hash] {
			t.Fatalf("add(%x) = %v, %v", hash, isNew, err)
		}
		want[hash] = true
	}
	if len(x.files) == 0 || len(x.files) > 6 || len(x.recent.slots) > 1<<10 {
		t.Errorf("it has %d files, and %d slots in memory", len(x.files), len(x.recent.slots))
	}
}

func TestShortNamesHaveAHashForEachDatabase(t *testing.T) {
	hashes := map[uint64]bool{}
	for db := -16; db < 16; db++ {
		for n := range 2000 {
			hashes[hashOf(db, fmt.Append(nil, "k", n))] = true
		}
	}
	if len(hashes) != 32*2000 {
		t.Errorf("64,000 keys have %d hashes", len(hashes))
	}
}

package duplicate

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestWorkersOfEveryPassFindRepeatsSideBySide(t *testing.T) {
	f := NewFinder(true)
	defer f.Close()
	const keys = 2000
	want, next := []Repeat{}, 0
	for _, count := range []int{3, pipeline.MostWorkers, 7} {
		var group sync.WaitGroup
		workers := map[*duphash.SpillingSet]pipeline.Worker{}
		for range count {
			// The last key of each worker is the first of the next.
			w, first := f.NewWorker(nil), next
			workers[w.(*worker).set], next = w, first+keys
			if first > 0 {
				want = append(want, Repeat{0, strconv.Itoa(first), 2})
			}
			group.Go(func() {
				for i := range keys + 1 {
					if err := w.Put(&rdb.Entry{Key: []byte(strconv.Itoa(first + i))}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		if len(workers) != count {
			t.Fatalf("%d workers share %d sets", count, len(workers))
		}
		for _, w := range workers {
			if err := w.Commit(); err != nil {
				t.Fatal(err)
			}
		}
	}
	slices.SortFunc(want, func(a, b Repeat) int { return strings.Compare(a.Name, b.Name) })
	if got, err := f.Repeats(t.Context(), nil); err != nil || got == nil || got.Keys != int64(len(want)) || !slices.Equal(got.First, want[:mostListed]) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

package backup

import (
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// keyCounts say where the keys of a backup lie.
type keyCounts struct {
	total int64
	byDB  map[int]int64
	// bySlot is nil outside a cluster.
	bySlot []int64
}

func newKeyCounts(inCluster bool) *keyCounts {
	c := &keyCounts{byDB: map[int]int64{}}
	if inCluster {
		c.bySlot = make([]int64, checksum.Slots)
	}
	return c
}

// sink adds to the counts, and decodes every value if check is set.
func (c *keyCounts) sink(check bool) pipeline.Sink {
	return pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		type run struct{ db, keys int }
		var (
			runs  []run
			slots []int
		)
		return pipeline.Funcs{
			OnPut: func(e *rdb.Entry) error {
				if e.Kind != rdb.KindKey {
					return nil
				}
				if len(runs) == 0 || runs[len(runs)-1].db != e.DB {
					runs = append(runs, run{db: e.DB})
				}
				runs[len(runs)-1].keys++
				if c.bySlot != nil {
					slots = append(slots, checksum.Slot(e.Key))
				}
				if check {
					return e.Value.Check()
				}
				return nil
			},
			OnCommit: func() error {
				for _, r := range runs {
					c.byDB[r.db] += int64(r.keys)
					c.total += int64(r.keys)
				}
				for _, slot := range slots {
					c.bySlot[slot]++
				}
				runs, slots = runs[:0], slots[:0]
				return nil
			},
		}
	})
}

func (c *keyCounts) inSlots(ranges []live.SlotRange) (keys int64) {
	for _, r := range ranges {
		for _, n := range c.bySlot[r.First : r.Last+1] {
			keys += n
		}
	}
	return keys
}

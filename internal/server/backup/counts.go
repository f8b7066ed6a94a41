package backup

import (
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/private"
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
	sinks := []pipeline.Sink{pipeline.CountKeys(func(db int, count private.KeyCount) {
		c.byDB[db] += count.Keys
		c.total += count.Keys
	})}
	if c.bySlot != nil {
		sinks = append(sinks, pipeline.EachKey(func(slots *[]int, e *rdb.Entry) error {
			*slots = append(*slots, checksum.Slot(e.Key))
			return nil
		}, func(slots *[]int) error {
			for _, slot := range *slots {
				c.bySlot[slot]++
			}
			*slots = (*slots)[:0]
			return nil
		}))
	}
	if check {
		sinks = append(sinks, pipeline.CheckValues)
	}
	return pipeline.Tee(sinks...)
}

func (c *keyCounts) inSlots(ranges []live.SlotRange) (keys int64) {
	for _, r := range ranges {
		for _, n := range c.bySlot[r.First : r.Last+1] {
			keys += n
		}
	}
	return keys
}

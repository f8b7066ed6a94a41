package partition

import (
	"fmt"
	"testing"
)

// So many pairs of keys would take about four times the memory of which the plan has a fifth.
func TestUnrelatedTiesDoNotClump(t *testing.T) {
	const memory, pairs, count = 100_000, 20_000, 9
	pair := func(i int) [][]byte { return [][]byte{fmt.Append(nil, "tmp:", i), fmt.Append(nil, "done:", i)} }
	plan := NewPlan(count, memory)
	for attempt := range 2 {
		for i := range pairs {
			plan.Note(KeysTogether, pair(i), nil, nil)
		}
		plan.Settle()
		var sizes [count]int
		for i := range pairs {
			keys := pair(i)
			if sizes[plan.Of(keys[0])]++; plan.Of(keys[0]) != plan.Of(keys[1]) {
				t.Fatalf("%q lie apart", keys)
			}
		}
		for index, size := range sizes {
			if size > pairs/5 {
				t.Errorf("partition %d has %d of %d pairs", index, size, pairs)
			}
		}
		// A claim takes the whole group to the lead.
		if inLead := plan.Of(pair(7)[1]) == Lead; inLead != (attempt == 1) {
			t.Errorf("attempt %d: the lead has the pair: %v", attempt, inLead)
		}
		plan.Claim(pair(7)[0])
		plan.Grant()
	}
}

package report

// groupCounts counts keys by a number, such as their slot, and keeps examples from each large group.
//
// Numbers that share a cell vote for it, so a count is a lower bound, and exact where none do.
// The examples, too, depend on the order of the keys.
type groupCounts struct {
	cells        []cell // as many as a power of two
	keys, memory int64
	examples     map[int64][]Name
}

type cell struct {
	number, keys, memory int64
	examples             int
}

// member is a key on its way to a group. Its name is lent by the batch.
type member struct {
	number, memory int64
	name           []byte
}

func newGroupCounts(cells int) groupCounts {
	return groupCounts{cells: make([]cell, cells), examples: map[int64][]Name{}}
}

func (c *groupCounts) add(members []member) {
	// No group of interest stays under these, and few others reach them.
	const fewest, oneIn = 16, 100
	for i := range members {
		m := &members[i]
		c.keys, c.memory = c.keys+1, c.memory+m.memory
		at := c.cell(m.number)
		if at.number != m.number {
			if at.keys > 0 {
				at.keys--
				continue
			}
			if at.examples > 0 {
				delete(c.examples, at.number)
			}
			*at = cell{number: m.number}
		}
		at.keys, at.memory = at.keys+1, at.memory+m.memory
		if at.keys >= fewest && at.examples < mostExamples && (at.keys*oneIn >= c.keys || at.memory*oneIn >= c.memory) {
			c.examples[m.number] = append(c.examples[m.number], Name(m.name))
			at.examples++
		}
	}
}

func (c *groupCounts) cell(number int64) *cell { return &c.cells[number&int64(len(c.cells)-1)] }

func (c *groupCounts) keysWith(number int64) int64 {
	if at := c.cell(number); at.number == number {
		return at.keys
	}
	return 0
}

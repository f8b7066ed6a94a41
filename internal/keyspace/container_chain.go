package keyspace

// chain is a long sequence that lies in blocks, and those in rows. So a block that comes or goes in the
// middle moves only the others of its row. The zero value is empty.
type chain[B any] struct {
	// rows has no row without blocks, unless that is the only one.
	rows   row[row[B]]
	blocks int
}

const rowLen = 256

// place is where an element is: its row, its block in that, and its position there. The end is position 0
// of the block after the last. A place lasts until a block comes or goes.
type place struct{ row, number, at int }

func (c *chain[B]) len() int { return c.rows.count }

func (c *chain[B]) row(number int) *row[B] { return &c.rows.links[number].block }
func (c *chain[B]) link(p place) *link[B]  { return &c.row(p.row).links[p.number] }
func (c *chain[B]) block(p place) *B       { return &c.link(p).block }

func (c *chain[B]) end() place {
	if c.blocks == 0 {
		return place{}
	}
	return place{row: len(c.rows.links) - 1, number: len(c.rows.last().links)}
}

// next returns the start of the block after that of p.
func (c *chain[B]) next(p place) place {
	if p.number+1 == len(c.row(p.row).links) && p.row+1 < len(c.rows.links) {
		return place{row: p.row + 1}
	}
	return place{row: p.row, number: p.number + 1}
}

// previous returns the end of the block before that of p.
func (c *chain[B]) previous(p place) place {
	if p.number == 0 {
		p = place{row: p.row - 1, number: len(c.row(p.row - 1).links)}
	}
	p.number--
	p.at = c.link(p).count
	return p
}

func (c *chain[B]) find(rank int) (p place) {
	p.row, rank = c.rows.find(rank)
	p.number, p.at = c.row(p.row).find(rank)
	return p
}

func (c *chain[B]) rank(p place) int {
	if c.blocks == 0 {
		return 0
	}
	return c.rows.rankOf(p.row) + c.row(p.row).rankOf(p.number) + p.at
}

// grown notes that the block of p has so many more elements, and removes it if it has none.
func (c *chain[B]) grown(p place, by int) {
	r := c.row(p.row)
	r.grown(p.number, by)
	c.rows.grown(p.row, by)
	if r.links[p.number].count == 0 {
		r.drop(p.number)
		if c.blocks--; len(r.links) == 0 && c.blocks > 0 {
			c.rows.drop(p.row)
		}
	}
}

// add puts a block before that of p, and returns its start.
func (c *chain[B]) add(p place, block B, count int) place {
	if len(c.rows.links) == 0 {
		c.rows.add(0, row[B]{}, 0)
	}
	if r := c.row(p.row); len(r.links) == rowLen {
		const half = rowLen / 2
		upper := newRow(r.links[half:])
		*r = newRow(r.links[:half])
		c.rows.grown(p.row, -upper.count)
		c.rows.add(p.row+1, upper, upper.count)
		if p.number > half {
			p = place{row: p.row + 1, number: p.number - half}
		}
	}
	c.row(p.row).add(p.number, block, count)
	c.rows.grown(p.row, count)
	c.blocks++
	return place{row: p.row, number: p.number}
}

// cut removes a half-open range of ranks. It has remove take its share out of each block, even all of it.
func (c *chain[B]) cut(from, to int, remove func(block *B, from, to int)) {
	for from < to {
		p := c.find(from)
		n := min(to-from, c.link(p).count-p.at)
		remove(c.block(p), p.at, p.at+n)
		c.grown(p, -n)
		to -= n
	}
}

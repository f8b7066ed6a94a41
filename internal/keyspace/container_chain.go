package keyspace

import (
	"math/bits"
	"slices"
)

// chain is a long sequence that lies in blocks. It knows how many elements each block has, and so finds
// the block of a rank. The zero value is empty.
type chain[B any] struct {
	// links is the end of room, whose start is free for blocks that are added in front.
	links, room []link[B]
	count       int
	// sums is a Fenwick tree of the counts. It is emptied when a block comes or goes, and built again for
	// a rank that is far from both ends.
	sums []int
}

type link[B any] struct {
	block B
	count int
}

// nearEnd is how many blocks are quicker to walk past than to sum up.
const nearEnd = 4

func (c *chain[B]) block(number int) *B { return &c.links[number].block }

// grown notes that a block has so many more elements.
func (c *chain[B]) grown(number, by int) {
	c.links[number].count += by
	c.count += by
	for i := number; i < len(c.sums); i |= i + 1 {
		c.sums[i] += by
	}
}

// add puts a block before the one that has the number.
func (c *chain[B]) add(number int, block B, count int) {
	n := len(c.links)
	front := cap(c.room) - cap(c.links)
	atFront := number < n/2
	if atFront && front == 0 || !atFront && n == cap(c.links) {
		front = n/8 + 1
		c.room = make([]link[B], n+2*front)
		c.links = c.room[front:][:copy(c.room[front:], c.links)]
	}
	if atFront {
		c.links = c.room[front-1:][:n+1]
		copy(c.links, c.links[1:number+1])
		c.links[number] = link[B]{block, count}
	} else {
		c.links = slices.Insert(c.links, number, link[B]{block, count})
	}
	c.count, c.sums = c.count+count, c.sums[:0]
}

// dropEmpty removes the blocks without elements from a half-open range of numbers.
func (c *chain[B]) dropEmpty(from, to int) {
	kept := from + len(slices.DeleteFunc(c.links[from:to], func(l link[B]) bool { return l.count == 0 }))
	switch gone := to - kept; {
	case gone == 0:
		return
	case kept < len(c.links)-to:
		copy(c.links[gone:], c.links[:kept])
		clear(c.links[:gone])
		c.links = c.links[gone:]
	default:
		c.links = slices.Delete(c.links, kept, to)
	}
	c.sums = c.sums[:0]
}

// find returns the block of the element with a rank, and its position there.
func (c *chain[B]) find(rank int) (number, at int) {
	at, fromEnd := rank, c.count-rank
	for i := range min(nearEnd, len(c.links)) {
		back := len(c.links) - 1 - i
		switch {
		case at < c.links[i].count:
			return i, at
		case fromEnd <= c.links[back].count:
			return back, c.links[back].count - fromEnd
		}
		at, fromEnd = at-c.links[i].count, fromEnd-c.links[back].count
	}
	sums := c.summed()
	for step := 1 << (bits.Len(uint(len(sums))) - 1); step > 0; step /= 2 {
		if i := number + step - 1; i < len(sums) && sums[i] <= rank {
			number, rank = number+step, rank-sums[i]
		}
	}
	return number, rank
}

// rankOf returns the number of elements before a block, which may be the one after the last.
func (c *chain[B]) rankOf(number int) (rank int) {
	switch {
	case number <= nearEnd:
		for i := range number {
			rank += c.links[i].count
		}
	case number >= len(c.links)-nearEnd:
		rank = c.count
		for i := number; i < len(c.links); i++ {
			rank -= c.links[i].count
		}
	default:
		for sums := c.summed(); number > 0; number &= number - 1 {
			rank += sums[number-1]
		}
	}
	return rank
}

func (c *chain[B]) summed() []int {
	if len(c.sums) == 0 {
		for i := range c.links {
			c.sums = append(c.sums, c.links[i].count)
		}
		for i, sum := range c.sums {
			if parent := i | (i + 1); parent < len(c.sums) {
				c.sums[parent] += sum
			}
		}
	}
	return c.sums
}

// cut removes a half-open range of ranks. It has remove take its share out of each block, even all of it.
func (c *chain[B]) cut(from, to int, remove func(block *B, from, to int)) {
	if from >= to {
		return
	}
	first, at := c.find(from)
	number := first
	for left := to - from; left > 0; number, at = number+1, 0 {
		n := min(left, c.links[number].count-at)
		remove(c.block(number), at, at+n)
		c.grown(number, -n)
		left -= n
	}
	c.dropEmpty(first, number)
}

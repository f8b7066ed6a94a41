package keyspace

import (
	"math/bits"
	"slices"
)

// row is a sequence of blocks. It knows how many elements each has, and so finds the block of a rank.
// A block that comes or goes costs up to the length of the row. The zero value is empty.
type row[B any] struct {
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

// newRow copies links, and leaves room on both sides of them.
func newRow[B any](links []link[B]) (r row[B]) {
	front := len(links)/8 + 1
	r.room = make([]link[B], len(links)+2*front)
	r.links = r.room[front:][:copy(r.room[front:], links)]
	for i := range links {
		r.count += links[i].count
	}
	return r
}

func (r *row[B]) last() *B { return &r.links[len(r.links)-1].block }

// grown notes that a block has so many more elements.
func (r *row[B]) grown(number, by int) {
	r.links[number].count += by
	r.count += by
	for i := number; i < len(r.sums); i |= i + 1 {
		r.sums[i] += by
	}
}

// add puts a block before the one that has the number.
func (r *row[B]) add(number int, block B, count int) {
	n := len(r.links)
	atFront := number < n/2
	if atFront && cap(r.links) == cap(r.room) || !atFront && n == cap(r.links) {
		*r = newRow(r.links)
	}
	if atFront {
		r.links = r.room[cap(r.room)-cap(r.links)-1:][:n+1]
		copy(r.links, r.links[1:number+1])
		r.links[number] = link[B]{block, count}
	} else {
		r.links = slices.Insert(r.links, number, link[B]{block, count})
	}
	r.count, r.sums = r.count+count, r.sums[:0]
}

// drop removes a block that has no elements.
func (r *row[B]) drop(number int) {
	if number < len(r.links)/2 {
		copy(r.links[1:], r.links[:number])
		r.links[0], r.links = link[B]{}, r.links[1:]
	} else {
		r.links = slices.Delete(r.links, number, number+1)
	}
	r.sums = r.sums[:0]
}

// find returns the block of the element with a rank, and its position there.
func (r *row[B]) find(rank int) (number, at int) {
	at, fromEnd := rank, r.count-rank
	for i := range min(nearEnd, len(r.links)) {
		back := len(r.links) - 1 - i
		switch {
		case at < r.links[i].count:
			return i, at
		case fromEnd <= r.links[back].count:
			return back, r.links[back].count - fromEnd
		}
		at, fromEnd = at-r.links[i].count, fromEnd-r.links[back].count
	}
	sums := r.summed()
	for step := 1 << (bits.Len(uint(len(sums))) - 1); step > 0; step /= 2 {
		if i := number + step - 1; i < len(sums) && sums[i] <= rank {
			number, rank = number+step, rank-sums[i]
		}
	}
	return number, rank
}

// rankOf returns the number of elements before a block, which may be the one after the last.
func (r *row[B]) rankOf(number int) (rank int) {
	switch {
	case number <= nearEnd:
		for i := range number {
			rank += r.links[i].count
		}
	case number >= len(r.links)-nearEnd:
		rank = r.count
		for i := number; i < len(r.links); i++ {
			rank -= r.links[i].count
		}
	default:
		for sums := r.summed(); number > 0; number &= number - 1 {
			rank += sums[number-1]
		}
	}
	return rank
}

func (r *row[B]) summed() []int {
	if len(r.sums) == 0 {
		for i := range r.links {
			r.sums = append(r.sums, r.links[i].count)
		}
		for i, sum := range r.sums {
			if parent := i | (i + 1); parent < len(r.sums) {
				r.sums[parent] += sum
			}
		}
	}
	return r.sums
}

package keyspace

import (
	"iter"
	"slices"
)

// sorted holds values in an order that its user keeps. Beside a B-tree it takes half the memory, finds
// the rank of a value as fast as the value, and costs next to nothing at its ends. The zero value is empty.
type sorted[T any] struct {
	chain[sortedBlock[T]]
	// spare is the memory of a block that was emptied, since a queue empties its only one all the time.
	spare []T
}

type sortedBlock[T any] struct {
	// last is a copy of the last value, so that a search reads only one block.
	last   T
	values []T
}

const sortedBlockLen = 64

// place is where a value is. The end is position 0 of the block after the last.
type place struct{ number, at int }

func (s *sorted[T]) end() place { return place{number: len(s.links)} }

// value must not be changed in any way that matters to a search.
func (s *sorted[T]) value(p place) *T { return &s.block(p.number).values[p.at] }

func (s *sorted[T]) rank(p place) int { return s.rankOf(p.number) + p.at }

func (s *sorted[T]) placeOf(rank int) (p place) {
	p.number, p.at = s.find(rank)
	return p
}

// search returns the first place from which reached is true to the end.
func (s *sorted[T]) search(reached func(*T) bool) place {
	low, high := 0, len(s.links)-1
	switch {
	case high < 0 || !reached(&s.block(high).last):
		return s.end()
	case high == 0 || reached(&s.block(0).last):
		high = 0
	case !reached(&s.block(high - 1).last):
		low = high
	}
	for low < high {
		if middle := (low + high) / 2; reached(&s.block(middle).last) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	number, values := low, s.block(low).values
	for low, high = 0, len(values)-1; low < high; {
		if middle := (low + high) / 2; reached(&values[middle]) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return place{number, low}
}

// insert puts a value before the one at p.
func (s *sorted[T]) insert(p place, value T) {
	if p.at == 0 && p.number > 0 && s.links[p.number-1].count < sortedBlockLen {
		p = place{p.number - 1, s.links[p.number-1].count}
	}
	switch {
	case p == s.end():
		if s.spare == nil && p.number > nearEnd {
			s.spare = make([]T, 0, sortedBlockLen)
		}
		s.add(p.number, sortedBlock[T]{values: s.spare}, 0)
		s.spare = nil
	case s.links[p.number].count == sortedBlockLen:
		const half = sortedBlockLen / 2
		b := s.block(p.number)
		upper := sortedBlock[T]{b.last, append(make([]T, 0, sortedBlockLen), b.values[half:]...)}
		b.last, b.values = b.values[half-1], b.values[:half]
		s.grown(p.number, -half)
		s.add(p.number+1, upper, half)
		if p.at > half {
			p = place{p.number + 1, p.at - half}
		}
	}
	b := s.block(p.number)
	if n := len(b.values); n == cap(b.values) {
		b.values = append(make([]T, 0, min(max(2*n, 2), sortedBlockLen)), b.values...)
	}
	if p.at == len(b.values) {
		b.last = value
	}
	b.values = b.values[:len(b.values)+1]
	copy(b.values[p.at+1:], b.values[p.at:])
	b.values[p.at] = value
	s.grown(p.number, 1)
}

func (s *sorted[T]) remove(p place) {
	s.removeFrom(s.block(p.number), p.at, p.at+1)
	s.grown(p.number, -1)
	if s.links[p.number].count == 0 {
		s.dropEmpty(p.number, p.number+1)
	}
}

// removeFrom removes a half-open range of positions from a block. The caller tells the chain.
func (s *sorted[T]) removeFrom(b *sortedBlock[T], from, to int) {
	b.values = slices.Delete(b.values, from, to)
	n := len(b.values)
	if n == 0 {
		s.spare = b.values
		return
	}
	b.last = b.values[n-1]
	// The blocks at the ends are soon filled or emptied. The others may stay as they are for good.
	if n < cap(b.values)/4 && b != s.block(0) && b != s.block(len(s.links)-1) {
		b.values = slices.Clone(b.values)
	}
}

// from yields the values from a place on. None may come or go meanwhile.
func (s *sorted[T]) from(p place) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for number, at := p.number, p.at; number < len(s.links); number, at = number+1, 0 {
			for values := s.block(number).values; at < len(values); at++ {
				if !yield(&values[at]) {
					return
				}
			}
		}
	}
}

// rewrite lets change alter each value in a way that keeps the order.
func (s *sorted[T]) rewrite(change func(*T)) {
	for value := range s.from(place{}) {
		change(value)
	}
	for number := range s.links {
		change(&s.block(number).last)
	}
}

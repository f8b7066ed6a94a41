package keyspace

import (
	"iter"
	"slices"
	"sort"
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

// value must not be changed in any way that matters to a search.
func (s *sorted[T]) value(p place) *T { return &s.block(p).values[p.at] }

// search returns the first place from which reached is true to the end.
func (s *sorted[T]) search(reached func(*T) bool) (p place) {
	if s.blocks == 0 || !reached(&s.rows.last().last().last) {
		return s.end()
	}
	// A queue works in its first block.
	if !reached(&s.block(p).last) {
		p.row = sort.Search(len(s.rows.links)-1, func(i int) bool { return reached(&s.row(i).last().last) })
		links := s.row(p.row).links
		p.number = sort.Search(len(links)-1, func(i int) bool { return reached(&links[i].block.last) })
	}
	values := s.block(p).values
	p.at = sort.Search(len(values)-1, func(i int) bool { return reached(&values[i]) })
	return p
}

// insert puts a value before the one at p.
func (s *sorted[T]) insert(p place, value T) {
	if p.at == 0 && p != (place{}) {
		if before := s.previous(p); before.at < sortedBlockLen {
			p = before
		}
	}
	switch {
	case p == s.end():
		if s.spare == nil && s.blocks > nearEnd {
			s.spare = make([]T, 0, sortedBlockLen)
		}
		p = s.add(p, sortedBlock[T]{values: s.spare}, 0)
		s.spare = nil
	case s.link(p).count == sortedBlockLen:
		const half = sortedBlockLen / 2
		b, at := s.block(p), p.at
		upper := sortedBlock[T]{b.last, append(make([]T, 0, sortedBlockLen), b.values[half:]...)}
		b.last, b.values = b.values[half-1], b.values[:half]
		s.grown(p, -half)
		if p = s.add(s.next(p), upper, half); at <= half {
			p = s.previous(p)
		}
		p.at += at - half
	}
	b := s.block(p)
	if n := len(b.values); n == cap(b.values) {
		b.values = append(make([]T, 0, min(max(2*n, 2), sortedBlockLen)), b.values...)
	}
	if p.at == len(b.values) {
		b.last = value
	}
	b.values = b.values[:len(b.values)+1]
	copy(b.values[p.at+1:], b.values[p.at:])
	b.values[p.at] = value
	s.grown(p, 1)
}

func (s *sorted[T]) remove(p place) {
	s.removeFrom(s.block(p), p.at, p.at+1)
	s.grown(p, -1)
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
	if n < cap(b.values)/4 && b != s.block(place{}) && b != s.rows.last().last() {
		b.values = slices.Clone(b.values)
	}
}

// from yields the values from a place on. None may come or go meanwhile.
func (s *sorted[T]) from(p place) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for p, end := p, s.end(); p != end; p = s.next(p) {
			for at, values := p.at, s.block(p).values; at < len(values); at++ {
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
	for p := (place{}); p != s.end(); p = s.next(p) {
		change(&s.block(p).last)
	}
}

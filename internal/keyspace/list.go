package keyspace

import (
	"bytes"
	"slices"
)

// list is a double-ended queue of strings.
type list struct {
	// ring has a length that is a power of two, or zero.
	ring     []ref
	head, n  int
	elements arena
}

func (l *list) clone() object { return &list{slices.Clone(l.ring), l.head, l.n, l.elements.copy()} }

func (l *list) len() int { return l.n }

func (l *list) slot(i int) *ref { return &l.ring[(l.head+i)&(len(l.ring)-1)] }

// at returns an element. Its bytes stay valid whatever happens to the list.
func (l *list) at(i int) []byte { return l.elements.get(*l.slot(i)) }

// index turns a distance from one end into a position.
func (l *list) index(from side, distance int) int {
	if from == right {
		return l.n - 1 - distance
	}
	return distance
}

func (l *list) push(element []byte, to side) {
	if l.n == len(l.ring) {
		ring := make([]ref, max(2*l.n, 2))
		copy(ring[copy(ring, l.ring[l.head:]):], l.ring[:l.head])
		l.ring, l.head = ring, 0
	}
	if to == left {
		l.head = (l.head - 1) & (len(l.ring) - 1)
	}
	l.n++
	*l.slot(l.index(to, 0)) = l.elements.add(element)
}

// drop removes count elements from one end.
func (l *list) drop(from side, count int) {
	for i := range count {
		l.elements.release(*l.slot(l.index(from, i)))
	}
	if from == left {
		l.head = (l.head + count) & (len(l.ring) - 1)
	}
	l.n -= count
	l.tidy()
}

func (l *list) pop(from side) []byte {
	element := l.at(l.index(from, 0))
	l.drop(from, 1)
	return element
}

func (l *list) replace(i int, element []byte) {
	l.elements.release(*l.slot(i))
	*l.slot(i) = l.elements.add(element)
	l.tidy()
}

func (l *list) swap(i, j int) { *l.slot(i), *l.slot(j) = *l.slot(j), *l.slot(i) }

// insert puts element at position i, moving the elements before it.
func (l *list) insert(i int, element []byte) {
	l.push(element, left)
	for j := range i {
		l.swap(j, j+1)
	}
}

// removeEqual removes up to limit copies of element, starting from one end. It moves only the
// elements that it has passed over.
func (l *list) removeEqual(element []byte, from side, limit uint64) int {
	found, reach := 0, 0
	for distance := 0; distance < l.n && uint64(found) < limit; distance++ {
		if bytes.Equal(l.at(l.index(from, distance)), element) {
			found, reach = found+1, distance+1
		}
	}
	free := reach - 1
	for distance := reach - 1; distance >= 0; distance-- {
		if i := l.index(from, distance); !bytes.Equal(l.at(i), element) {
			l.swap(i, l.index(from, free))
			free--
		}
	}
	l.drop(from, found)
	return found
}

func (l *list) tidy() {
	if l.n == 0 || !l.elements.wasteful() {
		return
	}
	elements := l.elements.successor()
	for i := range l.n {
		*l.slot(i) = elements.add(l.at(i))
	}
	l.elements = elements
}

package keyspace

import "slices"

// deque is a double-ended queue of strings. The bytes of an element stay valid whatever happens to it.
type deque struct {
	// ring has a length that is a power of two, or zero.
	ring     []ref
	head, n  int
	elements arena
}

func (q *deque) copy() *deque { return &deque{slices.Clone(q.ring), q.head, q.n, q.elements.copy()} }

func (q *deque) slot(i int) *ref { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

func (q *deque) at(i int) []byte { return q.elements.get(*q.slot(i)) }

func (q *deque) push(element []byte, to side) {
	if q.n == len(q.ring) {
		ring := make([]ref, max(2*q.n, 2))
		copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
	if to == left {
		q.head = (q.head - 1) & (len(q.ring) - 1)
	}
	q.n++
	*q.slot(to.position(0, q.n)) = q.elements.add(element)
}

// drop removes count elements from one end.
func (q *deque) drop(from side, count int) {
	for i := range count {
		q.elements.release(*q.slot(from.position(i, q.n)))
	}
	if from == left {
		q.head = (q.head + count) & (len(q.ring) - 1)
	}
	q.n -= count
	q.tidy()
}

func (q *deque) replace(i int, element []byte) {
	q.elements.release(*q.slot(i))
	*q.slot(i) = q.elements.add(element)
	q.tidy()
}

func (q *deque) swap(i, j int) { *q.slot(i), *q.slot(j) = *q.slot(j), *q.slot(i) }

func (q *deque) tidy() {
	if q.n == 0 || !q.elements.wasteful() {
		return
	}
	elements := q.elements.successor()
	for i := range q.n {
		*q.slot(i) = elements.add(q.at(i))
	}
	q.elements = elements
}

package keyspace

import (
	"bytes"
	"iter"
	"slices"
)

// list is a list of strings. Elements that it returns last until it next changes, and must not be
// passed back to a method that changes it.
type list struct {
	// An item of packed is the length of an element, and the element.
	packed packing
	// long takes over for good once packed would pass its limits, or a command works inside the list.
	long *deque
}

func (l *list) clone() object {
	if l.long != nil {
		return &list{long: l.long.copy()}
	}
	return &list{packed: slices.Clone(l.packed)}
}

func (l *list) len() int {
	if l.long != nil {
		return l.long.n
	}
	return l.packed.len()
}

// offset returns where the packed item at a position starts.
func (l *list) offset(i int) int {
	at := firstItem
	for range i {
		at += 1 + int(l.packed[at])
	}
	return at
}

func (l *list) packedAt(offset int) []byte {
	return slices.Clip(l.packed[offset+1:][:l.packed[offset]])
}

func (l *list) at(i int) []byte {
	if l.long != nil {
		return l.long.at(i)
	}
	return l.packedAt(l.offset(i))
}

func (l *list) all() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := 0; l.long != nil && i < l.long.n; i++ {
			if !yield(l.long.at(i)) {
				return
			}
		}
		for at := firstItem; at < len(l.packed); at += 1 + int(l.packed[at]) {
			if !yield(l.packedAt(at)) {
				return
			}
		}
	}
}

// index turns a distance from one end into a position.
func (l *list) index(from side, distance int) int { return from.position(distance, l.len()) }

func (l *list) unpacked() *deque {
	if l.long == nil {
		long := &deque{}
		for element := range l.all() {
			long.push(element, right)
		}
		*l = list{long: long}
	}
	return l.long
}

func (l *list) push(element []byte, to side) {
	if l.long != nil || len(element) > packedPart || !l.packed.takes(1, 1+len(element)) {
		l.unpacked().push(element, to)
		return
	}
	at := firstItem
	if to == right {
		at = l.packed.end()
	}
	item := l.packed.splice(at, at, 1+len(element), 1)
	item[0] = byte(copy(item[1:], element))
}

// drop removes count elements from one end.
func (l *list) drop(from side, count int) {
	switch {
	case l.long != nil:
		l.long.drop(from, count)
	case from == left:
		l.packed.splice(firstItem, l.offset(count), 0, -count)
	default:
		l.packed.splice(l.offset(l.len()-count), l.packed.end(), 0, -count)
	}
}

// pop removes an element and returns it. If it must be copied to outlast that, the copy goes to room.
func (l *list) pop(from side, room *[packedPart]byte) []byte {
	element := l.at(l.index(from, 0))
	if l.long == nil {
		element = room[:copy(room[:], element)]
	}
	l.drop(from, 1)
	return element
}

func (l *list) replace(i int, element []byte) { l.unpacked().replace(i, element) }

// insert puts element at position i, moving the elements before it.
func (l *list) insert(i int, element []byte) {
	q := l.unpacked()
	q.push(element, left)
	for j := range i {
		q.swap(j, j+1)
	}
}

// positionsOf returns those of up to limit copies of element, starting from one end.
func (l *list) positionsOf(element []byte, from side, limit uint64) (positions []int) {
	for distance := 0; distance < l.len() && uint64(len(positions)) < limit; distance++ {
		if i := l.index(from, distance); bytes.Equal(l.at(i), element) {
			positions = append(positions, i)
		}
	}
	return positions
}

// removeEqual removes up to limit copies of element, starting from one end. It moves only the
// elements that it has passed over.
func (l *list) removeEqual(element []byte, from side, limit uint64) int {
	q, found, reach := l.unpacked(), 0, 0
	for distance := 0; distance < q.n && uint64(found) < limit; distance++ {
		if bytes.Equal(q.at(l.index(from, distance)), element) {
			found, reach = found+1, distance+1
		}
	}
	free := reach - 1
	for distance := reach - 1; distance >= 0; distance-- {
		if i := l.index(from, distance); !bytes.Equal(q.at(i), element) {
			q.swap(i, l.index(from, free))
			free--
		}
	}
	q.drop(from, found)
	return found
}

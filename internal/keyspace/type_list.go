package keyspace

import (
	"iter"
	"slices"
)

// list is a list of strings. Elements that it returns last until it next changes, and must not be
// passed back to a method that changes it.
type list struct {
	packed listBlock
	// long has the blocks while there are several. None of them is empty.
	long *longList
}

type longList struct {
	chain[listBlock]
	// size is the bytes of all blocks.
	size int
}

func (l *list) clone() object {
	if l.long == nil {
		return &list{packed: listBlock{slices.Clone(l.packed.packing)}}
	}
	twin := &longList{size: l.long.size}
	for number, link := range l.long.links {
		twin.add(number, listBlock{slices.Clone(link.block.packing)}, link.count)
	}
	return &list{long: twin}
}

func (l *list) len() int {
	if l.long != nil {
		return l.long.count
	}
	return l.packed.len()
}

func (l *list) blocks() int {
	if l.long != nil {
		return len(l.long.links)
	}
	return 1
}

func (l *list) block(number int) *listBlock {
	if l.long != nil {
		return l.long.block(number)
	}
	return &l.packed
}

func (l *list) itemAt(i int) item {
	if l.long == nil {
		return l.packed.at(i)
	}
	number, at := l.long.find(i)
	return l.long.block(number).at(at)
}

func (l *list) at(i int) []byte { return l.itemAt(i).text(nil) }

func (l *list) all() iter.Seq[[]byte] { return l.between(0, l.len(), new(numerals)) }

// between yields the elements of a half-open range of positions.
func (l *list) between(from, to int, digits *numerals) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		number, first, left := 0, from, to-from
		if l.long != nil && left > 0 {
			number, first = l.long.find(from)
		}
		for ; left > 0; number, first = number+1, 0 {
			b := *l.block(number)
			heads, at := b.heads()[first:], b.offset(first)
			heads = heads[:min(len(heads), left)]
			for _, head := range heads {
				var it item
				it, at = b.after(at, head)
				if !yield(it.text(digits)) {
					return
				}
			}
			left -= len(heads)
		}
	}
}

// index turns a distance from one end into a position.
func (l *list) index(from side, distance int) int { return from.position(distance, l.len()) }

func (l *list) push(element []byte, to side) { l.insert(to.position(0, l.len()+1), element) }

// insert puts element at position i.
func (l *list) insert(i int, element []byte) {
	var room [8]byte
	l.insertItem(i, itemOf(element, &room))
}

func (l *list) insertItem(i int, it item) {
	if l.long == nil {
		if l.packed.takes(it) {
			l.packed.insert(i, it)
			return
		}
		// The packing may be on loan.
		long := &longList{size: len(l.packed.packing)}
		long.add(0, listBlock{slices.Clone(l.packed.packing)}, l.len())
		*l = list{long: long}
	}
	q := l.long
	number, at := q.makeRoom(i, it)
	b := q.block(number)
	q.size -= len(b.packing)
	if need := b.end() + 1 + it.sizeInList(); need > cap(b.packing) && len(q.links) > nearEnd {
		// So long a list can spare the room, and its blocks come to about one size.
		if room := min(32*need, q.size/(len(q.links)-1), listBlockBytes); room > need {
			b.packing = append(newPacking(room), b.packing...)
		}
	}
	b.insert(at, it)
	q.size += len(b.packing)
	q.grown(number, 1)
}

// makeRoom returns the place for an item at position i, in a block that takes it.
func (q *longList) makeRoom(i int, it item) (number, at int) {
	switch last := len(q.links) - 1; {
	case i == q.count:
		number, at = last, q.links[last].count
	case i > 0:
		number, at = q.find(i - 1)
		at++
	}
	b := q.block(number)
	if b.takes(it) {
		return number, at
	}
	if count := b.len(); at > 0 && at < count {
		rest := listBlock{slices.Clone(b.packing)}
		rest.remove(0, at)
		b.remove(at, count)
		q.size += firstItem
		q.grown(number, at-count)
		q.add(number+1, rest, count-at)
		return q.makeRoom(i, it)
	}
	if cap(b.packing) > len(b.packing)+len(b.packing)/4 {
		b.packing = slices.Clone(b.packing)
	}
	if at > 0 {
		number++
	}
	if number == len(q.links) || !q.block(number).takes(it) {
		q.add(number, listBlock{}, 0)
	}
	return number, 0
}

// remove removes a half-open range of positions.
func (l *list) remove(from, to int) {
	if l.long == nil {
		l.packed.remove(from, to)
		return
	}
	l.long.cut(from, to, l.long.removeFrom)
	l.shrink()
}

func (q *longList) removeFrom(b *listBlock, from, to int) {
	q.size -= len(b.packing)
	if to-from == b.len() {
		*b = listBlock{}
	} else {
		b.remove(from, to)
	}
	q.size += len(b.packing)
}

// shrink leaves the long form if one block is enough.
func (l *list) shrink() {
	switch len(l.long.links) {
	case 0:
		*l = list{}
	case 1:
		*l = list{packed: *l.long.block(0)}
	}
}

// drop removes count elements from one end.
func (l *list) drop(from side, count int) {
	if from == left {
		l.remove(0, count)
	} else {
		l.remove(l.len()-count, l.len())
	}
}

// move takes an element from one end and pushes it on a list, which may be the same.
func (l *list) move(from side, destination *list, to side) {
	var room [longHead]byte
	it := l.itemAt(l.index(from, 0))
	moved := item{it.head, append(room[:0], it.body...)}
	l.drop(from, 1)
	destination.insertItem(to.position(0, destination.len()+1), moved)
}

func (l *list) replace(i int, element []byte) {
	l.insert(i+1, element)
	l.remove(i, i+1)
}

// positionsOf returns those of up to limit copies of element, starting from one end.
func (l *list) positionsOf(element []byte, from side, limit uint64) (positions []int) {
	return l.positionsWithin(l.len(), element, from, limit)
}

// positionsWithin is positionsOf among so many elements at that end.
func (l *list) positionsWithin(reach int, element []byte, from side, limit uint64) (positions []int) {
	var room [8]byte
	wanted, passed := itemOf(element, &room), 0
	for distance := 0; passed < min(reach, l.len()) && uint64(len(positions)) < limit; distance++ {
		b, found := l.block(from.position(distance, l.blocks())), len(positions)
		positions = b.appendMatches(positions, wanted, from, limit-uint64(found))
		for i, at := range positions[found:] {
			away := passed + from.position(at, b.len())
			if away >= reach {
				return positions[:found+i]
			}
			positions[found+i] = l.index(from, away)
		}
		passed += b.len()
	}
	return positions
}

// removeEqual removes up to limit copies of element, starting from one end, and returns how many.
func (l *list) removeEqual(element []byte, from side, limit uint64) (removed int) {
	var room [8]byte
	var few [8]int
	wanted, blocks, distance := itemOf(element, &room), l.blocks(), 0
	for ; distance < blocks && uint64(removed) < limit; distance++ {
		number := from.position(distance, blocks)
		b := l.block(number)
		matches := b.appendMatches(few[:0], wanted, from, limit-uint64(removed))
		slices.Sort(matches)
		for _, at := range slices.Backward(matches) {
			if l.long == nil {
				b.remove(at, at+1)
			} else {
				l.long.removeFrom(b, at, at+1)
				l.long.grown(number, -1)
			}
		}
		removed += len(matches)
	}
	if l.long != nil {
		first := 0
		if from == right {
			first = blocks - distance
		}
		l.long.dropEmpty(first, first+distance)
		l.shrink()
	}
	return removed
}

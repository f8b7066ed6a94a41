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
	q := l.long
	if q == nil {
		return &list{packed: listBlock{slices.Clone(l.packed.packing)}}
	}
	twin := &longList{size: q.size}
	for p := (place{}); p != q.end(); p = q.next(p) {
		twin.add(twin.end(), listBlock{slices.Clone(q.block(p).packing)}, q.link(p).count)
	}
	return &list{long: twin}
}

func (l *list) len() int {
	if l.long != nil {
		return l.long.len()
	}
	return l.packed.len()
}

// find returns the block of the element at position i, and its position there.
func (l *list) find(i int) (listBlock, int) {
	if l.long == nil {
		return l.packed, i
	}
	p := l.long.find(i)
	return *l.long.block(p), p.at
}

func (l *list) at(i int) []byte { return listBlock.at(l.find(i)).text(nil) }

func (l *list) all() iter.Seq[[]byte] { return l.between(0, l.len(), new(numerals)) }

// between yields the elements of a half-open range of positions.
func (l *list) between(from, to int, digits *numerals) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := from; i < to; {
			b, first := l.find(i)
			heads, at := b.heads()[first:], b.offset(first)
			heads = heads[:min(len(heads), to-i)]
			for _, head := range heads {
				var it item
				it, at = b.after(at, head)
				if !yield(it.text(digits)) {
					return
				}
			}
			i += len(heads)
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
		long.add(place{}, listBlock{slices.Clone(l.packed.packing)}, l.len())
		*l = list{long: long}
	}
	q := l.long
	p := q.makeRoom(i, it)
	b := q.block(p)
	q.size -= len(b.packing)
	if need := b.end() + 1 + it.sizeInList(); need > cap(b.packing) && q.blocks > nearEnd {
		// So long a list can spare the room, and its blocks come to about one size.
		if room := min(32*need, q.size/(q.blocks-1), listBlockBytes); room > need {
			b.packing = append(newPacking(room), b.packing...)
		}
	}
	b.insert(p.at, it)
	q.size += len(b.packing)
	q.grown(p, 1)
	l.tidy()
}

// makeRoom returns the place for an item at position i, in a block that takes it.
func (q *longList) makeRoom(i int, it item) (p place) {
	switch {
	case i == q.len():
		p = q.previous(q.end())
	case i > 0:
		p = q.find(i - 1)
		p.at++
	}
	b := q.block(p)
	if b.takes(it) {
		return p
	}
	if count := b.len(); p.at > 0 && p.at < count {
		rest := listBlock{slices.Clone(b.packing)}
		rest.remove(0, p.at)
		b.remove(p.at, count)
		q.size += firstItem
		q.grown(p, p.at-count)
		q.add(q.next(p), rest, count-p.at)
		return q.makeRoom(i, it)
	}
	if cap(b.packing) > len(b.packing)+len(b.packing)/4 {
		b.packing = slices.Clone(b.packing)
	}
	if p.at > 0 {
		p = q.next(p)
	}
	if p == q.end() || !q.block(p).takes(it) {
		return q.add(p, listBlock{}, 0)
	}
	return p
}

// remove removes a half-open range of positions.
func (l *list) remove(from, to int) {
	if l.long == nil {
		l.packed.remove(from, to)
		return
	}
	l.long.cut(from, to, l.long.removeFrom)
	l.tidy()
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

// tidy leaves the long form if one block is enough, and packs the elements anew once splits and removals
// have left the blocks mostly empty. That at least halves their number, so its cost is in step with theirs.
func (l *list) tidy() {
	switch q := l.long; {
	case q.blocks == 0:
		*l = list{}
	case q.blocks == 1:
		*l = list{packed: *q.block(place{})}
	case q.blocks > 4*(1+q.len()/listBlockLen+q.size/listBlockBytes):
		l.repack()
	}
}

func (l *list) repack() {
	thin := *l
	*l = list{}
	for element := range thin.between(0, thin.len(), &numerals{reused: true}) {
		l.push(element, right)
	}
}

// drop removes count elements from one end.
func (l *list) drop(from side, count int) { l.remove(from.span(count, l.len())) }

// move takes an element from one end and pushes it on a list, which may be the same.
func (l *list) move(from side, destination *list, to side) {
	var room [longHead]byte
	it := listBlock.at(l.find(l.index(from, 0)))
	moved := item{it.head, append(room[:0], it.body...)}
	l.drop(from, 1)
	destination.insertItem(to.position(0, destination.len()+1), moved)
}

func (l *list) replace(i int, element []byte) {
	l.insert(i+1, element)
	l.remove(i, i+1)
}

// positionsOf returns those of up to limit copies of element, starting from one end.
func (l *list) positionsOf(element []byte, from side, limit uint64) []int {
	return l.appendPositions(nil, l.len(), element, from, limit)
}

// appendPositions is positionsOf among so many elements at that end, for an empty slice.
func (l *list) appendPositions(positions []int, reach int, element []byte, from side, limit uint64) []int {
	var room [8]byte
	wanted := itemOf(element, &room)
	for passed := 0; passed < reach && uint64(len(positions)) < limit; {
		b, _ := l.find(l.index(from, passed))
		found := len(positions)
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
func (l *list) removeEqual(element []byte, from side, limit uint64) int {
	var few [8]int
	positions := l.appendPositions(few[:0], l.len(), element, from, limit)
	if from == left {
		slices.Reverse(positions)
	}
	for _, i := range positions {
		l.remove(i, i+1)
	}
	return len(positions)
}

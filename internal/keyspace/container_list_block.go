package keyspace

import "bytes"

// listBlock is a packing of a list's elements: the bodies of their items, and after them the heads. A long
// text has its length before and after it. So a block can be read from either end.
type listBlock struct{ packing }

const (
	listBlockLen   = 512
	listBlockBytes = 4096
	// longLength is the width of the length of a long text.
	longLength = 5
)

func (it item) sizeInList() int {
	if it.head == longHead {
		return len(it.body) + 2*longLength
	}
	return len(it.body)
}

func (b listBlock) takes(it item) bool {
	return b.len() == 0 || b.len() < listBlockLen && b.end()+1+it.sizeInList() <= listBlockBytes
}

func (b listBlock) headsAt() int { return b.end() - b.len() }

func (b listBlock) heads() []byte { return b.packing[len(b.packing)-b.len():] }

// after returns the item with a head that starts at an offset, and where it ends.
func (b listBlock) after(at int, head byte) (it item, end int) {
	if head == longHead {
		end = at + longLength + int(readInt(b.packing[at:at+longLength]))
		return item{head, b.packing[at+longLength : end]}, end + longLength
	}
	end = at + bodySize(head)
	return item{head, b.packing[at:end]}, end
}

// before returns the item with a head that ends at an offset, and where it starts.
func (b listBlock) before(end int, head byte) (it item, at int) {
	if head == longHead {
		end -= longLength
		at = end - int(readInt(b.packing[end:end+longLength]))
		return item{head, b.packing[at:end]}, at - longLength
	}
	at = end - bodySize(head)
	return item{head, b.packing[at:end]}, at
}

// offset returns where the body at a position starts.
func (b listBlock) offset(i int) int {
	heads := b.heads()
	if i <= len(heads)/2 {
		at := firstItem
		for _, head := range heads[:i] {
			if head == longHead {
				_, at = b.after(at, head)
			} else {
				at += bodySize(head)
			}
		}
		return at
	}
	at := b.headsAt()
	for j := len(heads) - 1; j >= i; j-- {
		if head := heads[j]; head == longHead {
			_, at = b.before(at, head)
		} else {
			at -= bodySize(head)
		}
	}
	return at
}

func (b listBlock) at(i int) item {
	it, _ := b.after(b.offset(i), b.heads()[i])
	return it
}

func (b *listBlock) insert(i int, it item) {
	at, size, headAt := b.offset(i), it.sizeInList(), b.headsAt()+i
	room := b.splice(headAt, headAt, size+1, 1)
	room[size] = it.head
	copy(b.packing[at+size:], b.packing[at:headAt])
	body := b.packing[at : at+size]
	if it.head == longHead {
		writeInt(body[:longLength], int64(len(it.body)))
		writeInt(body[size-longLength:], int64(len(it.body)))
		body = body[longLength:]
	}
	copy(body, it.body)
}

// remove removes a half-open range of positions.
func (b *listBlock) remove(from, to int) {
	if from == to {
		return
	}
	start, end, heads := b.offset(from), b.offset(to), b.headsAt()
	kept := start + copy(b.packing[start:], b.packing[end:heads+from])
	b.splice(kept, heads+to, 0, from-to)
}

// appendMatches appends the positions of up to limit copies of an item, starting from one end.
func (b listBlock) appendMatches(positions []int, wanted item, from side, limit uint64) []int {
	heads, at := b.heads(), firstItem
	if bytes.IndexByte(heads, wanted.head) < 0 {
		return positions
	}
	if from == right {
		at = b.headsAt()
	}
	for distance := 0; distance < len(heads) && limit > 0; distance++ {
		var it item
		i := from.position(distance, len(heads))
		if from == left {
			it, at = b.after(at, heads[i])
		} else {
			it, at = b.before(at, heads[i])
		}
		if it.equals(wanted) {
			positions, limit = append(positions, i), limit-1
		}
	}
	return positions
}

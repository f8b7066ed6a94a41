package keyspace

import "slices"

// The limits of a packing. Within them, a scan costs less than the cache misses of an index would.
const (
	packedItems = 64
	packedBytes = 2048
	// packedPart is the longest string, whose length must fit a byte.
	packedPart = 255
)

// packing holds a small collection in one allocation: a byte that counts the items, and then the
// items, in a layout that the owner chooses. The zero value is empty.
type packing []byte

// firstItem is where the items start.
const firstItem = 1

// newPacking returns room for size bytes and a few more. Unlike append's doubling it wastes little, and
// the limits keep the copying cheap.
func newPacking(size int) packing { return slices.Grow(packing(nil), size+size/8) }

func (p packing) len() int {
	if len(p) == 0 {
		return 0
	}
	return int(p[0])
}

func (p packing) end() int { return max(len(p), firstItem) }

// takes reports whether there is room for so many more items and bytes.
func (p packing) takes(items, bytes int) bool {
	return p.len()+items <= packedItems && p.end()+bytes <= packedBytes
}

// splice replaces the bytes between from and to with size others, which it returns for the caller to
// fill, and adds items to the count. Slices of the packing that were taken earlier become invalid.
func (p *packing) splice(from, to, size, items int) []byte {
	old, count := *p, p.len()+items
	length := old.end() + size - (to - from)
	if length <= cap(old) {
		*p = (*p)[:length]
	} else {
		*p = newPacking(length)[:length]
		copy((*p)[:from], old)
	}
	next := *p
	if to < len(old) {
		copy(next[from+size:], old[to:])
	}
	next[0] = byte(count)
	return next[from : from+size : from+size]
}

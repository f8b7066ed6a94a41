package keyspace

import (
	"encoding/binary"
	"slices"
)

// packedBytes is the size up to which a packing lies in the block of its key.
const packedBytes = 2048

// packing holds a small collection in one allocation: twelve bits that count the items and four that
// name their layout, and then the items. The zero value is empty.
type packing []byte

// firstItem is where the items start.
const firstItem = 2

// layout tells the owner of a packing how its items lie.
type layout uint8

// newPacking returns room for size bytes and a few more. Unlike append's doubling it wastes little, and
// the limits keep the copying cheap.
func newPacking(size int) packing { return slices.Grow(packing(nil), size+size/16) }

func (p packing) len() int {
	if len(p) < firstItem {
		return 0
	}
	return int(binary.LittleEndian.Uint16(p) >> 4)
}

func (p packing) layout() layout {
	if len(p) == 0 {
		return 0
	}
	return layout(p[0] & 15)
}

func (p packing) setLayout(l layout) { p[0] = p[0]&^15 | byte(l) }

func (p packing) end() int { return max(len(p), firstItem) }

// splice replaces the bytes between from and to with size others, which it returns for the caller to
// fill, and adds items to the count. Slices of the packing that were taken earlier become invalid.
func (p *packing) splice(from, to, size, items int) []byte {
	old := *p
	head := uint16(old.len()+items)<<4 | uint16(old.layout())
	length := old.end() + size - (to - from)
	if mostlyEmpty := cap(old) > packedBytes && length < len(old) && length < cap(old)/4; length <= cap(old) && !mostlyEmpty {
		*p = (*p)[:length]
	} else {
		*p = newPacking(length)[:length]
		copy((*p)[:from], old)
	}
	next := *p
	if to < len(old) {
		copy(next[from+size:], old[to:])
	}
	binary.LittleEndian.PutUint16(next, head)
	return next[from : from+size : from+size]
}

package keyspace

import (
	"encoding/binary"
	"slices"
)

// arena keeps many short strings in one allocation that holds no pointers, so that the garbage
// collector never visits them. Each is stored after its length.
type arena struct {
	data []byte
	// garbage counts the bytes of released strings. The owner compacts by copying the rest to a new arena.
	garbage int
}

// ref is the position of a string in an arena.
type ref int

func (a *arena) add(s []byte) ref {
	at := len(a.data)
	a.data = append(binary.AppendUvarint(a.data, uint64(len(s))), s...)
	return ref(at)
}

func (a *arena) get(at ref) []byte {
	n, width := uint64(a.data[at]), 1
	if n >= 0x80 {
		n, width = binary.Uvarint(a.data[at:])
	}
	start := int(at) + width
	return a.data[start : start+int(n) : start+int(n)]
}

func (a *arena) release(at ref) { a.garbage += len(a.get(at)) + 1 }

// wasteful reports whether compacting now costs no more than the releases that led here.
func (a *arena) wasteful() bool { return a.garbage > 128 && a.garbage > len(a.data)/2 }

// successor returns an empty arena with room for the strings still in use, and for some more.
func (a *arena) successor() arena {
	live := len(a.data) - a.garbage
	return arena{data: make([]byte, 0, live+live/2)}
}

func (a *arena) copy() arena { return arena{slices.Clone(a.data), a.garbage} }

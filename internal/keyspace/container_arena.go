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

// addBlank adds a string for the caller to fill.
func (a *arena) addBlank(size int) []byte {
	a.data = append(binary.AppendUvarint(a.data, uint64(size)), make([]byte, size)...)
	return slices.Clip(a.data[len(a.data)-size:])
}

func (a *arena) bounds(at ref) (start, end int) {
	n, width := uint64(a.data[at]), 1
	if n >= 0x80 {
		n, width = binary.Uvarint(a.data[at:])
	}
	start = int(at) + width
	return start, start + int(n)
}

func (a *arena) get(at ref) []byte {
	start, end := a.bounds(at)
	return a.data[start:end:end]
}

// after returns the string that was added next.
func (a *arena) after(at ref) ref {
	_, end := a.bounds(at)
	return ref(end)
}

func (a *arena) release(at ref) { a.garbage += int(a.after(at) - at) }

// wasteful reports whether compacting now costs no more than the releases that led here.
func (a *arena) wasteful() bool { return a.garbage > 128 && a.garbage > len(a.data)/2 }

// successor returns an empty arena with room for the strings still in use, and for some more.
func (a *arena) successor() arena {
	live := len(a.data) - a.garbage
	return arena{data: make([]byte, 0, live+live/2)}
}

func (a *arena) copy() arena { return arena{slices.Clone(a.data), a.garbage} }

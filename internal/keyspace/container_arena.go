package keyspace

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// arena keeps many names, each with a payload, in chunks that hold no pointers. So the garbage collector
// never visits them, and a large arena grows without being copied. Bytes that it returns stay valid.
type arena struct {
	// chunks starts with number dropped, and current is the position of the one that is being filled.
	chunks           [][]byte
	dropped, current int
	// size counts the bytes of all records, and garbage those of the released ones.
	size, garbage int
}

// ref is the number of a chunk and, in the low bits, the position of a record in it.
type ref int64

const (
	chunkBits = 16
	chunkSize = 1 << chunkBits
)

func (r ref) chunk() int { return int(r >> chunkBits) }

func uvarintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

// add adds a record: the two lengths, the name, and a payload for the caller to fill.
func (a *arena) add(name []byte, size int) (_ ref, payload []byte) {
	need, number := uvarintSize(len(name))+uvarintSize(size)+len(name)+size, a.current
	switch {
	case need > chunkSize/8 && len(a.chunks) > 0: // It could leave much of a shared chunk empty.
		number, a.chunks = len(a.chunks), append(a.chunks, make([]byte, 0, need))
	case len(a.chunks) == 0 || len(a.chunks[number])+need > chunkSize:
		number = a.startChunk()
	}
	chunk := a.chunks[number]
	at := len(chunk)
	chunk = binary.AppendUvarint(binary.AppendUvarint(slices.Grow(chunk, need), uint64(len(name))), uint64(size))
	chunk = append(chunk, name...)[:at+need]
	a.chunks[number], a.size = chunk, a.size+need
	return ref(a.dropped+number)<<chunkBits | ref(at), slices.Clip(chunk[len(chunk)-size:])
}

func (a *arena) startChunk() int {
	live := a.size - a.garbage
	a.current, a.chunks = len(a.chunks), append(a.chunks, make([]byte, 0, min(live+live/2, chunkSize)))
	return a.current
}

// from returns the bytes from a record to the end of its chunk.
func (a *arena) from(at ref) []byte { return a.chunks[at.chunk()-a.dropped][at&(chunkSize-1):] }

func (a *arena) get(at ref) (name, payload []byte) {
	b := a.from(at)
	nameSize, size, start := uint64(b[0]), uint64(b[1]), 2
	if nameSize|size >= 0x80 {
		var width int
		nameSize, start = binary.Uvarint(b)
		size, width = binary.Uvarint(b[start:])
		start += width
	}
	b = b[start:]
	return b[:nameSize:nameSize], b[nameSize:][:size:size]
}

func (a *arena) release(at ref) {
	name, payload := a.get(at)
	a.garbage += uvarintSize(len(name)) + uvarintSize(len(payload)) + len(name) + len(payload)
}

// wasteful reports whether compacting now costs no more than a few times the releases that led here.
func (a *arena) wasteful() bool {
	return a.garbage > 128 && a.garbage > a.size/2 || a.garbage > chunkSize/4 && a.garbage > a.size/4
}

// compact gives up all chunks, a part at a time so that there are never two copies of a large arena. For
// each part, evacuate must move the records in use whose chunks have a number below the one given.
func (a *arena) compact(evacuate func(below int)) {
	size, left := a.size-a.garbage, len(a.chunks)
	a.startChunk()
	for step := max(left/4+1, 16); left > 0; left -= step {
		step = min(step, left)
		evacuate(a.dropped + step)
		clear(a.chunks[:step])
		a.chunks, a.dropped, a.current = a.chunks[step:], a.dropped+step, a.current-step
	}
	a.size, a.garbage = size, 0
}

// move copies a record to the end, for compact.
func (a *arena) move(at ref) ref {
	name, payload := a.get(at)
	moved, room := a.add(name, len(payload))
	copy(room, payload)
	return moved
}

func (a *arena) copy() arena {
	twin := *a
	twin.chunks = make([][]byte, len(a.chunks))
	for i, chunk := range a.chunks {
		twin.chunks[i] = slices.Clone(chunk)
	}
	return twin
}

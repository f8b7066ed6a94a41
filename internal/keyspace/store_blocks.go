package keyspace

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// A block holds one key: a head of three words, the name, and the value if that is flat.
//
//	word 0: the expiry, or for formOpen the number of the open key
//	word 1: a byte for the form, one for the size class, and a serial number, which gives the order of creation
//	word 2: two bytes for the length of the value, and the length of the name
//
// The slice may reach past the end of the block.
type block []byte

const blockHead = 24

func (b block) word() uint64     { return binary.LittleEndian.Uint64(b) }
func (b block) form() form       { return form(b[8]) }
func (b block) class() sizeClass { return sizeClass(b[9]) }
func (b block) serial() uint64   { return binary.LittleEndian.Uint64(b[8:]) >> 16 }

func (b block) stamp(serial uint64, c sizeClass, f form) {
	binary.LittleEndian.PutUint64(b[8:], serial<<16|uint64(c)<<8|uint64(f))
}

func (b block) mark(f form, word uint64) {
	b[8] = byte(f)
	binary.LittleEndian.PutUint64(b, word)
}

func (b block) nameEnd() int { return blockHead + int(binary.LittleEndian.Uint64(b[16:])>>16) }
func (b block) end() int     { return b.nameEnd() + int(binary.LittleEndian.Uint16(b[16:])) }

func (b block) name() []byte  { return b[blockHead:b.nameEnd():b.nameEnd()] }
func (b block) value() []byte { return b[b.nameEnd():b.end():b.end()] }

// sizeClass stands for a size of block. There are eight for each power of two, in whole units.
type sizeClass uint8

const unitBits = 4

func classFor(bytes int) sizeClass {
	shift := max(bits.Len(uint(bytes-1))-4, unitBits)
	return sizeClass(8*(shift-unitBits) + (bytes-1)>>shift)
}

func (c sizeClass) size() int {
	doublings := max(int(c)/8-1, 0)
	return (int(c) - 8*doublings + 1) << (doublings + unitBits)
}

// address is where a block starts.
type address struct{ chunk, unit uint32 }

// blockStore keeps blocks in a few large allocations without pointers, which cost the garbage
// collector nothing. The zero value is empty.
type blockStore struct {
	chunks [][]byte
	// vacant has the released blocks, by class.
	vacant [][]address
	// total counts the bytes of all blocks, and idle those of the vacant ones.
	total, idle int
}

const (
	smallestChunk = 256
	largestChunk  = 64 << 20
)

func (s *blockStore) at(a address) block { return s.chunks[a.chunk][int(a.unit)<<unitBits:] }

// add returns a block with a name, a value, and room for so many more bytes. The caller must mark it.
func (s *blockStore) add(serial uint64, name, value []byte, room int) (address, block) {
	class := classFor(blockHead + len(name) + len(value) + room)
	a := s.allocate(class)
	b := s.at(a)
	b.stamp(serial, class, formOpen)
	binary.LittleEndian.PutUint64(b[16:], uint64(len(name))<<16|uint64(len(value)))
	copy(b[blockHead+copy(b[blockHead:], name):], value)
	return a, b
}

// replace gives a block another value, and moves it unless it is a fair fit. The caller must mark it.
func (s *blockStore) replace(a address, value []byte) (address, block) {
	b, room := s.at(a), 0
	switch start, size := b.nameEnd(), b.class().size(); {
	case start+len(value) > size && start < b.end():
		room = len(value) / 8 // What has grown once will again.
	case start+len(value) <= size && start+len(value) > size-max(size/4, 1<<unitBits):
		binary.LittleEndian.PutUint16(b[16:], uint16(copy(b[start:size], value)))
		return a, b
	}
	moved, next := s.add(b.serial(), b.name(), value, room)
	s.release(a)
	return moved, next
}

func (s *blockStore) allocate(class sizeClass) address {
	size := class.size()
	if int(class) < len(s.vacant) && len(s.vacant[class]) > 0 {
		last := len(s.vacant[class]) - 1
		a := s.vacant[class][last]
		s.vacant[class], s.idle = s.vacant[class][:last], s.idle-size
		return a
	}
	last := len(s.chunks) - 1
	if last < 0 || cap(s.chunks[last])-len(s.chunks[last]) < size {
		s.chunks = append(s.chunks, make([]byte, 0, max(min(s.total/8, largestChunk), smallestChunk, size)))
		last++
	}
	start := len(s.chunks[last])
	s.chunks[last], s.total = s.chunks[last][:start+size], s.total+size
	return address{uint32(last), uint32(start >> unitBits)}
}

func (s *blockStore) release(a address) {
	b := s.at(a)
	class := b.class()
	for int(class) >= len(s.vacant) {
		s.vacant = append(s.vacant, nil)
	}
	b.mark(formVacant, 0)
	s.vacant[class], s.idle = append(s.vacant[class], a), s.idle+class.size()
}

// all yields the blocks in use, each cut to its size, as they lie in memory.
func (s *blockStore) all() iter.Seq2[address, block] {
	return func(yield func(address, block) bool) {
		for i, chunk := range s.chunks {
			for start := 0; start < len(chunk); {
				size := block(chunk[start:]).class().size()
				b := block(chunk[start : start+size])
				if b.form() != formVacant && !yield(address{uint32(i), uint32(start >> unitBits)}, b) {
					return
				}
				start += size
			}
		}
	}
}

// wasteful reports whether compacting now costs no more than the releases that led here.
func (s *blockStore) wasteful() bool { return s.idle > 16<<10 && s.idle > s.total/3 }

// compact slides the blocks together, which takes no more memory, and tells of each that moves.
func (s *blockStore) compact(moved func(from, to address)) {
	chunk, end := 0, 0
	for from, b := range s.all() {
		for end+len(b) > cap(s.chunks[chunk]) {
			s.chunks[chunk] = s.chunks[chunk][:end]
			chunk, end = chunk+1, 0
		}
		if to := (address{uint32(chunk), uint32(end >> unitBits)}); to != from {
			s.chunks[chunk] = s.chunks[chunk][:max(end+len(b), len(s.chunks[chunk]))]
			copy(s.at(to), b)
			moved(from, to)
		}
		end += len(b)
	}
	s.chunks[chunk] = s.chunks[chunk][:end]
	clear(s.chunks[chunk+1:])
	*s = blockStore{chunks: s.chunks[:chunk+1], total: s.total - s.idle}
}

// adopt takes the chunks of another store, and returns what it adds to their numbers. Their vacant
// blocks wait for the next compaction.
func (s *blockStore) adopt(other *blockStore) uint32 {
	first := uint32(len(s.chunks))
	s.chunks, s.total, s.idle = append(s.chunks, other.chunks...), s.total+other.total, s.idle+other.idle
	return first
}

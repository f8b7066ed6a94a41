package hll

import (
	"encoding/binary"
	"errors"
	"slices"
)

// The sparse form is a series of runs:
//
//	00nnnnnn           n+1 zeros
//	01nnnnnn nnnnnnnn  n+1 zeros
//	1vvvvvnn           n+1 registers that hold v+1
const (
	longZeroRun = 0x40
	valueRun    = 0x80

	maxShortZeros = 64
	maxValueRun   = 4
	maxRunValue   = 32

	// maxSparseSize is the default of hll-sparse-max-bytes, which no file records.
	maxSparseSize = 3000
)

var errOutgrown = errors.New("the sparse form cannot hold the change")

// run is length registers of one value, coded in size bytes.
type run struct {
	value        uint8
	length, size int
}

// runAt decodes the run at offset. Its size is 0 if there is no whole one.
func (s Sketch) runAt(offset int) run {
	if offset >= len(s) {
		return run{}
	}
	switch b := s[offset]; {
	case b >= valueRun:
		return run{b>>2&31 + 1, int(b&3) + 1, 1}
	case b < longZeroRun:
		return run{0, int(b) + 1, 1}
	case offset+1 < len(s):
		return run{0, int(b&63)<<8 + int(s[offset+1]) + 1, 2}
	}
	return run{}
}

func appendRun(dst []byte, value uint8, length int) []byte {
	n := length - 1
	switch {
	case length == 0:
		return dst
	case value > 0:
		return append(dst, valueRun|(value-1)<<2|byte(n))
	case length <= maxShortZeros:
		return append(dst, byte(n))
	}
	return append(dst, longZeroRun|byte(n>>8), byte(n))
}

// Masks for a word of the sparse form: the low bit of each byte, and of every other byte.
const each, even = 0x0101010101010101, 0x0001000100010001

// likeHeads marks the bytes that look like the first of a long run.
func likeHeads(word uint64) uint64 { return word >> 6 &^ (word >> 7) & each }

// shortLengths returns the length, less one, of each byte as a run of its own.
func shortLengths(word uint64) uint64 { return word & (0x3f * each) &^ (word >> 7 & each * 0x3c) }

// sumPairs adds each byte to its neighbour, and sumHalves adds up the four results.
func sumPairs(word uint64) uint64 { return word&(even*0xff) + word>>8&(even*0xff) }
func sumHalves(word uint64) int   { return int(word * even >> 48) }

// approach skips most of the runs that end before a register, many bytes at a time. It returns the offset
// of a run that does not start after the register, that of the run before, and the first register of the run.
func (s Sketch) approach(index int) (previous, offset, first int) {
	// In a sketch of this size long runs are so rare that it pays to count on there being none.
	const crowded = 1400
	// seconds marks the second bytes of long runs, and carry that of the next word.
	var seconds, carry uint64
	for offset = headerSize; offset+8 < len(s); offset += 8 {
		if rest := s[offset:]; len(s) > crowded && len(rest) > 24 {
			a, b, c := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:]), binary.LittleEndian.Uint64(rest[16:])
			next := first + 24 + sumHalves(sumPairs(shortLengths(a)+shortLengths(b)+shortLengths(c)))
			if likeHeads(a)|likeHeads(b)|likeHeads(c)|carry == 0 && next <= index {
				first, seconds, offset = next, 0, offset+16
				continue
			}
		}
		word := binary.LittleEndian.Uint64(s[offset:])
		// Of neighbours that all look like the head of a long run, every other one is. An addition
		// runs through those that start at an odd byte, and so tells them from the rest.
		like := likeHeads(word) &^ carry
		follows := like<<8 | carry
		tails := (even ^ (like&^even&^follows+like*0xff)<<8) & follows
		heads := like &^ tails
		low, high := shortLengths(word)&^(heads*0xff)|word&(tails*0xff), word&(heads*0x3f)
		next := first + 8 - int(heads*each>>56) + sumHalves(sumPairs(low)+sumPairs(high)<<8)
		if next > index {
			break
		}
		first, seconds, carry = next, tails, heads>>56
	}
	if offset == headerSize {
		return offset, offset, 0
	}
	if carry == 1 {
		offset, seconds = offset-1, seconds<<8
		first -= int(s[offset]&63) << 8
	}
	return offset - 1 - int(seconds>>56), offset, first
}

func (s *Sketch) raiseSparse(index int, value uint8) (bool, error) {
	if value > maxRunValue {
		return false, errOutgrown
	}
	previous, offset, first := s.approach(index)
	old := s.runAt(offset)
	for old.size > 0 && first+old.length <= index {
		previous, offset, first = offset, offset+old.size, first+old.length
		old = s.runAt(offset)
	}
	if old.size == 0 {
		return false, ErrInvalid
	}
	if old.value >= value {
		return false, nil
	}
	var buf [5]byte
	split := appendRun(buf[:0], old.value, index-first)
	split = appendRun(split, value, 1)
	split = appendRun(split, old.value, first+old.length-1-index)
	if growth := len(split) - old.size; growth > 0 && len(*s)+growth > maxSparseSize {
		return false, errOutgrown
	}
	*s = slices.Replace(*s, offset, offset+old.size, split...)
	s.joinRuns(previous)
	return true, nil
}

// joinRuns joins equal neighbours near offset. It gives up after five steps
// because servers do, and the bytes have to agree.
func (s *Sketch) joinRuns(offset int) {
	for range 5 {
		this := s.runAt(offset)
		next := s.runAt(offset + this.size)
		if this.value == 0 || this.value != next.value || this.length+next.length > maxValueRun {
			offset += this.size
			continue
		}
		(*s)[offset] += byte(next.length)
		*s = slices.Delete(*s, offset+1, offset+2)
	}
}

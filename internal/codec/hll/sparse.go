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

// approach skips most of the runs that end before a register, eight bytes at a time. It returns the offset
// of a run that does not start after the register, that of the run before, and the first register of the run.
func (s Sketch) approach(index int) (previous, offset, first int) {
	// Masks have the low bit of a byte. seconds is for the second bytes of long runs, and carry for the next word's.
	const each, even = 0x0101010101010101, 0x0001000100010001
	var seconds, carry uint64
	for offset = headerSize; offset+8 < len(s); offset += 8 {
		word := binary.LittleEndian.Uint64(s[offset:])
		// Of neighbours that all look like the head of a long run, every other one is. An addition
		// runs through those that start at an odd byte, and so tells them from the rest.
		like := word >> 6 &^ (word >> 7) & each &^ carry
		follows := like<<8 | carry
		tails := (even ^ (like&^even&^follows+like*0xff)<<8) & follows
		heads, values := like&^tails, word>>7&each&^tails
		low := word & (0x3f*(each&^heads) | 0xc0*tails) &^ (values * 0x3c)
		high := word & (0x3f * heads)
		next := first + 8 + int((low&(even*0xff)+low>>8&(even*0xff))*even>>48) +
			int((high+high>>8)&(even*0xff)*even>>48)<<8 - int(heads*each>>56)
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

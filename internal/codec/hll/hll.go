// Package hll edits HyperLogLog strings, leaving the same bytes as a server.
//
// A sketch is a 16-byte header ("HYLL", the encoding, three zero bytes and a
// little-endian cached count whose top bit means stale) and 16384 registers,
// either packed at six bits each or run-length coded.
package hll

import (
	"errors"
	"math/bits"

	"github.com/rdbtool/rdbtool/internal/base/murmur"
)

const (
	indexBits = 14
	registers = 1 << indexBits

	magic      = "HYLL"
	encodingAt = 4
	countAt    = 8
	headerSize = 16
	denseSize  = headerSize + registers*6/8

	dense    = 0
	sparse   = 1
	staleBit = 0x80 // in the last byte of the header
)

// ErrInvalid reports a string that is not a whole HyperLogLog.
var ErrInvalid = errors.New("not a valid HyperLogLog")

// Sketch is the string value of a HyperLogLog key. Its methods edit it in place.
type Sketch []byte

// New returns an empty sketch.
func New() Sketch {
	s := make(Sketch, headerSize)
	copy(s, magic)
	s[encodingAt] = sparse
	s.markStale()
	return appendRun(s, 0, registers)
}

// Open checks the header of value. As on a server, damage to the registers is
// noticed only by the operation that meets it.
func Open(value []byte) (Sketch, error) {
	if len(value) < headerSize || string(value[:len(magic)]) != magic || value[encodingAt] > sparse ||
		(value[encodingAt] == dense && len(value) != denseSize) {
		return nil, ErrInvalid
	}
	return value, nil
}

func (s Sketch) isDense() bool { return s[encodingAt] == dense }

func (s Sketch) markStale() { s[headerSize-1] |= staleBit }

// Add counts element and reports whether a register changed.
func (s *Sketch) Add(element []byte) (bool, error) {
	const seed = 0xadc83b19
	h := murmur.Sum64(element, seed)
	changed, err := s.raise(int(h%registers), uint8(1+bits.TrailingZeros64(h>>indexBits|1<<(64-indexBits))))
	if changed {
		s.markStale()
	}
	return changed, err
}

// Merge makes s the union of itself and sources. On an error it is unchanged.
func (s *Sketch) Merge(sources []Sketch) error {
	var union registerFile
	if err := union.include(*s); err != nil {
		return err
	}
	anyDense := false
	for _, source := range sources {
		if err := union.include(source); err != nil {
			return err
		}
		anyDense = anyDense || source.isDense()
	}
	if anyDense {
		if err := s.MakeDense(); err != nil {
			return err
		}
	}
	for i, value := range &union {
		if value == 0 {
			continue
		}
		if _, err := s.raise(i, value); err != nil {
			return err
		}
	}
	s.markStale()
	return nil
}

// MakeDense switches s to packed registers.
func (s *Sketch) MakeDense() error {
	if s.isDense() {
		return nil
	}
	var file registerFile
	if err := file.include(*s); err != nil {
		return err
	}
	packed := make(Sketch, denseSize)
	copy(packed, (*s)[:headerSize])
	packed[encodingAt] = dense
	for i, value := range &file {
		packed.setDense(i, value)
	}
	*s = packed
	return nil
}

// raise lifts a register to value, unless it is that high already.
func (s *Sketch) raise(index int, value uint8) (bool, error) {
	if !s.isDense() {
		changed, err := s.raiseSparse(index, value)
		if err == nil || !errors.Is(err, errOutgrown) {
			return changed, err
		}
		if err := s.MakeDense(); err != nil {
			return false, err
		}
	}
	if s.getDense(index) >= value {
		return false, nil
	}
	s.setDense(index, value)
	return true, nil
}

// denseGroup finds the three bytes that hold register i and three others.
func (s Sketch) denseGroup(i int) (group []byte, word uint32, shift int) {
	group = s[headerSize+i/4*3:][:3]
	return group, uint32(group[0]) | uint32(group[1])<<8 | uint32(group[2])<<16, i % 4 * 6
}

func (s Sketch) getDense(i int) uint8 {
	_, word, shift := s.denseGroup(i)
	return uint8(word >> shift & 63)
}

func (s Sketch) setDense(i int, value uint8) {
	group, word, shift := s.denseGroup(i)
	word = word&^(63<<shift) | uint32(value)<<shift
	group[0], group[1], group[2] = byte(word), byte(word>>8), byte(word>>16)
}

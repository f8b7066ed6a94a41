package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/lzf"
)

// The first byte of a length or string. Below length32 it holds 6 or 14 bits itself.
const (
	length14    = 0x40
	length32    = 0x80
	length64    = 0x81
	stringInt8  = 0xC0
	stringInt16 = 0xC1
	stringInt32 = 0xC2
	stringLZF   = 0xC3
)

// cursor reads the format's lengths, numbers and strings, from memory or, with
// src set, through a sliding window. After a fault every read gives zeros, so
// callers check err once per element rather than once per read.
type cursor struct {
	buf  []byte
	pos  int
	base int64 // the offset of buf[0]
	src  io.Reader
	rest []byte // follows buf, in place of src; no read spans the two
	err  error

	// tee, if set, gets the bytes that were read, from buf[mark] on, before the window drops them.
	tee  func([]byte) error
	mark int
	// onString, if set, reads each string that would otherwise be skipped.
	onString func()
	// framed is set if the lengths have been followed before, so that the bytes which they claim are there.
	framed bool
	// sawLZF is set once a compressed string has been passed.
	sawLZF bool
}

func (c *cursor) offset() int64 { return c.base + int64(c.pos) }

// stop ends all reading with err, unless an earlier error did.
func (c *cursor) stop(err error) {
	if c.err == nil {
		c.err = err
	}
	c.buf, c.src, c.rest, c.tee, c.mark = c.buf[:c.pos], nil, nil, nil, c.pos
}

// fail reports damage at the current position.
func (c *cursor) fail(cause error) {
	if c.err == nil {
		c.stop(&FormatError{Offset: c.offset(), Err: cause})
	}
}

func (c *cursor) flushTee() {
	passed := c.buf[c.mark:c.pos]
	c.mark = c.pos
	if c.tee != nil && len(passed) > 0 {
		if err := c.tee(passed); err != nil {
			c.stop(err)
		}
	}
}

// refill makes n bytes available. The window grows only as bytes really arrive.
func (c *cursor) refill(n uint64) bool {
	c.flushTee()
	if c.rest != nil && c.pos == len(c.buf) {
		c.base, c.buf, c.rest, c.pos, c.mark = c.offset(), c.rest, nil, 0, 0
	}
	if c.src != nil {
		c.base += int64(c.pos)
		c.buf = c.buf[:copy(c.buf, c.buf[c.pos:])]
		c.pos, c.mark = 0, 0
	}
	for c.src != nil && uint64(len(c.buf)) < n {
		if len(c.buf) == cap(c.buf) {
			c.buf = slices.Grow(c.buf, int(min(n-uint64(len(c.buf)), uint64(len(c.buf)+1))))
		}
		got, err := c.src.Read(c.buf[len(c.buf):cap(c.buf)])
		c.buf = c.buf[:len(c.buf)+got]
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			c.stop(err)
		}
	}
	if uint64(len(c.buf)-c.pos) >= n {
		return true
	}
	c.pos = len(c.buf)
	c.fail(ErrTruncated)
	return false
}

// take returns the next n bytes, which are valid until the next read, or nil after a fault.
func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.buf)-c.pos) && !c.refill(n) {
		return nil
	}
	start := c.pos
	c.pos += int(n)
	return c.buf[start:c.pos:c.pos]
}

func (c *cursor) skip(n uint64) {
	for n > uint64(len(c.buf)-c.pos) {
		n -= uint64(len(c.buf) - c.pos)
		c.pos = len(c.buf)
		if !c.refill(1) {
			return
		}
	}
	c.pos += int(n)
}

func (c *cursor) byte() byte {
	if c.pos >= len(c.buf) && !c.refill(1) {
		return 0
	}
	c.pos++
	return c.buf[c.pos-1]
}

var zeros [16]byte

// fixed is take for a few bytes, giving zeros after a fault.
func (c *cursor) fixed(n uint64) []byte {
	if b := c.take(n); b != nil {
		return b
	}
	return zeros[:n]
}

func (c *cursor) int32() int32     { return int32(binary.LittleEndian.Uint32(c.fixed(4))) }
func (c *cursor) int64() int64     { return int64(binary.LittleEndian.Uint64(c.fixed(8))) }
func (c *cursor) float64() float64 { return math.Float64frombits(uint64(c.int64())) }

func (c *cursor) length() uint64 { return c.lengthFrom(c.byte()) }

func (c *cursor) lengthFrom(first byte) uint64 {
	switch {
	case first < length14:
		return uint64(first)
	case first < length32:
		return uint64(first&0x3F)<<8 | uint64(c.byte())
	case first == length32:
		return uint64(binary.BigEndian.Uint32(c.fixed(4)))
	case first == length64:
		return binary.BigEndian.Uint64(c.fixed(8))
	}
	c.fail(fmt.Errorf("byte 0x%02x does not start a length", first))
	return 0
}

// times counts through a declared number of items, ending early on a fault.
func (c *cursor) times(yield func() bool) {
	for n := c.length(); n > 0 && c.err == nil && yield(); n-- {
	}
}

func (c *cursor) skipLengths(n int) {
	for range n {
		c.length()
	}
}

// skipString passes a string without decoding it.
func (c *cursor) skipString() {
	if c.onString != nil {
		c.onString()
		return
	}
	switch first := c.byte(); {
	case first < length14:
		c.skip(uint64(first))
	case first == stringLZF:
		packedSize := c.length()
		c.length()
		c.skip(packedSize)
		c.sawLZF = true
	case first >= stringInt8 && first <= stringInt32:
		c.skip(1 << (first - stringInt8))
	default:
		c.skip(c.lengthFrom(first))
	}
}

// text reads a string. The result lies in the cursor's memory if that is
// stable, and otherwise in room, which is grown as needed.
func (c *cursor) text(room *[]byte) []byte {
	if pos := c.pos; c.src == nil && pos < len(c.buf) {
		// The usual strings of a value in memory, without a call for each byte of their heads.
		first := int(c.buf[pos])
		if end := pos + 1 + first; first < length14 && end <= len(c.buf) {
			c.pos = end
			return c.buf[pos+1 : end : end]
		}
		if first == stringLZF && pos+shortLZFHead <= len(c.buf) {
			if packedSize, plainSize, size := shortLZF((*[shortLZFHead]byte)(c.buf[pos:])); size > 0 {
				c.pos, c.sawLZF = pos+size, true
				return c.unpack(room, packedSize, plainSize)
			}
		}
	}
	var n int32
	switch first := c.byte(); first {
	case stringInt8:
		n = int32(int8(c.byte()))
	case stringInt16:
		n = int32(int16(binary.LittleEndian.Uint16(c.fixed(2))))
	case stringInt32:
		n = c.int32()
	case stringLZF:
		return c.decompress(room)
	default:
		size := c.lengthFrom(first)
		if size > largestWindow && c.src != nil {
			return c.longText(stringHead{size: size, stored: size}, room)
		}
		plain := c.take(size)
		if c.src == nil {
			return plain
		}
		*room = append((*room)[:0], plain...)
		return *room
	}
	*room = strconv.AppendInt((*room)[:0], int64(n), 10)
	return *room
}

// ownedText reads a string into memory of its own.
func (c *cursor) ownedText() []byte {
	var room []byte
	return append([]byte{}, c.text(&room)...)
}

func (c *cursor) decompress(room *[]byte) []byte {
	packedSize, plainSize := c.length(), c.length()
	c.sawLZF = true
	if max(packedSize, plainSize) > largestWindow {
		return c.longText(stringHead{size: plainSize, stored: packedSize, compressed: true}, room)
	}
	return c.unpack(room, packedSize, plainSize)
}

const shortLZFHead = 5

// shortLZF reads the head of a compressed string, and gives its size. That is 0 unless both lengths have 6 or 14 bits.
func shortLZF(head *[shortLZFHead]byte) (packedSize, plainSize uint64, size int) {
	packed, packedBytes := shortLengthOf(head[1], head[2])
	plain, plainBytes := shortLengthOf(head[1+packedBytes], head[2+packedBytes])
	if head[1]|head[1+packedBytes] >= length32 {
		return 0, 0, 0
	}
	return uint64(packed), uint64(plain), int(1 + packedBytes + plainBytes)
}

func (c *cursor) unpack(room *[]byte, packedSize, plainSize uint64) []byte {
	compressed := c.take(packedSize)
	if c.err != nil {
		return nil
	}
	if plainSize > lzf.MaxPlainSize(packedSize) {
		c.fail(fmt.Errorf("%d compressed bytes cannot hold the %d that they claim", packedSize, plainSize))
		return nil
	}
	*room = slices.Grow((*room)[:0], int(plainSize)+lzf.Slack)[:plainSize]
	if err := lzf.Decompress(*room, compressed); err != nil {
		c.fail(err)
		return nil
	}
	return *room
}

package rdb

import (
	"fmt"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/lzf"
)

const (
	// MaxString is the longest string or element that is decoded into memory: the
	// 512 MiB that servers take by default, and room for a listpack around it.
	// [Value.WriteText] reads a string value of any length.
	MaxString = 513 << 20
	// MaxKey is the longest name of a key that is read or written.
	MaxKey = 16 << 20
)

// WriteText writes the text of a string value to w in pieces, so that a long one is never held whole.
func (v *Value) WriteText(w io.Writer) error {
	if v.encoding != EncodingString {
		return v.wrongType("a string")
	}
	d := newDecoder(v)
	d.writeText(w)
	return d.close()
}

func (d *decoder) writeText(w io.Writer) {
	write := func(piece []byte) {
		if d.err != nil {
			return
		}
		if _, err := w.Write(piece); err != nil {
			d.stop(err)
		}
	}
	if head := d.peekString(); head.size > largestWindow {
		d.pieces(d.stringHead(), write)
	} else {
		write(d.text(&d.dataRoom))
	}
}

// A stringHead is what the first bytes of a string say about it.
type stringHead struct {
	size, stored uint64
	compressed   bool
}

// stringHead reads up to the contents of a string. It gives zeros for a number.
func (c *cursor) stringHead() stringHead {
	switch first := c.byte(); {
	case first == stringLZF:
		return stringHead{stored: c.length(), size: c.length(), compressed: true}
	case first >= stringInt8:
		return stringHead{}
	default:
		size := c.lengthFrom(first)
		return stringHead{size: size, stored: size}
	}
}

// peekString is stringHead without moving on. It gives zeros if the head is not all in the buffer.
func (c *cursor) peekString() stringHead {
	if c.pos == len(c.buf) && !c.refill(1) || c.buf[c.pos] < length32 {
		return stringHead{}
	}
	if rest := c.buf[c.pos:]; rest[0] == stringLZF && len(rest) >= shortLZFHead {
		if stored, size, n := shortLZF((*[shortLZFHead]byte)(rest)); n > 0 {
			return stringHead{size: size, stored: stored, compressed: true}
		}
	}
	ahead := cursor{buf: c.buf[c.pos:]}
	if head := ahead.stringHead(); ahead.err == nil {
		return head
	}
	return stringHead{}
}

// pieces lends yield the contents of the string whose head was just read.
func (c *cursor) pieces(head stringHead, yield func([]byte)) {
	const atOnce = 64 << 10
	left := head.stored
	next := func(used int) []byte {
		if c.err != nil {
			return nil
		}
		c.pos, left = c.pos+used, left-uint64(used)
		piece := c.take(min(left, atOnce))
		c.pos -= len(piece)
		return piece
	}
	if !head.compressed {
		for piece := next(0); len(piece) > 0; piece = next(len(piece)) {
			yield(piece)
		}
	} else if err := lzf.Stream(head.size, next, yield); err != nil {
		c.fail(err)
	}
}

// longText is text for a string too long to trust its head, or to pass through the window whole.
func (c *cursor) longText(head stringHead, room *[]byte) []byte {
	if head.size > MaxString {
		c.pieces(head, func([]byte) {}) // damage is more likely, and is reported first
		c.stop(&UnsupportedError{By: "memory", What: fmt.Sprintf("a string of %d bytes: the limit is %d MiB", head.size, MaxString>>20)})
		return nil
	}
	*room = (*room)[:0]
	c.pieces(head, func(piece []byte) {
		// Noise fails to unpack within its first bytes, and framing has shown that the rest is there.
		if c.framed && len(*room) > 0 {
			*room = slices.Grow(*room, int(head.size)-len(*room))
		}
		*room = append(*room, piece...)
	})
	if c.err != nil {
		return nil
	}
	return *room
}

// name is text for the name of a key or an auxiliary field.
func (c *cursor) name(room *[]byte) []byte {
	head := c.peekString()
	if head.size <= MaxKey || head.size > lzf.MaxPlainSize(head.stored) {
		return c.text(room)
	}
	const endless = 1 << 60
	c.stop(&doubt{
		damage: &FormatError{Offset: c.offset(), Err: fmt.Errorf("a name claims %d bytes", head.size)},
		sound:  &UnsupportedError{By: "this release", What: longName(head.size) + fmt.Sprintf(", at offset %d", c.offset())},
		likely: true, reaches: c.offset() + int64(min(head.stored, endless)),
	})
	return nil
}

func longName(size uint64) string {
	return fmt.Sprintf("a key name above the limit of %d MiB (%d bytes)", MaxKey>>20, size)
}

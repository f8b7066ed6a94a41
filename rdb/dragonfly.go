package rdb

import (
	"bytes"
	"cmp"
	"errors"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/frame"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// isUnnamedDragonfly recognises the releases up to 1.25, which claim to be a certain Redis. Unlike
// that, they store no key counts and no module data. Records are those after the auxiliary fields.
func isUnnamedDragonfly(claimed string, records []byte) bool {
	c := cursor{buf: records}
	first := c.byte()
	if first == opSelectDB {
		c.length()
		first = c.byte()
	}
	return (claimed == "6.2.11" || claimed == "999.999.999") && c.err == nil && first != opResizeDB && first != opModuleAux && first != opEOF
}

// dragonflyTarget is the oldest server that holds Dragonfly's encodings and field TTLs.
var dragonflyTarget, _ = OldestTarget(Version{}, FeatureFieldTTLs)

// frameDragonflyOpcode reports false if the layout is that of a key.
func (r *Reader) frameDragonflyOpcode(c *cursor, start int64, layout release.Layout) bool {
	switch layout {
	case release.EndOfSync:
		// Old releases also end a file with it, and the oldest add no padding. Either way 8 bytes follow.
		if after := c.take(8); !bytes.Equal(after, zeros[:8]) {
			c.pos -= len(after)
		}
	case release.JournalOffset:
		c.skip(8)
	case release.KeyFlags:
		r.frameKeyFlags(c, start)
	case release.VectorGraph:
		c.skipVectorGraph()
	case release.DocumentNumbers:
		c.length()
		c.skipString()
		for range c.times {
			c.skipString()
			c.length()
		}
	case release.ZstdBlock:
		r.frameBlock(c, start, frame.Zstd)
	case release.LZ4Block:
		r.frameBlock(c, start, frame.LZ4)
	case release.Piece:
		r.framePiece(c, start)
	default:
		return false
	}
	return true
}

func (r *Reader) frameKeyFlags(c *cursor, start int64) {
	const hasMemcachedFlags = 2
	meta := forkmeta.Meta{Flags: uint32(c.int32())}
	if meta.Flags&hasMemcachedFlags != 0 {
		meta.MemcachedFlags = uint32(c.int32())
	}
	r.next.Meta, r.next.Offset = meta.Bytes(), cmp.Or(r.next.Offset, start)
}

func (c *cursor) skipVectorGraph() {
	c.skipString()
	c.length()
	for range c.times {
		c.skip(4 + 8)
		for levels := uint64(uint32(c.int32())) + 1; levels > 0 && c.err == nil; levels-- {
			c.skip(4 * uint64(uint32(c.int32())))
		}
	}
}

// dragonflyExpiry reads the TTL of a field or member into the converter's element.
func (cv *converter) dragonflyExpiry(c *cursor) {
	const epoch = 1675209600 // Dragonfly counts seconds from February 2023
	var room [16]byte
	digits := room[:0]
	seconds, ok := packed.ParseInt(c.text(&digits))
	if !ok || seconds < noExpiry || seconds > math.MaxUint32 {
		c.fail(errors.New("the TTL of a field or member is not a time"))
	}
	cv.element.setExpiry((epoch+seconds)*1000, seconds != noExpiry)
}

func (cv *converter) dragonflyHash(c *cursor) Value {
	cv.builder.Begin(TypeHash, dragonflyTarget)
	for range c.times {
		cv.element = Element{Field: c.text(&cv.fieldRoom), Data: c.text(&cv.dataRoom)}
		cv.dragonflyExpiry(c)
		cv.builder.Add(&cv.element)
	}
	return cv.built(c)
}

func (cv *converter) dragonflySet(c *cursor, e *Entry) {
	meta := forkmeta.Parse(e.Meta)
	cv.builder.Begin(TypeSet, dragonflyTarget)
	for range c.times {
		cv.element = Element{Data: c.text(&cv.dataRoom)}
		cv.dragonflyExpiry(c)
		if cv.element.HasExpiry {
			meta.Expiry[string(cv.element.Data)] = cv.element.ExpiresAt
		}
		cv.builder.Add(&cv.element)
	}
	e.Value, e.Meta = cv.built(c), meta.Bytes()
}

// skipOpaque passes a value of one of the opaqueNames.
func (c *cursor) skipOpaque(layout release.Layout) {
	switch layout {
	case release.Bloom, release.ChunkedBloom:
		c.length()
		c.skip(2 * 8)
		c.skipLengths(3)
		for range c.times {
			c.length()
			if layout == release.Bloom {
				c.skipString()
			} else {
				c.skipChunks()
			}
		}
	case release.CountMin:
		width, depth := c.length(), c.length()
		c.length()
		if max(width, depth) > math.MaxUint32 || width*depth > math.MaxUint64/8 {
			c.fail(errors.New("a count-min sketch claims too many counters"))
		}
		c.skip(8 * width * depth)
	case release.TopK:
		c.skipLengths(4)
		c.skip(8)
		for range c.times {
			c.skipString()
			c.length()
		}
		c.skip(c.length())
	case release.Cuckoo:
		c.skipLengths(6)
		for range c.times {
			c.skipChunks()
		}
	default:
		c.skipScheduledScript()
	}
}

func (c *cursor) skipChunks() {
	for left := c.length(); left > 0 && c.err == nil; {
		size := c.length()
		if size == 0 || size > left {
			c.fail(errors.New("the chunks of a filter do not add up to its size"))
		}
		c.skip(size)
		left -= size
	}
}

package rdb

import (
	"bytes"
	"errors"
	"fmt"
)

// frameRecord reads one record, adding to b the entry that it makes, if any.
// A record that is cut short changes nothing, so it can be tried again.
func (r *Reader) frameRecord(c *cursor, b *Batch) {
	start := c.offset()
	first := c.byte()
	if r.header.Fork == Dragonfly && c.err == nil && r.frameDialect(c, b, start, first) {
		return // it has a meaning of its own for a common type
	}
	if encoding, ok := encodingOf(first, r.header.Version.Fork); ok {
		r.frameKey(c, b, start, encoding)
		return
	}
	switch first {
	case opExpiryMillis, opExpirySeconds, opIdle, opFreq, opKeyMeta, opEnterpriseLRU:
		r.frameKeyAttribute(c, start, first)
	case opSelectDB:
		if db := c.length(); db > MaxDB {
			c.fail(fmt.Errorf("database number %d is above the limit of %d", db, MaxDB))
		} else if c.err == nil {
			r.db = int(db)
		}
	case opResizeDB:
		c.skipLengths(2)
	case opSlotInfo:
		c.skipLengths(3)
		r.traits.SlotInfo = true
	case opAux:
		name := append([]byte{}, c.name(&r.room)...)
		switch string(name) {
		case changeTimeAux[2:]:
			c.skipString()
		case memberAux[2:]:
			r.frameMemberTTL(c, b)
		default:
			r.frameOther(c, b, Entry{Kind: KindAux, Offset: start, Key: name}, EncodingString)
		}
	case opFunction:
		r.frameOther(c, b, Entry{Kind: KindFunction, Offset: start}, EncodingString)
	case opModuleAux:
		r.frameOther(c, b, Entry{Kind: KindModuleAux, Offset: start}, EncodingModule)
	case opFunctionDraft:
		r.frameDraftFunction(c, b, start)
	case opEOF:
		r.ended = true
	case byte(encodingModuleDraft):
		c.stop(&FormatError{Offset: start, Err: errModuleDraft})
	default:
		if !r.frameDialect(c, b, start, first) {
			r.failUnknown(c, start, first)
		}
	}
}

func (r *Reader) frameKey(c *cursor, b *Batch, start int64, encoding Encoding) {
	b.Entries = append(roomFor(b.Entries, 1), r.next)
	last := len(b.Entries) - 1
	e := &b.Entries[last]
	e.DB = r.db
	if e.Offset == 0 {
		e.Offset = start
	}
	inPlace := c.src == nil && c.pos < len(c.buf) && c.buf[c.pos] < stringInt8
	e.Key = c.name(&r.room)
	if !inPlace {
		e.Key = b.keep(e.Key)
	}
	if c.err != nil {
		b.Entries = b.Entries[:last]
		return
	}
	r.frameValue(c, b, &e.Value, encoding)
	if c.err != nil {
		var damage *FormatError
		if errors.As(c.err, &damage) {
			damage.Key = bytes.Clone(e.Key)
		}
		b.Entries = b.Entries[:last]
		return
	}
	if r.next.Offset != 0 {
		r.next = Entry{}
	}
	if encoding != EncodingString && isEmptyCollection(&e.Value) {
		r.traits.EmptyKeys++
		b.Entries = b.Entries[:last]
	}
}

func (r *Reader) frameOther(c *cursor, b *Batch, e Entry, encoding Encoding) {
	r.frameValue(c, b, &e.Value, encoding)
	if c.err == nil {
		e.DB = r.db
		b.Entries = append(b.Entries, e)
	}
}

func (r *Reader) frameValue(c *cursor, b *Batch, v *Value, encoding Encoding) {
	v.encoding, v.offset = encoding, c.offset()
	if c.src != nil {
		r.frameLargeValue(c, b, v)
	} else {
		start := c.pos
		c.skipValue(encoding)
		v.data = c.buf[start:c.pos:c.pos]
	}
	// A writer that compressed one string has tried them all.
	v.compressed = c.sawLZF
}

func (r *Reader) frameLargeValue(c *cursor, b *Batch, v *Value) {
	if r.in.at != nil {
		c.skipValue(v.encoding)
		v.tail = &blob{at: r.in.at, start: r.in.origin + v.offset, size: c.offset() - v.offset}
		return
	}
	if r.dropsLarge {
		r.dropValue(c, v)
		return
	}
	tail, err := newTemporaryBlob()
	if err != nil {
		c.stop(err)
		return
	}
	b.blobs, v.tail = append(b.blobs, tail), tail
	c.flushTee()
	c.tee = func(p []byte) error { return errors.Join(r.sum(p), tail.append(p)) }
	c.skipValue(v.encoding)
}

// frameKeyAttribute reads an opcode that describes the key after it.
func (r *Reader) frameKeyAttribute(c *cursor, start int64, opcode byte) {
	// A retry overwrites what a cut record set here.
	next := &r.next
	switch opcode {
	case opExpiryMillis:
		next.ExpiresAt = c.int64()
		next.HasExpiry = next.ExpiresAt != noExpiry
	case opExpirySeconds:
		next.ExpiresAt, next.HasExpiry = int64(c.int32())*1000, true
	case opIdle:
		next.Idle, next.HasIdle = c.length(), true
	case opFreq:
		next.Freq, next.HasFreq = c.byte(), true
	case opEnterpriseLRU:
		c.length()
		r.traits.EnterpriseLRU = true
	case opKeyMeta:
		if r.header.Version.Fork == Valkey {
			r.skipSlotImport(c)
			return
		}
		next.Meta = c.keyMeta()
	}
	if next.Offset == 0 {
		next.Offset = start
	}
}

// noExpiry is the stored expiry time that servers read as none.
const noExpiry = -1

func (r *Reader) skipSlotImport(c *cursor) {
	c.skipString()
	for range c.times {
		c.skipLengths(2)
	}
	r.traits.SlotImport = true
}

// frameDraftFunction turns a library of a 7.0 release candidate into the final
// form, in which the first line of the source names the engine and the library.
func (r *Reader) frameDraftFunction(c *cursor, b *Batch, start int64) {
	name, engine := c.ownedText(), c.ownedText()
	if hasDescription := c.length() != 0; hasDescription {
		c.skipString()
	}
	if code := c.ownedText(); c.err == nil {
		source := fmt.Appendf(nil, "#!%s name=%s\n%s", bytes.ToLower(engine), name, code)
		b.Entries = append(b.Entries, Entry{Kind: KindFunction, DB: r.db, Offset: start, Value: StringValue(source)})
		r.traits.DraftFunctions = true
	}
}

package rdb

import (
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

// A prober reads single records at any offset, to find the way through a damaged RDB. It verifies no checksum.
type prober struct {
	entry  *Entry
	record *private.Record

	reader     Reader
	batch      Batch
	cursor     cursor
	limit      int64
	file       *io.SectionReader // while a value reaches past the window
	room       []byte
	stringHook func()
}

func (access) NewProbe(v Version, e *Entry, r *private.Record) private.Probe {
	p := &prober{entry: e, record: r}
	p.reader.header.Version, p.stringHook = v, p.skipString
	return p.probe
}

var errNoRecord = &FormatError{Err: errors.New("no record starts here")}

func (p *prober) probe(file io.ReaderAt, window []byte, offset, limit int64) error {
	rec, c := p.record, &p.cursor
	*p.entry, *rec, p.limit = Entry{}, private.Record{End: offset}, limit
	*c = cursor{buf: window[:min(int64(len(window)), limit-offset)], base: offset}
	encoding, hasValue := p.head()
	p.entry.Offset = offset
	if c.err == nil && hasValue {
		rec.ValueOffset = c.offset()
		p.value(file, encoding)
	}
	rec.End, rec.Compressed = c.offset(), c.sawLZF
	if c.err == nil && hasValue && isEmptyCollection(&p.entry.Value) {
		rec.Role = private.RoleNone
	}
	return c.err
}

// head reads a record up to its value.
func (p *prober) head() (encoding Encoding, hasValue bool) {
	const mostAttributes = 4
	rec, c, r := p.record, &p.cursor, &p.reader
	r.next = Entry{}
	first := c.byte()
	for n := 0; n < mostAttributes && p.describesKey(first); n++ {
		rec.Rare = rec.Rare || first == opExpirySeconds || first == opEnterpriseLRU
		r.frameKeyAttribute(c, c.base, first)
		first = c.byte()
	}
	encoding, isKey := encodingOf(first, p.reader.header.Version.Fork)
	if p.reader.header.Version == (Version{}) && encoding == EncodingHashTTLDraft {
		encoding = EncodingHashTTLValkey // only release candidates of Redis used this number
	}
	switch {
	case c.err != nil:
	case isKey:
		*p.entry = r.next
		p.entry.Key = c.name(&r.room)
		return encoding, true
	case c.pos > 1:
		c.stop(errNoRecord)
	case first == opAux:
		p.entry.Kind, p.entry.Key = KindAux, c.name(&r.room)
		return EncodingString, true
	case first == opFunction:
		p.entry.Kind = KindFunction
		return EncodingString, true
	case first == opModuleAux:
		p.entry.Kind = KindModuleAux
		return EncodingModule, true
	default:
		p.opcode(first)
	}
	return 0, false
}

func (p *prober) describesKey(opcode byte) bool {
	switch opcode {
	case opExpiryMillis, opExpirySeconds, opIdle, opFreq, opEnterpriseLRU:
		return true
	}
	return opcode == opKeyMeta && p.reader.header.Version.Fork == Redis
}

func (p *prober) opcode(opcode byte) {
	rec, c := p.record, &p.cursor
	switch opcode {
	case opSelectDB:
		db := c.length()
		if rec.Role, p.entry.DB = private.RoleSelect, int(db); db > MaxDB {
			c.stop(errNoRecord)
		}
	case opResizeDB:
		rec.Role, rec.Keys = private.RoleSize, c.length()
		c.length()
	case opSlotInfo:
		rec.Role = private.RoleNone
		c.skipLengths(3)
	case opKeyMeta:
		rec.Role = private.RoleNone
		p.reader.skipSlotImport(c)
	case opFunctionDraft:
		p.batch.Reset()
		if p.reader.frameDraftFunction(c, &p.batch, c.base); c.err == nil {
			*p.entry = p.batch.Entries[0]
		}
	case opEOF:
		rec.Role = private.RoleEnd
	default:
		c.stop(errNoRecord)
	}
}

// value frames a value in the window or, if it is longer, in the file.
func (p *prober) value(file io.ReaderAt, encoding Encoding) {
	const bufferSize = 32 << 10
	v, c := &p.entry.Value, &p.cursor
	start, windowEnd := c.pos, c.base+int64(len(c.buf))
	v.encoding, v.offset = encoding, c.offset()
	c.onString, p.file = p.stringHook, nil
	c.skipValue(encoding)
	if c.err == nil || c.offset() < windowEnd || windowEnd == p.limit {
		v.data, v.compressed = c.buf[start:c.pos:c.pos], c.sawLZF
		return
	}
	p.room, p.file = slices.Grow(p.room[:0], bufferSize), io.NewSectionReader(file, v.offset, p.limit-v.offset)
	*c = cursor{buf: p.room, base: v.offset, src: p.file, onString: p.stringHook}
	c.skipValue(encoding)
	v.tail, v.compressed = &blob{at: file, start: v.offset, size: c.offset() - v.offset}, c.sawLZF
}

// skipString passes a string at a cost that does not depend on its length,
// which is often nonsense here.
func (p *prober) skipString() {
	c := &p.cursor
	var size uint64
	switch first := c.byte(); {
	case first == stringLZF:
		size, c.sawLZF = c.length(), true
		c.length()
	case first >= stringInt8 && first <= stringInt32:
		size = 1 << (first - stringInt8)
	default:
		size = c.lengthFrom(first)
	}
	switch {
	case c.err != nil:
	case size > uint64(p.limit-c.offset()):
		c.fail(ErrTruncated)
	case p.file == nil || size <= uint64(len(c.buf)-c.pos):
		c.skip(size)
	default:
		c.base, c.buf, c.pos, c.mark = c.offset()+int64(size), c.buf[:0], 0, 0
		if _, err := p.file.Seek(c.base-p.record.ValueOffset, io.SeekStart); err != nil {
			c.stop(err)
		}
	}
}

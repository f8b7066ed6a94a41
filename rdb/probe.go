package rdb

import (
	"errors"
	"io"
	"slices"
)

// A Role says what a [Record] does.
type Role uint8

// The roles of a record.
const (
	RoleEntry  Role = iota // it holds an Entry
	RoleSelect             // the keys after it belong to database DB
	RoleSize               // that database has Keys keys
	RoleNone               // it holds no data: a slot hint or an empty collection
	RoleEnd                // the end mark, without the checksum
)

// A Record is one record of an RDB, with the opcodes that describe its key.
type Record struct {
	Entry
	Role Role
	Keys uint64
	// ValueOffset is where the value starts. It is 0 if a fault came before that.
	ValueOffset int64
	// End is where the next record starts, or how far reading got.
	End int64
	// Compressed is set if the record has a compressed string.
	Compressed bool
	// Rare is set if it has an expiry time in seconds or an opcode of Redis Enterprise.
	Rare bool
}

// A Prober reads single records at any offset, for finding the way through a
// damaged RDB. It verifies no checksum. Use a [Reader] for anything else.
type Prober struct {
	// Version is that of the RDB. The zero value admits the records of both forks.
	Version Version

	reader     Reader
	batch      Batch
	record     Record
	cursor     cursor
	limit      int64
	file       *io.SectionReader // while a value reaches past the window
	room       []byte
	stringHook func()
}

var errNoRecord = &FormatError{Err: errors.New("no record starts here")}

// Probe reads the record at offset in file, which must end by limit. Window
// holds the bytes from offset on, at least to the end of the key. The result is
// lent until the next call and borrows from window. With a [*FormatError], it
// holds as much as could be read.
func (p *Prober) Probe(file io.ReaderAt, window []byte, offset, limit int64) (*Record, error) {
	rec, c := &p.record, &p.cursor
	*rec, p.limit = Record{End: offset}, limit
	*c = cursor{buf: window[:min(int64(len(window)), limit-offset)], base: offset}
	encoding, hasValue := p.head()
	rec.Offset = offset
	if c.err == nil && hasValue {
		rec.ValueOffset = c.offset()
		p.value(file, encoding)
	}
	rec.End, rec.Compressed = c.offset(), c.sawLZF
	if c.err == nil && hasValue && isEmptyCollection(&rec.Value) {
		rec.Role = RoleNone
	}
	return rec, c.err
}

// head reads a record up to its value.
func (p *Prober) head() (encoding Encoding, hasValue bool) {
	const mostAttributes = 4
	rec, c, r := &p.record, &p.cursor, &p.reader
	r.header.Version, r.next = p.Version, Entry{}
	first := c.byte()
	for n := 0; n < mostAttributes && p.describesKey(first); n++ {
		rec.Rare = rec.Rare || first == opExpirySeconds || first == opEnterpriseLRU
		r.frameKeyAttribute(c, c.base, first)
		first = c.byte()
	}
	encoding, isKey := encodingOf(first, p.Version.Fork)
	if p.Version == (Version{}) && encoding == EncodingHashTTLDraft {
		encoding = EncodingHashTTLValkey // only release candidates of Redis used this number
	}
	switch {
	case c.err != nil:
	case isKey:
		rec.Entry = r.next
		rec.Key = c.name(&r.room)
		return encoding, true
	case c.pos > 1:
		c.stop(errNoRecord)
	case first == opAux:
		rec.Kind, rec.Key = KindAux, c.name(&r.room)
		return EncodingString, true
	case first == opFunction:
		rec.Kind = KindFunction
		return EncodingString, true
	case first == opModuleAux:
		rec.Kind = KindModuleAux
		return EncodingModule, true
	default:
		p.opcode(first)
	}
	return 0, false
}

func (p *Prober) describesKey(opcode byte) bool {
	switch opcode {
	case opExpiryMillis, opExpirySeconds, opIdle, opFreq, opEnterpriseLRU:
		return true
	}
	return opcode == opKeyMeta && p.Version.Fork == Redis
}

func (p *Prober) opcode(opcode byte) {
	rec, c := &p.record, &p.cursor
	switch opcode {
	case opSelectDB:
		db := c.length()
		if rec.Role, rec.DB = RoleSelect, int(db); db > MaxDB {
			c.stop(errNoRecord)
		}
	case opResizeDB:
		rec.Role, rec.Keys = RoleSize, c.length()
		c.length()
	case opSlotInfo:
		rec.Role = RoleNone
		c.skipLengths(3)
	case opKeyMeta:
		rec.Role = RoleNone
		p.reader.skipSlotImport(c)
	case opFunctionDraft:
		p.batch.Reset()
		if p.reader.frameDraftFunction(c, &p.batch, c.base); c.err == nil {
			rec.Entry = p.batch.Entries[0]
		}
	case opEOF:
		rec.Role = RoleEnd
	default:
		c.stop(errNoRecord)
	}
}

// value frames a value in the window or, if it is longer, in the file.
func (p *Prober) value(file io.ReaderAt, encoding Encoding) {
	const bufferSize = 32 << 10
	v, c := &p.record.Value, &p.cursor
	if p.stringHook == nil {
		p.stringHook = p.skipString
	}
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
func (p *Prober) skipString() {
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

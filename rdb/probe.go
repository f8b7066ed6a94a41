package rdb

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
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

	// Many a byte of text would pass for a slot number, so those count only if one comes before the first key.
	sawKey, hasSlots bool
}

func (access) NewProbe(v Version, e *Entry, r *private.Record) private.Probe {
	p := &prober{entry: e, record: r}
	p.reader.header.Version, p.reader.converter, p.stringHook = v, &converter{rereads: true}, p.skipString
	return p.probe
}

const opSlotNumber = 121 // of Redis Enterprise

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
	isKey := c.err == nil && rec.Role == private.RoleEntry && p.entry.Kind == KindKey
	p.sawKey = p.sawKey || isKey
	if isKey && p.reader.header.mayBeKeyDB() {
		p.memberTTLs(file, window[min(rec.End-offset, int64(len(window))):])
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
	if first == opAux && bytes.HasPrefix(c.buf[c.pos-1:], []byte(changeTimeAux)) && c.pos > 1 {
		c.skipString()
		c.skipString()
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
	case r.header.dialect() == release.AfterRedis14 && p.templateRecord(first):
	case first == opCron && r.header.mayBeKeyDB():
		p.scheduledScript()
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
		rec.Role, p.entry.DB = private.RoleSelect, int(db)
		if db > MaxDB {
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
		p.reader.frameDraftFunction(c, &p.batch, c.base)
		if c.err == nil {
			*p.entry = p.batch.Entries[0]
		}
	case opSlotNumber:
		rec.Role = private.RoleNone
		if c.length() >= checksum.Slots || !p.hasSlots && (p.sawKey || p.reader.header.Version == Version{}) {
			c.stop(errNoRecord)
		}
		p.hasSlots = p.hasSlots || c.err == nil
	case opEOF:
		rec.Role = private.RoleEnd
	default:
		c.stop(errNoRecord)
	}
}

// templateRecord reads a template, or a hash that uses one, if first starts that. It must end within the window.
func (p *prober) templateRecord(first byte) bool {
	c, cv := &p.cursor, p.reader.converter
	switch layout := release.AfterRedis14.Record(first).Layout; layout {
	case release.Template:
		p.record.Role = private.RoleNone
		cv.addTemplate(c)
	case release.PackedHashWithNames, release.PackedHashWithTemplate, release.HashWithNames, release.HashWithTemplate:
		p.convertedKey(layout, first)
	default:
		return false
	}
	return true
}

func (p *prober) convertedKey(layout release.Layout, first byte) {
	c := &p.cursor
	*p.entry = p.reader.next
	p.entry.Key = c.name(&p.reader.room)
	if c.err == nil {
		p.record.ValueOffset = c.offset()
		p.reader.converter.value(c, p.entry, layout, first)
	}
}

// scheduledScript reads a key of KEYDB.CRON. No header announces KeyDB, so its start must be a time that a clock may show.
func (p *prober) scheduledScript() {
	const year2001, year2500 = 978307200000, 16725225600000
	ahead := p.cursor
	ahead.skipString()
	ahead.skipString()
	if start := ahead.int64(); start < year2001 || start > year2500 {
		p.cursor.stop(errNoRecord)
		return
	}
	p.convertedKey(release.ScheduledScript, opCron)
}

// memberTTLs makes KeyDB's TTLs part of the key's record, as far as they can be read. After has the first bytes that follow it.
func (p *prober) memberTTLs(file io.ReaderAt, after []byte) {
	if n := min(len(after), len(memberAux)); string(after[:n]) != memberAux[:n] {
		return
	}
	meta := forkmeta.Meta{KeyDB: true, Expiry: map[string]int64{}}
	c := cursor{buf: make([]byte, 0, 512), base: p.record.End, src: io.NewSectionReader(file, p.record.End, p.limit-p.record.End)}
	for string(c.take(uint64(len(memberAux)))) == memberAux {
		if member, at := c.memberTTL(); c.err == nil {
			meta.Expiry[member], p.record.End = at, c.offset()
		}
	}
	p.entry.Meta = meta.Bytes()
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

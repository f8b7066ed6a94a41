package rdb

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// The records that only some servers write become ordinary entries as they are read,
// so that nothing else has to know them. Package release has the table.

// The versions that choose a dialect.
const (
	sinceTemplates = 15
	// forkedNumber is the version of Redis 6, which KeyDB and Dragonfly still write.
	forkedNumber = 9
)

func (h *Header) dialect() release.Dialect {
	switch v := h.Version; {
	case h.Fork == Dragonfly:
		return release.Dragonfly
	case v.Fork == Redis && v.Number >= sinceTemplates:
		return release.AfterRedis14
	case v.Fork == Valkey && v.Number > firstValkeyNumber:
		return release.AfterValkey80
	}
	return release.Common
}

// A converter turns values of other layouts into ordinary ones.
type converter struct {
	templates map[uint64][][]byte
	rereads   bool // a prober may pass a template more than once
	builder   Builder
	element   Element
	items     packed.Iter
	digits    packed.Digits

	fieldRoom, dataRoom []byte
}

// frameDialect reads a record that is not common to all forks. It reports false if first starts none that can be read.
func (r *Reader) frameDialect(c *cursor, b *Batch, start int64, first byte) bool {
	record := r.header.dialect().Record(first)
	if r.converter == nil {
		r.converter = new(converter)
	}
	switch layout := record.Layout; {
	case layout == release.Unreadable, layout == release.ScheduledScript && r.header.Version.Number != forkedNumber:
		return false
	case layout == release.SlotNumber:
		c.length()
		r.traits.EnterpriseLRU = true
		return true
	case layout == release.Template:
		r.converter.addTemplate(c)
		return true
	case !r.frameDragonflyOpcode(c, start, layout):
		r.frameConverted(c, b, start, layout, first)
	}
	if c.err == nil && r.header.dialect() != release.AfterRedis14 {
		r.traits.OnlyFor = record.Writer
	}
	return true
}

func (r *Reader) frameConverted(c *cursor, b *Batch, start int64, layout release.Layout, first byte) {
	e := r.next
	e.DB, e.Offset = r.db, cmp.Or(e.Offset, start)
	e.Key = c.name(&r.room)
	if c.err != nil {
		return
	}
	r.converter.value(c, &e, layout, first)
	if e.Value.tail != nil {
		defer e.Value.tail.release() // the batch holds it too
	}
	if c.err != nil {
		if damage, ok := errors.AsType[*FormatError](c.err); ok {
			damage.Key = bytes.Clone(e.Key)
		}
		return
	}
	r.next = (Entry{})
	if e.Value.Size() == 0 {
		r.traits.EmptyKeys++
		return
	}
	// A value may be far larger than its record, so the window does not bound the batch.
	b.Add(&e)
	r.paused = b.Full()
}

// value reads the value of e, which is lent until the next call. It has no size if the collection is empty.
func (cv *converter) value(c *cursor, e *Entry, layout release.Layout, first byte) {
	offset := c.offset()
	switch layout {
	case release.PackedHashWithNames, release.PackedHashWithTemplate, release.HashWithNames, release.HashWithTemplate:
		e.Value = cv.templateHash(c, layout)
	case release.HashWithTTLs:
		e.Value = cv.dragonflyHash(c)
	case release.SetWithTTLs:
		cv.dragonflySet(c, e)
	case release.JSON:
		const name, textVersion = "ReJSON-RL", 3
		e.Value = moduleOfStrings(name, textVersion, c.text(&cv.dataRoom))
	case release.ScheduledScript:
		stored := c.capture(func() { c.skipOpaque(layout) })
		e.Value = moduleOfStrings(opaqueNames[layout], int(first), append([][]byte{stored}, digestedOfScript(stored)...)...)
	default:
		e.Value = opaqueValue(c, opaqueNames[layout], int(first), func() { c.skipOpaque(layout) })
	}
	e.Value.offset = offset
}

// built returns what the builder holds, unless reading it has failed.
func (cv *converter) built(c *cursor) Value {
	if c.err != nil || cv.builder.count == 0 && cv.builder.err == nil {
		return Value{}
	}
	v, err := cv.builder.Value()
	if err != nil {
		c.stop(err)
	}
	return v
}

// opaqueNames has the types that only one fork has. Each stands as a module value whose first item is the
// stored bytes, with the record type for its version, and that no target can take.
var opaqueNames = map[release.Layout]string{
	release.Bloom: "DflyBloom", release.ChunkedBloom: "DflyBloom", release.CountMin: "Dfly-CMSk",
	release.TopK: "Dfly-TopK", release.Cuckoo: "DflyCucko", release.ScheduledScript: forkmeta.ScheduledScript,
}

// moduleOfStrings returns a module value whose items are strings.
func moduleOfStrings(name string, version int, texts ...[]byte) Value {
	items := make([]ModuleItem, len(texts))
	for i, text := range texts {
		items[i] = ModuleItem{IsText: true, Text: text}
	}
	v, _ := NewModuleValue(name, version, items) // our own names are valid
	return v
}

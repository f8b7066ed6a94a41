package rdb

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// KeyDB writes Redis 6's format, with auxiliary fields that belong to a key: the time of its last
// change before it, and after it a pair of fields for each member that has a TTL.
const (
	changeTimeAux = "\xfa\x0bmvcc-tstamp"
	memberAux     = "\xfa\x13keydb-subexpire-key"
	memberTimeAux = "\xfa\x14keydb-subexpire-when"

	opCron = 64
)

func (h *Header) mayBeKeyDB() bool {
	return h.Version == Version{Redis, forkedNumber} && h.Fork == Redis
}

// memberTTL reads the rest of a pair of fields, after memberAux.
func (c *cursor) memberTTL() (member string, at int64) {
	member = string(c.ownedText())
	named := string(c.take(uint64(len(memberTimeAux)))) == memberTimeAux
	at, ok := int64(0), false
	if named {
		at, ok = packed.ParseInt(c.ownedText())
	}
	if !ok {
		c.fail(errors.New("the TTL of a KeyDB member has no time"))
	}
	return member, at
}

// frameMemberTTL gives a TTL to the last key of the batch, as KeyDB does.
func (r *Reader) frameMemberTTL(c *cursor, b *Batch) {
	member, at := c.memberTTL()
	last := len(b.Entries) - 1
	if c.err != nil || last < 0 || b.Entries[last].Kind != KindKey {
		return
	}
	if r.memberTTLs == nil {
		r.memberTTLs = map[int]map[string]int64{}
	}
	if r.memberTTLs[last] == nil {
		r.memberTTLs[last] = map[string]int64{}
	}
	r.memberTTLs[last][member] = at
}

// endKeyDBBatch reads the TTLs of the last key that lie past the window, and hands all to their keys.
func (r *Reader) endKeyDBBatch(b *Batch) {
	for r.err == nil && !r.ended && r.in.startsWith(memberAux) {
		// The batch has the window, and a pair has no length: try more bytes until it fits.
		for size, done := 128, false; !done; size *= 2 {
			r.room = r.in.peek(r.room, size)
			c := cursor{buf: r.room, pos: len(memberAux), base: r.in.offset}
			r.frameMemberTTL(&c, b)
			if done = !errors.Is(c.err, ErrTruncated) || len(r.room) < size; !done {
				c.pos = 0
			} else if c.err != nil {
				r.err = cmp.Or(r.in.failure(), c.err)
			}
			r.consume(r.room, c.pos)
		}
	}
	for i, expiry := range r.memberTTLs {
		b.Entries[i].Meta = forkmeta.Meta{KeyDB: true, Expiry: expiry}.Bytes()
	}
	clear(r.memberTTLs)
}

func (c *cursor) skipScheduledScript() {
	c.skipString()
	c.skip(2 * 8)
	for range 2 { // keys, then arguments
		for range c.times {
			c.skipString()
		}
	}
}

// digestedOfScript returns the interval and the source of a scheduled script, which KeyDB's digest covers.
func digestedOfScript(stored []byte) [][]byte {
	c := cursor{buf: stored}
	source := c.ownedText()
	c.skip(8)
	return [][]byte{c.fixed(8), source}
}

// lacksOfFork is lacks for data of KeyDB or Dragonfly. Only KeyDB's can be written, and only in its own format.
func (enc *encoder) lacksOfFork(e *Entry) string {
	forKeyDB := enc.writer != nil && enc.version == Version{Redis, forkedNumber} // a payload has no writer
	switch name := e.Value.opaqueName(); {
	case name != "" && (name != forkmeta.ScheduledScript || !forKeyDB):
		return "a value of type " + name
	case len(e.Meta) > 0 && (!forKeyDB || !forkmeta.Parse(e.Meta).KeyDB):
		return "the member TTLs or key flags of KeyDB and Dragonfly"
	}
	return ""
}

// keyDBKey writes a key that only KeyDB loads in full.
func (enc *encoder) keyDBKey(e *Entry, isScript bool) error {
	var err error
	if isScript {
		enc.buf = append(enc.buf, opCron)
		enc.text(e.Key)
		first := true
		err = e.Value.ModuleItems(func(item ModuleItem) error {
			if first {
				enc.buf, first = append(enc.buf, item.Text...), false
			}
			return nil
		})
	} else {
		enc.buf = append(enc.buf, e.Value.encoding.recordByte())
		enc.text(e.Key)
		err = enc.value(&e.Value)
	}
	meta := forkmeta.Parse(e.Meta)
	for _, member := range meta.Members() {
		enc.buf = appendText(append(enc.buf, memberAux...), []byte(member))
		enc.buf = appendText(append(enc.buf, memberTimeAux...), strconv.AppendInt(nil, meta.Expiry[member], 10))
	}
	return err
}

// opaqueName returns the name of a value that only one fork has, or "".
func (v *Value) opaqueName() string {
	if v.encoding != EncodingModule {
		return ""
	}
	return v.nameIfOpaque()
}

func (v *Value) nameIfOpaque() string {
	if name, _, err := v.Module(); err == nil && forkmeta.IsOwnType(name) {
		return name
	}
	return ""
}

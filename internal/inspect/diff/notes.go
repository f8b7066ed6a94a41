package diff

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/codec/funclib"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// appendIdentity appends that under which an entry is matched with one of the other source.
func appendIdentity(dst []byte, e *rdb.Entry) ([]byte, error) {
	switch e.Kind {
	case rdb.KindKey:
		return pipeline.AppendIdentity(dst, e.Kind, e.DB, e.Key), nil
	case rdb.KindFunction:
		code, err := e.Value.AppendString(nil)
		return pipeline.AppendIdentity(dst, e.Kind, 0, funclib.Name(code)), err
	default:
		name, err := moduleAuxName(&e.Value)
		return pipeline.AppendIdentity(dst, e.Kind, 0, name), err
	}
}

// moduleAuxName adds to the module's name its first item, which says whether the record comes before the keys or after.
func moduleAuxName(v *rdb.Value) ([]byte, error) {
	module, _, err := v.Module()
	if err != nil {
		return nil, err
	}
	name := []byte(module)
	err = v.ModuleItems(func(item rdb.ModuleItem) error {
		if len(name) == len(module) {
			name = strconv.AppendUint(append(name, ' '), item.Bits, 10)
		}
		return nil
	})
	return name, err
}

// An outline is what a change tells of an entry without its value.
type outline struct {
	expiresAt          int64
	side               uint8
	typ                rdb.Type
	hasExpiry, expired bool
}

func (c *comparison) outlineOf(e *rdb.Entry, side int) outline {
	o := outline{side: uint8(side), typ: e.Value.Type()}
	if e.HasExpiry {
		o.hasExpiry, o.expiresAt, o.expired = true, e.ExpiresAt, e.Expired(c.sources[side].Now)
	}
	return o
}

// The first byte of an outline has the side, these flags, and the type.
const (
	hasExpiryBit, expiredBit = 2, 4
	typeShift                = 3
)

func (o *outline) append(dst []byte) []byte {
	head := o.side | byte(o.typ)<<typeShift
	if !o.hasExpiry {
		return append(dst, head)
	}
	if o.expired {
		head |= expiredBit
	}
	return binary.LittleEndian.AppendUint64(append(dst, head|hasExpiryBit), uint64(o.expiresAt))
}

func (o *outline) parse(b []byte) (rest []byte) {
	*o = outline{side: b[0] & 1, typ: rdb.Type(b[0] >> typeShift), hasExpiry: b[0]&hasExpiryBit != 0, expired: b[0]&expiredBit != 0}
	if !o.hasExpiry {
		return b[1:]
	}
	o.expiresAt = int64(binary.LittleEndian.Uint64(b[1:]))
	return b[9:]
}

// A note stands for an entry after the first pass.
type note struct {
	outline
	// content is a hash of all parts but the key's expiry time.
	content  uint64
	position int64
}

func (n *note) append(dst []byte) []byte {
	return binary.AppendUvarint(binary.LittleEndian.AppendUint64(n.outline.append(dst), n.content), uint64(n.position))
}

func (n *note) parse(b []byte) {
	b = n.outline.parse(b)
	position, _ := binary.Uvarint(b[8:])
	n.content, n.position = binary.LittleEndian.Uint64(b), int64(position)
}

// mostRepeats of one key end the first pass. Fewer are found as the notes are matched.
const mostRepeats = 1000

func (c *comparison) takeNotes(ctx context.Context, side int) error {
	return c.sources[side].Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		t := &noteTaker{comparison: c, side: side, turn: turn, parts: splitter{forHash: true}}
		t.parts.yield = func(part Part, name, content []byte) {
			t.note.content += hashPart(part, name, content)
		}
		return t
	}))
}

type noteTaker struct {
	*comparison
	side              int
	turn              *pipeline.Turn
	parts             splitter
	flood             duphash.Flood
	note              note
	identity, payload []byte
	batch             spill.Batch
}

func (t *noteTaker) Put(e *rdb.Entry) (err error) {
	if isBookkeeping(e) {
		return nil
	}
	if t.identity, err = appendIdentity(t.identity[:0], e); err != nil {
		return err
	}
	if e.Kind == rdb.KindKey && t.flood.Times(hashContent(t.identity), e.DB, e.Key) > mostRepeats {
		return &RepeatError{Source: t.sources[t.side].Name, DB: e.DB, Name: string(e.Key)}
	}
	t.note = note{outline: t.outlineOf(e, t.side), position: t.turn.Position()}
	e.HasExpiry = false
	err = t.parts.split(e)
	t.payload = t.note.append(t.payload[:0])
	t.batch.Add(t.identity, t.payload)
	return err
}

func (t *noteTaker) Commit() error {
	t.notes.Take(&t.batch)
	t.ends[t.side] = max(t.ends[t.side], t.note.position+1)
	return nil
}

package keyspace

import (
	"bytes"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// encoded is a value as an RDB or a DUMP payload holds it. It is decoded only when a command needs
// its contents, so renaming a huge key costs nothing and module values pass through.
type encoded struct{ packed []byte }

var values = private.Take[private.Values[rdb.Value]]()

func (e *encoded) value() *rdb.Value { return new(values.Unpack(e.packed)) }
func (e *encoded) kind() rdb.Type    { return e.value().Type() }

func (e *encoded) clone() object {
	if len(e.packed) > flatBytes {
		return &encoded{e.packed} // Nothing changes it, and it lies in no scratch buffer.
	}
	return &encoded{bytes.Clone(e.packed)}
}

func (e *encoded) encode(*rdb.Builder, rdb.Target) (rdb.Value, error) { return *e.value(), nil }

func (e *encoded) decode() (object, error) {
	v := e.value()
	switch v.Type() {
	case rdb.TypeString:
		data, err := v.AppendString(nil)
		return &str{data}, err
	case rdb.TypeList:
		l := &list{}
		return l, e.fill(&l.packed, func(el *rdb.Element) { l.push(el.Data, right) })
	case rdb.TypeSet:
		s := &set{}
		return s, e.fill(&s.packed, func(el *rdb.Element) { s.insert(el.Data) })
	case rdb.TypeSortedSet:
		z := &zset{}
		return z, e.fill(&z.scores.packed, func(el *rdb.Element) { z.set(el.Data, el.Score) })
	case rdb.TypeHash:
		h := &hash{}
		return h, e.fill(&h.fields.packed, func(el *rdb.Element) {
			expiresAt := int64(noExpiry)
			if el.HasExpiry {
				expiresAt = max(el.ExpiresAt, 0)
			}
			h.set(el.Field, el.Data, expiresAt)
		})
	case rdb.TypeStream:
		return decodeStream(v)
	case rdb.TypeArray:
		return decodeArray(v)
	default:
		return nil, errModule
	}
}

var packingRooms = sync.Pool{New: func() any { return new([packedBytes]byte) }}

// fill gives each element to add, which builds a collection in p. It lends p room, to spare it growing.
func (e *encoded) fill(p *packing, add func(*rdb.Element)) error {
	room := packingRooms.Get().(*[packedBytes]byte)
	defer packingRooms.Put(room)
	*p = room[:0]
	err := e.value().Elements(func(el *rdb.Element) error {
		add(el)
		return nil
	})
	*p = append(newPacking(len(*p)), *p...)
	return err
}

func (*str) kind() rdb.Type  { return rdb.TypeString }
func (*list) kind() rdb.Type { return rdb.TypeList }
func (*set) kind() rdb.Type  { return rdb.TypeSet }
func (*zset) kind() rdb.Type { return rdb.TypeSortedSet }
func (*hash) kind() rdb.Type { return rdb.TypeHash }

func (s *str) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeString, target)
	b.Add(&rdb.Element{Data: s.data})
	return b.Value()
}

func (l *list) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeList, target)
	for element := range l.all() {
		b.Add(&rdb.Element{Data: element})
	}
	return b.Value()
}

func (s *set) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeSet, target)
	for member := range s.all() {
		b.Add(&rdb.Element{Data: member})
	}
	return b.Value()
}

func (z *zset) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeSortedSet, target)
	for member, score := range z.all() {
		b.Add(&rdb.Element{Data: member, Score: score})
	}
	return b.Value()
}

func (h *hash) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeHash, target)
	for name, f := range h.all() {
		b.Add(&rdb.Element{Field: name, Data: f.value, ExpiresAt: f.expiresAt, HasExpiry: f.expiresAt != noExpiry})
	}
	return b.Value()
}

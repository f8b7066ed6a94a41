package keyspace

import (
	"github.com/rdbtool/rdbtool/rdb"
)

// encoded is a value as a snapshot or a DUMP payload holds it. It is decoded only when a command needs
// its contents, so renaming a huge key costs nothing and module values pass through.
type encoded struct{ value rdb.Value }

func (e *encoded) clone() object  { return e }
func (e *encoded) kind() rdb.Type { return e.value.Type() }

func (e *encoded) encode(*rdb.Builder, rdb.Target) (rdb.Value, error) { return e.value, nil }

func (e *encoded) decode() (object, error) {
	v := &e.value
	each := func(value object, add func(*rdb.Element)) (object, error) {
		return value, v.Elements(func(el *rdb.Element) error {
			add(el)
			return nil
		})
	}
	switch v.Type() {
	case rdb.TypeString:
		data, err := v.AppendString(nil)
		return &str{data}, err
	case rdb.TypeList:
		l := &list{}
		return each(l, func(el *rdb.Element) { l.push(el.Data, right) })
	case rdb.TypeSet:
		s := &set{}
		return each(s, func(el *rdb.Element) { s.insert(el.Data) })
	case rdb.TypeSortedSet:
		z := &zset{}
		return each(z, func(el *rdb.Element) { z.set(el.Data, el.Score) })
	case rdb.TypeHash:
		h := &hash{}
		return each(h, func(el *rdb.Element) {
			if f := h.set(el.Field, el.Data); el.HasExpiry {
				f.deadline = max(el.ExpiresAt, 0)
			}
		})
	case rdb.TypeStream:
		return decodeStream(v)
	case rdb.TypeArray:
		return decodeArray(v)
	default:
		return nil, errModule
	}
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
	for i := range l.len() {
		b.Add(&rdb.Element{Data: l.at(i)})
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
	for member, score := range z.scores.all() {
		b.Add(&rdb.Element{Data: member, Score: *score})
	}
	return b.Value()
}

func (h *hash) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeHash, target)
	for name, f := range h.fields.all() {
		b.Add(&rdb.Element{Field: name, Data: h.values.get(f.value), ExpiresAt: f.deadline, HasExpiry: f.deadline != noDeadline})
	}
	return b.Value()
}

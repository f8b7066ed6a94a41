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
		return l, e.fill(&l.packed.packing, func(el *rdb.Element, _ *fillRoom) { l.push(el.Data, right) })
	case rdb.TypeSet:
		s := &set{}
		return s, e.fill(&s.packed, func(el *rdb.Element, room *fillRoom) {
			if s.len() == 0 && v.Encoding() == rdb.EncodingSetListpack {
				s.leaveIntset() // A server keeps the order of such a set, even that of integers.
			}
			s.put(new(room.seek(&s.members, el.Data)), el.Data, 0, mostMembers)
		})
	case rdb.TypeSortedSet:
		z := &zset{}
		return z, e.fill(&z.scores.packed, func(el *rdb.Element, room *fillRoom) {
			z.setAt(new(room.seek(&z.scores, el.Data)), el.Data, el.Score)
		})
	case rdb.TypeHash:
		h := &hash{}
		return h, e.fill(&h.fields.packed, func(el *rdb.Element, room *fillRoom) {
			expiresAt := int64(noExpiry)
			if el.HasExpiry {
				expiresAt = max(el.ExpiresAt, 0)
			}
			var integer [8]byte
			h.setAt(new(room.seek(&h.fields, el.Field)), el.Field, itemOf(el.Data, &integer), expiresAt)
		})
	case rdb.TypeStream:
		return decodeStream(v)
	case rdb.TypeArray:
		return decodeArray(v)
	default:
		return nil, errModule
	}
}

// fillRoom is memory in which to build a packed collection.
type fillRoom struct {
	data [8 * packedBytes]byte
	// seen has a bit for the hash of each name so far.
	seen [128]uint64
}

var fillRooms = sync.Pool{New: func() any { return new(fillRoom) }}

// seek spares most names the scan of all those before them.
func (room *fillRoom) seek(m *members, name []byte) spot {
	if m.indexed != nil {
		return m.seek(name)
	}
	hash := hashName(name)
	word, bit := &room.seen[hash/64%uint32(len(room.seen))], uint64(1)<<(hash%64)
	isNew := *word&bit == 0
	*word |= bit
	if isNew && m.packed.intWidth() == 0 {
		return m.end()
	}
	return m.seek(name)
}

// fill gives each element to add, which builds a collection in p. It lends p room, to spare it growing.
func (e *encoded) fill(p *packing, add func(*rdb.Element, *fillRoom)) error {
	room := fillRooms.Get().(*fillRoom)
	defer fillRooms.Put(room)
	clear(room.seen[:])
	*p = room.data[:0]
	err := e.value().Elements(func(el *rdb.Element) error {
		add(el, room)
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
	for element := range l.between(0, l.len(), &numerals{reused: true}) {
		b.Add(&rdb.Element{Data: element})
	}
	return b.Value()
}

func (s *set) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeSet, target)
	for member := range s.each(&numerals{reused: true}) {
		b.Add(&rdb.Element{Data: member})
	}
	return b.Value()
}

func (z *zset) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeSortedSet, target)
	for member, payload := range z.scores.each(&numerals{reused: true}) {
		b.Add(&rdb.Element{Data: member, Score: readScore(payload)})
	}
	return b.Value()
}

func (h *hash) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeHash, target)
	digits := numerals{reused: true}
	for name, payload := range h.fields.each(&numerals{reused: true}) {
		f := readField(payload, &digits)
		b.Add(&rdb.Element{Field: name, Data: f.value, ExpiresAt: f.expiresAt, HasExpiry: f.expiresAt != noExpiry})
	}
	return b.Value()
}

// sample returns a small value that a target holds exactly if it holds the given one.
func sample(value object) object {
	switch v := value.(type) {
	case *stream:
		bare := *v
		bare.entries = entryLog{}
		return &bare
	case *hash:
		one := &hash{}
		one.set(nil, nil, v.latestExpiry())
		return one
	}
	return value
}

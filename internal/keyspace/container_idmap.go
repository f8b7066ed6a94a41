package keyspace

import (
	"iter"

	"github.com/rdbtool/rdbtool/rdb"
)

// idMap is a map ordered by stream ID. The zero value is empty.
type idMap[V any] struct{ items sorted[idItem[V]] }

// The value comes first, since an empty field at the end would be padded.
type idItem[V any] struct {
	value V
	id    rdb.StreamID
}

func before(a, b rdb.StreamID) bool { return a.Ms < b.Ms || a.Ms == b.Ms && a.Seq < b.Seq }

func (m *idMap[V]) len() int { return m.items.len() }

func (m *idMap[V]) seek(id rdb.StreamID) (p place, found bool) {
	p = m.items.search(func(item *idItem[V]) bool { return !before(item.id, id) })
	return p, p != m.items.end() && m.items.value(p).id == id
}

func (m *idMap[V]) get(id rdb.StreamID) (value V, found bool) {
	p, found := m.seek(id)
	if found {
		value = m.items.value(p).value
	}
	return value, found
}

func (m *idMap[V]) has(id rdb.StreamID) bool {
	_, found := m.seek(id)
	return found
}

// set returns the value that the ID had. It is quickest for an ID above all others.
func (m *idMap[V]) set(id rdb.StreamID, value V) (old V) {
	if p, found := m.seek(id); found {
		item := m.items.value(p)
		old, item.value = item.value, value
	} else {
		m.items.insert(p, idItem[V]{value, id})
	}
	return old
}

func (m *idMap[V]) remove(id rdb.StreamID) (value V, found bool) {
	p, found := m.seek(id)
	if found {
		value = m.items.value(p).value
		m.items.remove(p)
	}
	return value, found
}

// all yields the items in order. The map must not change meanwhile.
func (m *idMap[V]) all() iter.Seq2[rdb.StreamID, V] {
	return func(yield func(rdb.StreamID, V) bool) {
		m.items.from(place{})(func(item *idItem[V]) bool { return yield(item.id, item.value) })
	}
}

// from yields the IDs from start upwards.
func (m *idMap[V]) from(start rdb.StreamID) iter.Seq[rdb.StreamID] {
	return func(yield func(rdb.StreamID) bool) {
		p, _ := m.seek(start)
		m.items.from(p)(func(item *idItem[V]) bool { return yield(item.id) })
	}
}

// idsFrom returns up to limit IDs from start upwards.
func (m *idMap[V]) idsFrom(start rdb.StreamID, limit int64) []rdb.StreamID {
	return firstIDs(m.from(start), limit)
}

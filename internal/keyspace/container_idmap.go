package keyspace

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/rdbtool/rdbtool/rdb"
)

// idMap is a map ordered by stream ID. The zero value is empty.
type idMap[V any] struct{ tree *btree.BTreeG[idItem[V]] }

type idItem[V any] struct {
	id    rdb.StreamID
	value V
}

func before(a, b rdb.StreamID) bool { return a.Ms < b.Ms || a.Ms == b.Ms && a.Seq < b.Seq }

func (m *idMap[V]) len() int {
	if m.tree == nil {
		return 0
	}
	return m.tree.Len()
}

func (m *idMap[V]) get(id rdb.StreamID) (value V, found bool) {
	if m.tree == nil {
		return value, false
	}
	item, found := m.tree.Get(idItem[V]{id: id})
	return item.value, found
}

func (m *idMap[V]) has(id rdb.StreamID) bool {
	_, found := m.get(id)
	return found
}

// set is quickest for an ID above all others.
func (m *idMap[V]) set(id rdb.StreamID, value V) {
	if m.tree == nil {
		less := func(a, b idItem[V]) bool { return before(a.id, b.id) }
		m.tree = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
	}
	m.tree.Load(idItem[V]{id, value})
}

func (m *idMap[V]) remove(id rdb.StreamID) (value V, found bool) {
	if m.tree == nil {
		return value, false
	}
	item, found := m.tree.Delete(idItem[V]{id: id})
	return item.value, found
}

// ends returns the lowest and highest IDs, which are 0-0 in an empty map.
func (m *idMap[V]) ends() (lowest, highest rdb.StreamID) {
	if m.tree == nil {
		return lowest, highest
	}
	first, _ := m.tree.Min()
	last, _ := m.tree.Max()
	return first.id, last.id
}

// from yields the items from start upwards. The map must not change meanwhile.
func (m *idMap[V]) from(start rdb.StreamID) iter.Seq2[rdb.StreamID, V] {
	return func(yield func(rdb.StreamID, V) bool) {
		if m.tree != nil {
			m.tree.Ascend(idItem[V]{id: start}, func(item idItem[V]) bool { return yield(item.id, item.value) })
		}
	}
}

// downFrom is from in the other direction.
func (m *idMap[V]) downFrom(start rdb.StreamID) iter.Seq2[rdb.StreamID, V] {
	return func(yield func(rdb.StreamID, V) bool) {
		if m.tree != nil {
			m.tree.Descend(idItem[V]{id: start}, func(item idItem[V]) bool { return yield(item.id, item.value) })
		}
	}
}

func (m *idMap[V]) all() iter.Seq2[rdb.StreamID, V] { return m.from(rdb.StreamID{}) }

// idsFrom returns up to limit IDs from start upwards.
func (m *idMap[V]) idsFrom(start rdb.StreamID, limit int64) (ids []rdb.StreamID) {
	for id := range m.from(start) {
		if int64(len(ids)) >= limit {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// copy takes constant time: the two maps share nodes until either changes them.
func (m *idMap[V]) copy() idMap[V] {
	if m.tree == nil {
		return idMap[V]{}
	}
	return idMap[V]{m.tree.Copy()}
}

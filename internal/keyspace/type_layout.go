package keyspace

import "github.com/rdbtool/rdbtool/internal/base/prefetch"

// This is what the store needs to know of how values lie in memory.

// flatten returns the form of a value and where it keeps its bytes, or formOpen and nil if it is not flat.
func flatten(value object) (f form, data *[]byte) {
	switch v := value.(type) {
	case *str:
		f, data = formString, &v.data
	case *list:
		if v.long == nil {
			f, data = formList, (*[]byte)(&v.packed.packing)
		}
	case *set:
		f, data = formSet, v.bytes()
	case *hash:
		f, data = formHash, v.fields.bytes()
	case *zset:
		f, data = formZset, v.scores.bytes()
		if v.large {
			f = formLargeZset
		}
	case *encoded:
		f, data = formEncoded, &v.packed
	}
	if data == nil || len(*data) > flatBytes {
		return formOpen, nil
	}
	return f, data
}

// bytes returns nil for members that are not packed.
func (m *members) bytes() *[]byte {
	if m.indexed != nil {
		return nil
	}
	return (*[]byte)(&m.packed)
}

func (d *dict[V]) size() int64 { return int64(len(d.items)*elementOverhead + d.names.size) }

// size is what the items would take unpacked, which one cheap command can bring about.
func (p packing) size() int64 { return int64(p.len()*elementOverhead + len(p)) }

func (m *members) size() int64 {
	if m.indexed != nil {
		return m.indexed.size()
	}
	return m.packed.size()
}

// sizeOf returns a generous measure of the memory of a value, and of the work of going through it.
func sizeOf(value object) (size int64) {
	switch v := value.(type) {
	case *encoded:
		return v.value().Size()
	case *moduleValue:
		return v.content.Size()
	case *str:
		return int64(len(v.data))
	case *list:
		if v.long != nil {
			return int64(8*v.len() + v.long.size)
		}
		return v.packed.size()
	case *set, *zset, *hash:
		return membersOf(v).size()
	case *array:
		v.items.Scan(func(_ uint64, item []byte) bool {
			size += elementOverhead + int64(len(item))
			return true
		})
	case *stream:
		size = int64(elementOverhead*v.entries.len() + v.entries.size)
		for _, g := range v.groups.all() {
			size += keyOverhead + (*g).consumers.size() + int64((*g).pending.len())*2*elementOverhead
		}
	}
	return size
}

// warmValue asks for the contents of a packed value, and for the header of an index, which it returns.
func warmValue(value object) (inside *dict[struct{}]) {
	var data []byte
	switch value := value.(type) {
	case *str:
		data = value.data
	case *list:
		data = value.packed.packing
	case *set, *hash, *zset:
		m := membersOf(value)
		data, inside = m.packed, m.indexed
	case *encoded:
		data = value.packed
	}
	switch {
	case inside != nil:
		prefetch.Value(inside)
	case cap(data) > 0:
		prefetch.Slice(data[:min(cap(data), warmBytes)])
	}
	return inside
}

func (d *dict[V]) warmIndex(hash uint32) {
	if d.index != nil {
		prefetch.Value(&d.index[hash&uint32(len(d.index)-1)])
	}
}

// candidate returns the item that the index most likely has for a hash, or nil. It reads no item.
func (d *dict[V]) candidate(hash uint32) *dictItem[V] {
	if d.index == nil {
		return nil
	}
	mask := uint32(len(d.index) - 1)
	for slot := hash & mask; d.index[slot] != 0; slot = (slot + 1) & mask {
		if entry := d.index[slot]; entry^hash <= mask {
			return &d.items[entry&mask-1]
		}
	}
	return nil
}

// warmName asks for the start of the name that candidate leads to.
func (d *dict[V]) warmName(hash uint32) {
	const usualName = 24
	if item := d.candidate(hash); item != nil && !item.removed() {
		record := d.names.from(item.ref())
		prefetch.Slice(record[:min(usualName, len(record))])
	}
}

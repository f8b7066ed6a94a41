package keyspace

import (
	"bytes"
	"iter"
	"slices"
)

// members is what a set, hash or sorted set is made of: names in order of insertion, each with a
// payload of bytes. The zero value is empty. Payloads may be changed in place. Slices that it returns
// last until it next changes.
type members struct {
	// An item of packed is the length of a name, that of its payload, and then the two.
	packed packing
	// indexed takes over for good once packed would pass its limits.
	indexed *dict[struct{}]
}

const memberHead = 2

func (m *members) len() int {
	if m.indexed != nil {
		return m.indexed.len()
	}
	return m.packed.len()
}

// locate returns where the packed item of a name starts and ends. For a missing one, both are the end.
func (m *members) locate(name []byte) (from, to int) {
	p := m.packed
	var last byte
	if len(name) > 0 {
		last = name[len(name)-1]
	}
	for from = firstItem; from < len(p); from = to {
		size := int(p[from])
		payload := from + memberHead + size
		to = payload + int(p[from+1])
		// One test of the length and the last byte together is seldom mispredicted.
		if (size^len(name))|int(p[payload-1]^last)*size == 0 && bytes.Equal(p[from+memberHead:payload], name) {
			return from, to
		}
	}
	return from, from
}

// find returns the payload of a name.
func (m *members) find(name []byte) (payload []byte, found bool) {
	if d := m.indexed; d != nil {
		if item := d.lookup(name, hashName(name)); item != nil {
			return d.payload(item), true
		}
	} else if from, to := m.locate(name); from != to {
		return m.packed[from+memberHead+len(name) : to : to], true
	}
	return nil, false
}

// put returns a payload of the given size for a name, which the caller must fill. If it is larger
// than the old one, that can still be read meanwhile.
func (m *members) put(name []byte, size int) (payload []byte) {
	if m.indexed == nil {
		from, to := m.locate(name)
		length, added := memberHead+len(name)+size, 0
		if from == to {
			added = 1
		}
		if length == to-from {
			return m.packed[to-size : to : to]
		}
		if len(name) <= packedPart && size <= packedPart && m.packed.takes(added, length-(to-from)) {
			item := m.packed.splice(from, to, length, added)
			item[0], item[1] = byte(len(name)), byte(size)
			return item[memberHead+copy(item[memberHead:], name):]
		}
		m.index()
	}
	return m.indexed.putPayload(name, size)
}

// index leaves the packed form. From then on, the bytes of a name stay valid whatever happens.
func (m *members) index() {
	if m.indexed != nil {
		return
	}
	indexed := &dict[struct{}]{}
	for name, payload := range m.all() {
		copy(indexed.putPayload(name, len(payload)), payload)
	}
	*m = members{indexed: indexed}
}

func (m *members) remove(name []byte) {
	if m.indexed != nil {
		m.indexed.remove(name)
	} else if from, to := m.locate(name); from != to {
		m.packed.splice(from, to, 0, -1)
	}
}

// all yields names and payloads in order of insertion.
func (m *members) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, payload []byte) bool) {
		if d := m.indexed; d != nil {
			for i := range d.items {
				if item := &d.items[i]; !item.removed && !yield(d.names.get(item.name), d.payload(item)) {
					return
				}
			}
		}
		for p, at := m.packed, firstItem; at < len(p); {
			name := at + memberHead
			payload := name + int(p[at])
			if at = payload + int(p[at+1]); !yield(p[name:payload:payload], p[payload:at:at]) {
				return
			}
		}
	}
}

func (m *members) copy() members {
	if m.indexed != nil {
		return members{indexed: new(m.indexed.copy())}
	}
	return members{packed: slices.Clone(m.packed)}
}

package keyspace

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// members is what a set, hash or sorted set is made of: names, each with a payload of bytes. They are in
// order of insertion, unless the layout says otherwise. The zero value is empty. Payloads may be changed
// in place. Slices that it returns last until it next changes.
type members struct {
	// Outside a set of integers, a member of packed is the head of its name, the length of its payload,
	// the body of the name, and the payload.
	packed packing
	// indexed takes over for good once packed would pass its limits.
	indexed *dict[struct{}]
}

const (
	memberHead = 2
	// longPayload, in place of a length, says that the payload starts with two bytes that have it.
	longPayload = 255
)

// A collection stays packed at least as far as on a server with default settings.
const (
	mostMembers = 128
	mostFields  = 512
	// bytesPerMember has room for the server's longest name and value, and an expiry time.
	bytesPerMember = 144
)

func (m *members) len() int {
	if m.indexed != nil {
		return m.indexed.len()
	}
	return m.packed.len()
}

// member reads the packed member at an offset, and returns where the next one starts.
func (p packing) member(at int) (name item, payload []byte, next int) {
	start := at + memberHead + bodySize(p[at])
	name = item{p[at], p[at+memberHead : start]}
	size := int(p[at+1])
	if size == longPayload {
		size, start = int(binary.LittleEndian.Uint16(p[start:])), start+2
	}
	return name, p[start : start+size], start + size
}

// A spot is where a member is, or where it would be added. It lasts until the members change.
type spot struct {
	found   bool
	payload []byte
	// from and to are the member's bounds in packed, and previous is the start of the one before, or 0.
	from, to, previous int
	// position and hash are for indexed.
	position int
	hash     uint32
}

func (m *members) seek(name []byte) (s spot) {
	p := m.packed
	switch {
	case m.indexed != nil:
		s.hash = hashName(name)
		if s.position = m.indexed.lookup(name, s.hash); s.position >= 0 {
			s.found, s.payload = true, m.indexed.payload(s.position)
		}
	case p.intWidth() > 0:
		if n, ok := asInteger(name); ok {
			s.from, s.found = p.seekInt(n)
			s.to = s.from + p.intWidth()
		}
	default:
		var room [8]byte
		s.from, s.previous = p.scan(itemOf(name, &room))
		s.found, s.to = s.from < len(p), s.from
		if s.found {
			_, s.payload, s.to = p.member(s.from)
		}
	}
	return s
}

// scan returns where the member of a name starts, or else the end, and where the one before that starts.
func (p packing) scan(name item) (at, previous int) {
	var last byte
	if len(name.body) > 0 {
		last = name.body[len(name.body)-1]
	}
	for at = firstItem; at < len(p); {
		head, size := p[at], int(p[at+1])
		end := at + memberHead + int(head)
		if head > longHead {
			end -= longHead
		}
		// One test of the head and the last byte together is seldom mispredicted.
		if int(head^name.head)|int(p[end-1]^last)*int(head) == 0 && bytes.Equal(p[at+memberHead:end], name.body) {
			break
		}
		if size == longPayload {
			size = 2 + int(binary.LittleEndian.Uint16(p[end:]))
		}
		previous, at = at, end+size
	}
	return at, previous
}

// find returns the payload of a name.
func (m *members) find(name []byte) (payload []byte, found bool) {
	s := m.seek(name)
	return s.payload, s.found
}

// put returns a payload of the given size, which the caller must fill, for the name that s was sought for.
// Up to most members stay packed.
func (m *members) put(s *spot, name []byte, size, most int) (payload []byte) {
	if s.found && len(s.payload) == size {
		return s.payload
	}
	if m.indexed == nil {
		if payload, ok := m.putPacked(s, name, size, most); ok {
			return payload
		}
		m.index()
		*s = m.seek(name)
	}
	if s.found {
		return m.indexed.resize(s.position, size)
	}
	s.position = len(m.indexed.items)
	return m.indexed.add(name, s.hash, size)
}

func (m *members) putPacked(s *spot, name []byte, size, most int) (payload []byte, ok bool) {
	p := &m.packed
	if size == 0 && (p.intWidth() > 0 || len(*p) == 0) {
		if n, isInt := asInteger(name); isInt && p.len() < mostIntegers {
			p.addInt(n, s.from)
			return nil, true
		}
	}
	if p.intWidth() > 0 {
		if p.len() >= most {
			return nil, false
		}
		m.leaveIntset()
		*s = m.seek(name)
	}
	var room [8]byte
	packedName, added := itemOf(name, &room), 1
	if s.found {
		added = 0
	}
	count, length := p.len()+added, memberHead+len(packedName.body)+size
	if size >= longPayload {
		length += 2
	}
	if count > most || packedName.head == longHead || size > math.MaxUint16 || p.end()+length-(s.to-s.from) > packedBytes+count*bytesPerMember {
		return nil, false
	}
	member := p.splice(s.from, s.to, length, added)
	member[0], member[1] = packedName.head, byte(min(size, longPayload))
	rest := member[memberHead+copy(member[memberHead:], packedName.body):]
	if size >= longPayload {
		binary.LittleEndian.PutUint16(rest, uint16(size))
	}
	return member[length-size:], true
}

// leaveIntset gives a set of integers the layout that takes any name.
func (m *members) leaveIntset() {
	integers := members{packed: slices.Clone(m.packed)}
	m.packed = append(m.packed[:0], 0, 0)
	for name := range integers.all() {
		m.putPacked(new(m.end()), name, 0, mostIntegers)
	}
}

// end is the spot of a name that is known to be missing from packed members that are no set of integers.
func (m *members) end() spot { return spot{from: m.packed.end(), to: m.packed.end()} }

// index leaves the packed form.
func (m *members) index() {
	indexed := &dict[struct{}]{items: make([]dictItem[struct{}], 0, m.len()+1)}
	for name, payload := range m.each(&numerals{reused: true}) {
		copy(indexed.add(name, hashName(name), len(payload)), payload)
	}
	*m = members{indexed: indexed}
}

func (m *members) remove(name []byte) {
	if m.indexed != nil {
		m.indexed.remove(name)
	} else if s := m.seek(name); s.found {
		m.packed.splice(s.from, s.to, 0, -1)
	}
}

// all yields names and payloads.
func (m *members) all() iter.Seq2[[]byte, []byte] { return m.each(new(numerals)) }

// each is all with the memory for names that are integers.
func (m *members) each(digits *numerals) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, payload []byte) bool) {
		if d := m.indexed; d != nil {
			for i := range d.items {
				if !d.items[i].removed() && !yield(d.names.get(d.items[i].ref())) {
					return
				}
			}
		}
		p, width := m.packed, m.packed.intWidth()
		for at := firstItem; at < len(p); {
			var name item
			var payload []byte
			if width > 0 {
				name, at = item{longHead + byte(width), p[at : at+width]}, at+width
			} else {
				name, payload, at = p.member(at)
			}
			if !yield(name.text(digits), payload) {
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

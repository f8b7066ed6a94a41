package keyspace

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// sameRecord reports whether two keys, either of which may be nil, have the same value and TTL.
func sameRecord(a, b *record) (bool, error) {
	if a == nil || b == nil || a.expiry != b.expiry {
		return a == b, nil
	}
	return sameValue(a.value, b.value)
}

// sameValue reports whether two values hold the same data, however they are stored. It changes neither.
func sameValue(a, b object) (same bool, err error) {
	if a.kind() != b.kind() {
		return false, nil
	}
	x, _ := a.(*encoded)
	y, _ := b.(*encoded)
	if x != nil && y != nil && bytes.Equal(x.packed, y.packed) {
		return true, nil
	} else if a.kind() == rdb.TypeModule {
		return sameModuleValue(a, b)
	}
	if x != nil {
		a, err = x.decode()
	}
	if y != nil && err == nil {
		b, err = y.decode()
	}
	return err == nil && sameContents(a, b), err
}

// sameContents compares decoded values of one type.
func sameContents(a, b object) bool {
	switch a := a.(type) {
	case *str:
		return bytes.Equal(a.data, b.(*str).data)
	case *list:
		return a.len() == b.(*list).len() && a.holdsAt(b.(*list), 0)
	case *set:
		return a.equals(&b.(*set).members, bytes.Equal)
	case *zset:
		return a.scores.equals(&b.(*zset).scores, func(x, y []byte) bool { return readScore(x) == readScore(y) })
	case *hash:
		return a.fields.equals(&b.(*hash).fields, func(x, y []byte) bool { return readField(x, nil).equals(readField(y, nil)) })
	case *array:
		return a.equals(b.(*array))
	case *stream:
		return a.equals(b.(*stream))
	}
	return false
}

func (f hashField) equals(other hashField) bool {
	return f.expiresAt == other.expiresAt && bytes.Equal(f.value, other.value)
}

func (m *members) equals(other *members, samePayload func(x, y []byte) bool) bool {
	if m.len() != other.len() {
		return false
	}
	for name, payload := range m.all() {
		if theirs, found := other.find(name); !found || !samePayload(payload, theirs) {
			return false
		}
	}
	return true
}

func (a *array) equals(other *array) bool {
	same := a.next == other.next && a.len() == other.len()
	a.items.Scan(func(index uint64, item []byte) bool {
		theirs, found := other.items.Get(index)
		same = same && found && bytes.Equal(item, theirs)
		return same
	})
	return same
}

func (s *stream) equals(other *stream) bool {
	if !reflect.DeepEqual(s.info(), other.info()) {
		return false
	}
	for e := range s.entries.whole() {
		if theirs, found := other.entries.get(e.ID); !found || !slices.EqualFunc(e.Fields, theirs, bytes.Equal) {
			return false
		}
	}
	return true
}

package selection

import (
	"github.com/rdbtool/rdbtool/internal/codec/forkmeta"
	"github.com/rdbtool/rdbtool/rdb"
)

// editMembers is Edit for the TTLs that KeyDB and Dragonfly keep beside a value.
func (f *FieldEditor) editMembers(e *rdb.Entry, edit func(int64) (int64, FieldFate)) (left bool, gone int64, err error) {
	t := e.Value.Type()
	if t != rdb.TypeSet && t != rdb.TypeSortedSet && t != rdb.TypeHash {
		return true, 0, nil
	}
	meta, expired := forkmeta.Parse(e.Meta), map[string]bool{}
	for member, at := range meta.Expiry {
		var fate FieldFate
		if meta.Expiry[member], fate = edit(at); fate != FieldTimed {
			delete(meta.Expiry, member)
		}
		if fate == FieldGone {
			expired[member] = true
		}
	}
	e.Meta = meta.Bytes()
	if len(expired) == 0 {
		return true, 0, nil
	}
	f.builder.Begin(t, rdb.Targets()[0])
	err = e.Value.Elements(func(el *rdb.Element) error {
		if t == rdb.TypeHash && expired[string(el.Field)] || t != rdb.TypeHash && expired[string(el.Data)] {
			gone++
			return nil
		}
		left = true
		f.builder.Add(el)
		return nil
	})
	if err == nil && left {
		e.Value, err = f.builder.Value()
	}
	return left, gone, err
}

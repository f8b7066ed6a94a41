package get

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// Answer says whether a key has an item.
type Answer struct {
	Has bool
	// Expired is set if the key or the field has it no longer, by its TTL.
	Expired bool
	// ErrorRate is the chance that a filter claims an item which was never added. It is 0 for other types.
	ErrorRate float64
}

func (a Answer) String() string {
	text := "yes"
	switch {
	case !a.Has:
		return "no"
	case a.ErrorRate > 0:
		text = fmt.Sprintf("probably (error rate %.3g)", a.ErrorRate)
	}
	if a.Expired {
		text += ", but expired"
	}
	return text
}

// Has tests a filter, a set's members or a hash's fields for an item under any of its names. It
// reports false for a key of another type. Now is in Unix milliseconds.
func Has(e *rdb.Entry, names [][]byte, now int64) (a Answer, canTell bool, err error) {
	v := &e.Value
	a.Expired = e.Expired(now)
	if v.Type() != rdb.TypeSet && v.Type() != rdb.TypeHash {
		filter, err := module.DecodeFilter(v)
		if filter != nil {
			a.Has, a.ErrorRate = slices.ContainsFunc(names, filter.Has), filter.Load().ErrorRate
		}
		return a, filter != nil, err
	}
	err = v.Elements(func(el *rdb.Element) error {
		name := el.Data
		if v.Type() == rdb.TypeHash {
			name = el.Field
		}
		if slices.ContainsFunc(names, func(item []byte) bool { return bytes.Equal(item, name) }) {
			a.Has, a.Expired = true, a.Expired || el.HasExpiry && el.ExpiresAt < now
		}
		return nil
	})
	return a, true, err
}

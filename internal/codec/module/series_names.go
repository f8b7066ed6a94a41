package module

import (
	"bytes"

	"github.com/rdbtool/rdbtool/rdb"
)

// A time series is the one type that holds the names of keys: its own, and those that rules tie it to.

// seriesNames returns the items of a time series, with a reader that has passed its names. For any other value it returns nil.
func seriesNames(v *rdb.Value) (items []rdb.ModuleItem, r *reader, err error) {
	t, version := lookUp(v)
	if t.Name != seriesName {
		return nil, nil, nil
	}
	r, err = newReader(v, version)
	items = r.items
	decodeSeriesHead(r)
	if err != nil || r.failed {
		return nil, nil, err
	}
	return items, r, nil
}

// LinkedKeys returns the keys that the rules of a time series tie it to, and nothing for any other value.
func LinkedKeys(v *rdb.Value) (keys [][]byte, err error) {
	_, r, err := seriesNames(v)
	if r == nil {
		return nil, err
	}
	for _, item := range r.linkedKeys {
		keys = append(keys, item.Text)
	}
	return keys, nil
}

// Rename gives a time series the name of its key, and the new names of its linked keys. It leaves any
// other value as it is, and so a series whose names are right.
func Rename(v *rdb.Value, key []byte, newName func(linked []byte) []byte) error {
	items, r, err := seriesNames(v)
	if r == nil {
		return err
	}
	changed := !bytes.Equal(items[0].Text, key)
	items[0].Text = key
	for _, item := range r.linkedKeys {
		name := newName(item.Text)
		item.Text, changed = name, changed || !bytes.Equal(name, item.Text)
	}
	if changed {
		*v, err = rdb.NewModuleValue(seriesName, r.version, items)
	}
	return err
}

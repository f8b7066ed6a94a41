package keyspace

import (
	"bytes"
	"iter"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"
)

// dict maps byte strings to values and keeps them in order of insertion, which makes output
// deterministic. The zero value is empty. Pointers and names that it returns last until it next changes.
type dict[V any] struct {
	items []dictItem[V]
	// In names, each is followed by a payload: bytes of any length, which are empty unless put.
	names arena
	// index is an open-addressed table, which small dicts do without. The bits of an entry that fit its
	// mask are a position in items, plus one. The rest are the hash's, so a miss seldom reads an item.
	index []uint32
	live  int
}

type dictItem[V any] struct {
	value   V
	name    ref
	hash    uint32
	removed bool
}

// smallDict is the most items that are quicker to scan than to index.
const smallDict = 16

// hashSeed keeps the names in an AOF from being chosen to collide. No output depends on it.
var hashSeed = rand.Uint64()

func hashName(name []byte) uint32 { return uint32(xxh3.HashSeed(name, hashSeed)) }

func (d *dict[V]) len() int { return d.live }

func (d *dict[V]) lookup(name []byte, hash uint32) *dictItem[V] {
	if d.index == nil {
		for i := range d.items {
			if item := &d.items[i]; item.hash == hash && !item.removed && bytes.Equal(d.names.get(item.name), name) {
				return item
			}
		}
		return nil
	}
	mask := uint32(len(d.index) - 1)
	for slot := hash & mask; d.index[slot] != 0; slot = (slot + 1) & mask {
		if entry := d.index[slot]; entry^hash <= mask {
			if item := &d.items[entry&mask-1]; !item.removed && bytes.Equal(d.names.get(item.name), name) {
				return item
			}
		}
	}
	return nil
}

// find returns the value of name, or nil.
func (d *dict[V]) find(name []byte) *V {
	if item := d.lookup(name, hashName(name)); item != nil {
		return &item.value
	}
	return nil
}

// insert returns the value of name, adding a zero value if there is none.
func (d *dict[V]) insert(name []byte) (value *V, added bool) {
	hash := hashName(name)
	if item := d.lookup(name, hash); item != nil {
		return &item.value, false
	}
	d.add(name, hash, 0)
	return &d.items[len(d.items)-1].value, true
}

// add adds a name that is missing, and returns its payload.
func (d *dict[V]) add(name []byte, hash uint32, size int) []byte {
	d.items = append(d.items, dictItem[V]{name: d.names.add(name), hash: hash})
	d.live++
	if n := len(d.items); n > smallDict && n*2 > len(d.index) {
		d.reindex()
	} else if d.index != nil {
		d.link(n - 1)
	}
	return d.names.addBlank(size)
}

func (d *dict[V]) payload(item *dictItem[V]) []byte { return d.names.get(d.names.after(item.name)) }

// putPayload returns a payload of the given size for a name, added if need be. The caller must fill it.
func (d *dict[V]) putPayload(name []byte, size int) []byte {
	hash := hashName(name)
	item := d.lookup(name, hash)
	switch {
	case item == nil:
		return d.add(name, hash, size)
	case len(d.payload(item)) == size:
		return d.payload(item)
	}
	d.release(item)
	item.name = d.names.add(name)
	if payload := d.names.addBlank(size); !d.names.wasteful() {
		return payload
	}
	d.compact()
	return d.payload(d.lookup(name, hash))
}

func (d *dict[V]) release(item *dictItem[V]) {
	d.names.release(item.name)
	d.names.release(d.names.after(item.name))
}

// link indexes an item. It takes over the slot of a removed twin, or else a name that is removed and
// added again and again would build an ever longer run of slots.
func (d *dict[V]) link(position int) {
	mask := uint32(len(d.index) - 1)
	hash := d.items[position].hash
	slot := hash & mask
	for d.index[slot] != 0 && (d.index[slot]^hash > mask || !d.items[d.index[slot]&mask-1].removed) {
		slot = (slot + 1) & mask
	}
	d.index[slot] = hash&^mask | uint32(position+1)
}

func (d *dict[V]) reindex() {
	d.index = nil
	if len(d.items) <= smallDict {
		return
	}
	d.index = make([]uint32, 2<<bits.Len(uint(len(d.items))))
	for i := range d.items {
		if !d.items[i].removed {
			d.link(i)
		}
	}
}

// remove deletes name and returns the value that it had.
func (d *dict[V]) remove(name []byte) (value V, found bool) {
	item := d.lookup(name, hashName(name))
	if item == nil {
		return value, false
	}
	value, item.value = item.value, value
	item.removed = true
	d.release(item)
	d.live--
	if len(d.items) > 2*d.live+4 || d.names.wasteful() {
		d.compact()
	}
	return value, true
}

func (d *dict[V]) compact() {
	names := d.names.successor()
	kept := d.items[:0]
	for _, item := range d.items {
		if !item.removed {
			payload := d.payload(&item)
			item.name = names.add(d.names.get(item.name))
			names.add(payload)
			kept = append(kept, item)
		}
	}
	clear(d.items[len(kept):])
	d.items, d.names = kept, names
	d.reindex()
}

// all yields names and values in order of insertion. Values may be changed meanwhile; names may not come or go.
func (d *dict[V]) all() iter.Seq2[[]byte, *V] {
	return func(yield func([]byte, *V) bool) {
		for i := range d.items {
			if item := &d.items[i]; !item.removed && !yield(d.names.get(item.name), &item.value) {
				return
			}
		}
	}
}

// copy returns a dict that shares no memory with d, apart from what its values point to.
func (d *dict[V]) copy() dict[V] {
	return dict[V]{slices.Clone(d.items), d.names.copy(), slices.Clone(d.index), d.live}
}

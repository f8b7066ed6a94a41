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
// deterministic. The zero value is empty. Pointers and positions that it returns last until it next changes.
type dict[V any] struct {
	items []dictItem[V]
	// In names, each has a payload: bytes of any length, which are empty unless asked for.
	names arena
	// index is an open-addressed table, which small dicts do without. The bits of an entry that fit its
	// mask are a position in items, plus one. The rest are the hash's, so a miss seldom reads an item.
	index []uint32
	live  int
}

type dictItem[V any] struct {
	value V
	// word is the ref of the name above the low bits of its hash, or negative once it is removed.
	word int64
}

const itemHashBits = 8

func (item *dictItem[V]) removed() bool { return item.word < 0 }
func (item *dictItem[V]) ref() ref      { return ref(item.word >> itemHashBits) }
func (item *dictItem[V]) setRef(to ref) {
	item.word = int64(to)<<itemHashBits | int64(uint8(item.word))
}

// smallDict is the most items that are quicker to scan than to index.
const smallDict = 16

// hashSeed keeps the names in an AOF from being chosen to collide. No output depends on it.
var hashSeed = rand.Uint64()

func hashName(name []byte) uint32 { return uint32(xxh3.HashSeed(name, hashSeed)) }

func (d *dict[V]) len() int { return d.live }

func (d *dict[V]) name(position int) []byte {
	name, _ := d.names.get(d.items[position].ref())
	return name
}

func (d *dict[V]) payload(position int) []byte {
	_, payload := d.names.get(d.items[position].ref())
	return payload
}

// lookup returns the position of a name in items, or -1.
func (d *dict[V]) lookup(name []byte, hash uint32) int {
	if d.index == nil {
		for i := range d.items {
			if item := &d.items[i]; uint8(item.word) == uint8(hash) && !item.removed() && bytes.Equal(d.name(i), name) {
				return i
			}
		}
		return -1
	}
	mask := uint32(len(d.index) - 1)
	for slot := hash & mask; d.index[slot] != 0; slot = (slot + 1) & mask {
		if entry := d.index[slot]; entry^hash <= mask {
			if i := int(entry&mask - 1); !d.items[i].removed() && bytes.Equal(d.name(i), name) {
				return i
			}
		}
	}
	return -1
}

// find returns the value of name, or nil.
func (d *dict[V]) find(name []byte) *V {
	if i := d.lookup(name, hashName(name)); i >= 0 {
		return &d.items[i].value
	}
	return nil
}

// insert returns the value of name, adding a zero value if there is none.
func (d *dict[V]) insert(name []byte) (value *V, added bool) {
	hash := hashName(name)
	if i := d.lookup(name, hash); i >= 0 {
		return &d.items[i].value, false
	}
	d.add(name, hash, 0)
	return &d.items[len(d.items)-1].value, true
}

// add adds a name that is missing as the last item, and returns a payload for the caller to fill.
func (d *dict[V]) add(name []byte, hash uint32, size int) []byte {
	at, payload := d.names.add(name, size)
	d.items = append(d.items, dictItem[V]{word: int64(at)<<itemHashBits | int64(uint8(hash))})
	d.live++
	if n := len(d.items); n > smallDict && n > len(d.index)/4*3 {
		d.reindex()
	} else if d.index != nil {
		d.link(n-1, hash)
	}
	return payload
}

// resize gives an item a new payload for the caller to fill.
func (d *dict[V]) resize(position, size int) []byte {
	item := &d.items[position]
	at, _ := d.names.add(d.name(position), size)
	d.names.release(item.ref())
	item.setRef(at)
	d.tidyNames()
	return d.payload(position)
}

// link indexes an item. It takes over the slot of a removed twin, or else a name that is removed and
// added again and again would build an ever longer run of slots.
func (d *dict[V]) link(position int, hash uint32) {
	mask := uint32(len(d.index) - 1)
	slot := hash & mask
	for d.index[slot] != 0 && (d.index[slot]^hash > mask || !d.items[d.index[slot]&mask-1].removed()) {
		slot = (slot + 1) & mask
	}
	d.index[slot] = hash&^mask | uint32(position+1)
}

func (d *dict[V]) reindex() {
	n := len(d.items)
	switch size := 1 << bits.Len(uint(n+n/2)); {
	case n <= smallDict:
		d.index = nil
		return
	case size <= len(d.index) && size >= len(d.index)/2:
		clear(d.index)
	default:
		d.index = nil // The garbage collector may have it back first.
		d.index = make([]uint32, size)
	}
	// With the hashes at hand, the processor waits for many slots at once.
	var hashes [64]uint32
	for first := 0; first < n; first += len(hashes) {
		some := d.items[first:min(first+len(hashes), n)]
		for i := range some {
			if !some[i].removed() {
				hashes[i] = hashName(d.name(first + i))
				d.warmIndex(hashes[i])
			}
		}
		for i := range some {
			if !some[i].removed() {
				d.link(first+i, hashes[i])
			}
		}
	}
}

// remove deletes name and returns the value that it had.
func (d *dict[V]) remove(name []byte) (value V, found bool) {
	i := d.lookup(name, hashName(name))
	if i < 0 {
		return value, false
	}
	value = d.items[i].value
	d.removeAt(i)
	if d.hasGaps() {
		d.closeGaps()
	}
	return value, true
}

// removeAt deletes an item, and leaves the others where they are.
func (d *dict[V]) removeAt(position int) {
	d.names.release(d.items[position].ref())
	d.items[position] = dictItem[V]{word: -1}
	d.live--
	d.tidyNames()
}

// hasGaps reports whether closeGaps now costs no more than the removals that led here.
func (d *dict[V]) hasGaps() bool { return len(d.items) > 2*d.live+8 }

func (d *dict[V]) closeGaps() {
	d.items = slices.DeleteFunc(d.items, func(item dictItem[V]) bool { return item.removed() })
	if cap(d.items) > 8*len(d.items)+64 {
		d.items = slices.Clone(d.items)
	}
	d.reindex()
}

func (d *dict[V]) tidyNames() {
	// A compaction visits every item, even those that are removed.
	if !d.names.wasteful() || d.names.garbage < len(d.items) {
		return
	}
	d.names.compact(func(below int) {
		for i := range d.items {
			if item := &d.items[i]; !item.removed() && item.ref().chunk() < below {
				item.setRef(d.names.move(item.ref()))
			}
		}
	})
}

// all yields names and values in order of insertion. Values may be changed meanwhile; names may not come or go.
func (d *dict[V]) all() iter.Seq2[[]byte, *V] {
	return func(yield func([]byte, *V) bool) {
		for i := range d.items {
			if item := &d.items[i]; !item.removed() && !yield(d.name(i), &item.value) {
				return
			}
		}
	}
}

// copy returns a dict that shares no memory with d, apart from what its values point to.
func (d *dict[V]) copy() dict[V] {
	return dict[V]{slices.Clone(d.items), d.names.copy(), slices.Clone(d.index), d.live}
}

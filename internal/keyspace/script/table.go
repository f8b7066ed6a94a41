package script

import (
	"iter"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

// table is laid out as Lua 5.1 lays one out, because the layout shows: it sets the order of pairs
// and of encoded objects, and the length of a list with holes. Small positive integers index an
// array. Other keys go in a scatter table whose collision chains run through its own free slots.
type table struct {
	m *Machine
	// handle is the table as gopher-lua holds it.
	handle lua.LUserData
	id     uint32
	meta   *table
	array  []value
	slots  []slot // none, or a power of two
	// free is the end of the slots that may never have been used.
	free int
	// unordered is set once a key has a hash that cannot be known, such as the address of a table.
	unordered bool
}

// slot keeps its key when its value becomes nil, so that chains and traversals stay whole.
type slot struct {
	key, value value
	next       *slot
	index      int
}

func (m *Machine) newTable(arraySize, slotCount int) *table {
	m.allocate(160)
	m.objects++
	t := &table{m: m, id: m.objects}
	t.handle = lua.LUserData{Value: t, Metatable: m.events}
	t.resize(arraySize, slotCount)
	return t
}

func (t *table) hashString(s string) uint32 {
	h, step := uint32(len(s)), 1+len(s)/32 // Lua 5.1 skips bytes of a long string
	t.m.spend(len(s) / step / 4)
	for i := len(s); i >= step; i -= step {
		h ^= h<<5 + h>>2 + uint32(s[i-1])
	}
	return h
}

// home returns the slot where the chain for key starts.
func (t *table) home(key value) *slot {
	mask := uint32(len(t.slots) - 1)
	var at uint32
	switch k := key.(type) {
	case string:
		at = t.hashString(k) & mask
	case float64:
		if raw := math.Float64bits(k); k != 0 {
			at = (uint32(raw) + uint32(raw>>32)) % (mask | 1)
		}
	case bool:
		if k {
			at = 1 & mask
		}
	case *table:
		at = k.id & mask
	}
	return &t.slots[at]
}

func (t *table) findSlot(key value) *slot {
	if len(t.slots) == 0 || key == nil {
		return nil
	}
	s := t.home(key)
	for s != nil && !t.m.rawEqual(s.key, key) {
		t.m.spend(1)
		s = s.next
	}
	return s
}

// maxArrayBits bounds the keys that can live in the array.
const maxArrayBits = 26

// position returns key as an integer from 1 to limit, or else 0.
func position(key value, limit int) int {
	if f, ok := key.(float64); ok && f >= 1 && f <= float64(limit) && f == math.Trunc(f) {
		return int(f)
	}
	return 0
}

func (t *table) find(key value) *value {
	if i := position(key, len(t.array)); i > 0 {
		return &t.array[i-1]
	}
	if s := t.findSlot(key); s != nil {
		return &s.value
	}
	return nil
}

func (t *table) get(key value) value {
	if v := t.find(key); v != nil {
		return *v
	}
	return nil
}

func (t *table) at(i int) value {
	if i >= 1 && i <= len(t.array) {
		return t.array[i-1]
	}
	return t.get(float64(i))
}

func (t *table) set(key, v value) {
	if place := t.find(key); place != nil {
		*place = v
		return
	}
	if f, isNumber := key.(float64); key == nil || isNumber && math.IsNaN(f) {
		panic(raise("table index is nil or NaN"))
	}
	switch key.(type) {
	case *table, *function:
		t.unordered = true
	}
	if s := t.claim(key); s != nil {
		s.key, s.value = key, v
		return
	}
	t.rehash(key)
	t.set(key, v)
}

// claim links a slot into the chain for a new key, or returns nil if all are used.
func (t *table) claim(key value) *slot {
	if len(t.slots) == 0 {
		return nil
	}
	home := t.home(key)
	if home.value == nil {
		return home
	}
	for t.free > 0 && t.slots[t.free-1].key != nil {
		t.free--
	}
	if t.free == 0 {
		return nil
	}
	t.free--
	spare := &t.slots[t.free]
	before := t.home(home.key)
	if before == home {
		spare.next, home.next = home.next, spare
		return spare
	}
	// The occupant belongs to another chain, and makes way.
	for before.next != home {
		t.m.spend(1)
		before = before.next
	}
	before.next = spare
	spare.key, spare.value, spare.next = home.key, home.value, home.next
	home.next = nil
	return home
}

// rehash makes room for one more key. The array becomes the largest power of two that is more than half used.
func (t *table) rehash(extra value) {
	var byBits [maxArrayBits + 1]int
	total := 0
	count := func(key value) {
		total++
		if i := position(key, 1<<maxArrayBits); i > 0 {
			byBits[bits.Len(uint(i-1))]++
		}
	}
	count(extra)
	for key := range t.all() {
		count(key)
	}
	size, inArray, upTo := 0, 0, 0
	for b, n := range byBits {
		if upTo += n; n > 0 && upTo > 1<<b/2 {
			size, inArray = 1<<b, upTo
		}
	}
	t.resize(size, total-inArray)
}

func (t *table) resize(arraySize, slotCount int) {
	if slotCount > 0 {
		slotCount = 1 << bits.Len(uint(slotCount-1))
	}
	t.m.allocate((arraySize + 2*slotCount) * valueSize)
	oldArray, oldSlots := t.array, t.slots
	t.array, t.slots, t.free = make([]value, arraySize), make([]slot, slotCount), slotCount
	for i := range t.slots {
		t.slots[i].index = i
	}
	for i := copy(t.array, oldArray); i < len(oldArray); i++ {
		if oldArray[i] != nil {
			t.set(float64(i+1), oldArray[i])
		}
	}
	for i := len(oldSlots) - 1; i >= 0; i-- {
		if s := oldSlots[i]; s.value != nil {
			t.set(s.key, s.value)
		}
	}
}

// length returns an index whose value is set and whose successor's is not, found by bisection.
func (t *table) length() int {
	set, unset := 0, len(t.array)
	if unset == 0 || t.array[unset-1] != nil {
		for set, unset = unset, unset+1; t.at(unset) != nil; set, unset = unset, unset*2 {
			if unset > math.MaxInt32/2 {
				panic(refuse("it takes the length of a table with scattered huge indexes"))
			}
		}
	}
	for unset-set > 1 {
		if middle := (set + unset) / 2; t.at(middle) == nil {
			unset = middle
		} else {
			set = middle
		}
	}
	return set
}

// entryFrom returns the first entry at or after a place in the array and then the slots, and the place after it.
func (t *table) entryFrom(place int) (key, v value, after int) {
	for ; place < len(t.array)+len(t.slots); place++ {
		t.m.spend(1)
		if place < len(t.array) {
			if t.array[place] != nil {
				return float64(place + 1), t.array[place], place + 1
			}
		} else if s := &t.slots[place-len(t.array)]; s.value != nil {
			return s.key, s.value, place + 1
		}
	}
	return nil, nil, place
}

func (t *table) requireOrder() {
	if t.unordered && len(t.slots) > 1 {
		panic(refuse("it walks a table whose order on the server cannot be known"))
	}
}

// next returns the entry after key, the first one after nil, and a nil key after the last.
func (t *table) next(key value) (nextKey, v value) {
	t.requireOrder()
	place := position(key, len(t.array))
	if place == 0 && key != nil {
		s := t.findSlot(key)
		if s == nil {
			panic(raise("invalid key to 'next'"))
		}
		place = len(t.array) + s.index + 1
	}
	nextKey, v, _ = t.entryFrom(place)
	return nextKey, v
}

func (t *table) all() iter.Seq2[value, value] {
	return func(yield func(key, v value) bool) {
		for key, v, place := t.entryFrom(0); key != nil && yield(key, v); {
			key, v, place = t.entryFrom(place)
		}
	}
}

// listShape returns the number of entries and, if every key is a positive integer, the highest one.
func (t *table) listShape() (count int, highest float64, isList bool) {
	t.requireOrder()
	isList = true
	for key := range t.all() {
		f, _ := key.(float64)
		count, highest, isList = count+1, max(highest, f), isList && f >= 1 && f == math.Trunc(f)
	}
	return count, highest, isList
}

// What a call of a table's builder gives it.
const (
	listedItem   = iota // a value
	keyedItem           // a key and a value
	reversedItem        // a value and a key
	lastItems           // any number of values, after which it returns the table
)

// buildTable starts a constructor with so many listed and keyed items. It returns a function that
// takes each in turn, and returns itself.
func buildTable(a arguments) *function {
	a.allocate(128)
	t := a.newTable(sizeHint(a.integer(0)), sizeHint(a.integer(1)))
	var items []value
	var builder *function
	builder = a.newFunction(single(func(a arguments) value {
		switch a.integer(0) {
		case listedItem:
			items = append(items, a.at(1))
		case keyedItem:
			t.set(a.at(1), a.at(2))
		case reversedItem:
			t.set(a.at(2), a.at(1))
		default:
			if items = append(items, a.from(1)...); len(items) > len(t.array) {
				t.resize(len(items), len(t.slots))
			}
			copy(t.array, items)
			return t
		}
		return builder
	}))
	return builder
}

// sizeHint rounds n up to the four significant bits that Lua's bytecode keeps.
func sizeHint(n int) int {
	shift := 0
	for ; n >= 16; shift++ {
		n = (n + 1) / 2
	}
	return n << shift
}

package keyspace

import "bytes"

// keyTable holds the keys of a database. Each has a block, so that a command on a small one reads only
// two places in memory: the index and the block. A key that is in use, or not flat, is open: it has a
// record, and its block holds only the number of that. A table without a scratch buffer closes no key and
// never compacts, so it suits only a few keys that have records anyway.
type keyTable struct {
	index  keyIndex
	blocks blockStore
	// created is the serial number of the next key.
	created uint64

	open []openKey
	// unused has the numbers in open that are free, and touched those that the scratch buffer will close.
	unused, touched []int
	scratch         *scratch
	// expected is set while the scratch buffer lists the table.
	expected bool
}

type openKey struct {
	record *record
	slot   keySlot
	// listed is set while its number is in touched. A pinned key stays open.
	listed, pinned bool
}

func (t *keyTable) len() int { return t.index.count }

// locate returns the position of a name in the index, and its block, which is nil if it is missing.
func (t *keyTable) locate(name []byte, hash uint32) (int, block) {
	x := &t.index
	if x.count == 0 {
		return -1, nil
	}
	for i := x.seek(hash, x.home(hash)); i >= 0; i = x.seek(hash, x.next(i)) {
		if b := t.blocks.at(x.slots[i].at); bytes.Equal(b.name(), name) {
			return i, b
		}
	}
	return -1, nil
}

func (t *keyTable) has(name []byte) bool {
	_, b := t.locate(name, hashKey(name))
	return b != nil
}

// lookup opens a key and returns its number, or -1.
func (t *keyTable) lookup(name []byte, hash uint32) int {
	i, b := t.locate(name, hash)
	switch {
	case b == nil:
		return -1
	case b.form() == formOpen:
		return int(b.word())
	}
	return t.hold(t.index.slots[i], b, t.scratch.lend(b.form(), b.value(), expiry{b.word()}))
}

// hold opens a key with the given record, and returns its number.
func (t *keyTable) hold(slot keySlot, b block, r *record) int {
	number := len(t.open)
	if last := len(t.unused) - 1; last >= 0 {
		number, t.unused = t.unused[last], t.unused[:last]
	} else {
		t.open = append(t.open, openKey{})
	}
	b.mark(formOpen, uint64(number))
	key := t.touch(number)
	key.record, key.slot, key.pinned = r, slot, false
	return number
}

// touch lists an open key, so that tidy looks at it when the command ends.
func (t *keyTable) touch(number int) *openKey {
	key := &t.open[number]
	if !key.listed && t.scratch != nil {
		t.scratch.expect(t)
		t.touched, key.listed = append(t.touched, number), true
	}
	return key
}

func (t *keyTable) forget(number int) {
	t.open[number].record, t.unused = nil, append(t.unused, number)
}

// find returns the record of a key, or nil.
func (t *keyTable) find(name []byte) *record {
	if number := t.lookup(name, hashKey(name)); number >= 0 {
		return t.open[number].record
	}
	return nil
}

// peek is find for a record that is only read, and only until any key changes. It copies a value only if
// that must be decoded, which matters to a command that reads very many keys.
func (t *keyTable) peek(name []byte) *record {
	switch _, b := t.locate(name, hashKey(name)); {
	case b == nil:
		return nil
	case b.form() != formEncoded:
		return t.read(b, new(shells))
	}
	return t.find(name)
}

// pin is find for a record that lasts, and that the key keeps until it is replaced or removed.
func (t *keyTable) pin(name []byte) *record {
	number := t.lookup(name, hashKey(name))
	if number < 0 {
		return nil
	}
	key := &t.open[number]
	key.pinned = true
	t.scratch.giveAway(key.record)
	return key.record
}

// place returns where the record of a key is kept, until another key is opened. The caller must fill
// a place that was added.
func (t *keyTable) place(name []byte) (place **record, added bool) {
	hash := hashKey(name)
	number := t.lookup(name, hash)
	if added = number < 0; added {
		slot, b := t.create(name, hash, nil)
		number = t.hold(slot, b, nil)
	}
	return &t.touch(number).record, added
}

func (t *keyTable) create(name []byte, hash uint32, value []byte) (keySlot, block) {
	if t.scratch != nil {
		t.created = max(t.created, t.scratch.order)
	}
	at, b := t.blocks.add(t.created, name, value, 0)
	t.created++
	t.index.add(keySlot{hash, at})
	return keySlot{hash, at}, b
}

// overwrite gives a key a flat value and an expiry without opening it. It does nothing, and reports
// false, if the key is open already.
func (t *keyTable) overwrite(name []byte, f form, value []byte, e expiry) bool {
	hash := hashKey(name)
	switch i, b := t.locate(name, hash); {
	case b == nil:
		_, b = t.create(name, hash, value)
		b.mark(f, e.biased)
	case b.form() == formOpen:
		return false
	default:
		slot := &t.index.slots[i]
		slot.at, b = t.blocks.replace(slot.at, value)
		b.mark(f, e.biased)
	}
	t.scratch.expect(t)
	return true
}

// remove deletes a key and reports whether it existed.
func (t *keyTable) remove(name []byte) bool {
	i, b := t.locate(name, hashKey(name))
	if b == nil {
		return false
	}
	if b.form() == formOpen {
		t.forget(int(b.word()))
	}
	t.blocks.release(t.index.slots[i].at)
	t.index.remove(i)
	t.scratch.expect(t)
	return true
}

// take removes a key and returns its record, which lasts, or nil.
func (t *keyTable) take(name []byte) *record {
	r := t.pin(name)
	t.remove(name)
	return r
}

// adopt adds the keys of another table after its own, without copying them. The two must have no name
// in common, and their scratch buffer must be clear. The other is of no use afterwards.
func (t *keyTable) adopt(other *keyTable) {
	t.takeOver(other, t.created)
	t.created += other.created
}

// interleave is adopt for tables whose serial numbers come from one order, which it keeps.
func (t *keyTable) interleave(other *keyTable) {
	t.takeOver(other, 0)
	t.created = max(t.created, other.created)
}

func (t *keyTable) takeOver(other *keyTable, addToSerials uint64) {
	first := t.blocks.adopt(&other.blocks)
	for at, b := range other.blocks.all() {
		slot := keySlot{hashKey(b.name()), address{first + at.chunk, at.unit}}
		t.index.add(slot)
		b.stamp(addToSerials+b.serial(), b.class(), b.form())
		if b.form() == formOpen {
			t.hold(slot, b, other.open[b.word()].record)
		}
	}
}

// tidy closes the touched keys that are flat and not pinned, and compacts the blocks if that is due.
func (t *keyTable) tidy() {
	for _, number := range t.touched {
		key := &t.open[number]
		key.listed = false
		if key.record == nil {
			continue
		}
		if f, data := flattenRecord(key.record); data != nil && !key.pinned {
			t.store(key, *data).mark(f, key.record.biased)
			t.forget(number)
		} else {
			t.scratch.giveAway(key.record)
			t.store(key, nil).mark(formOpen, uint64(number))
		}
	}
	t.touched, t.expected = t.touched[:0], false
	if t.blocks.wasteful() {
		t.blocks.compact(t.follow)
	}
}

// store puts a value in the block of a key, which the caller must mark.
func (t *keyTable) store(key *openKey, value []byte) block {
	at, b := t.blocks.replace(key.slot.at, value)
	if at != key.slot.at {
		t.index.slots[t.index.position(key.slot)].at = at
		key.slot.at = at
	}
	return b
}

// follow notes that a block has moved.
func (t *keyTable) follow(from, to address) {
	b := t.blocks.at(to)
	t.index.slots[t.index.position(keySlot{hashKey(b.name()), from})].at = to
	if b.form() == formOpen {
		t.open[b.word()].slot.at = to
	}
}

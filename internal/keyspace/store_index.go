package keyspace

// keyIndex leads from the hash of a name to blocks, by linear probing. The zero value is empty.
type keyIndex struct {
	// slots has a length that is a power of two, or zero.
	slots []keySlot
	count int
}

type keySlot struct {
	// hash is zero in an empty slot.
	hash uint32
	at   address
}

func hashKey(name []byte) uint32 { return max(hashName(name), 1) }

func (x *keyIndex) home(hash uint32) int { return int(hash) & (len(x.slots) - 1) }
func (x *keyIndex) next(i int) int       { return (i + 1) & (len(x.slots) - 1) }

// seek returns the first slot from i on that has the hash, or -1. There must be slots.
func (x *keyIndex) seek(hash uint32, i int) int {
	for ; x.slots[i].hash != hash; i = x.next(i) {
		if x.slots[i].hash == 0 {
			return -1
		}
	}
	return i
}

// position returns where a slot is that must exist.
func (x *keyIndex) position(slot keySlot) int {
	i := x.home(slot.hash)
	for x.slots[i] != slot {
		i = x.next(i)
	}
	return i
}

func (x *keyIndex) add(slot keySlot) {
	if x.count++; 8*x.count > 5*len(x.slots) {
		old := x.slots
		x.slots = make([]keySlot, max(2*len(old), 4))
		for _, kept := range old {
			if kept.hash != 0 {
				x.link(kept)
			}
		}
	}
	x.link(slot)
}

func (x *keyIndex) link(slot keySlot) { x.slots[x.seek(0, x.home(slot.hash))] = slot }

// remove closes the gap that it leaves, with the later slots that a search would no longer reach.
func (x *keyIndex) remove(gap int) {
	mask := len(x.slots) - 1
	for i := x.next(gap); x.slots[i].hash != 0; i = x.next(i) {
		if (i-x.home(x.slots[i].hash))&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = keySlot{}
	x.count--
}

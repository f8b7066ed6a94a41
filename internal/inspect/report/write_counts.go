package report

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
)

const (
	// When it has counted so many keys, or bytes of names, writeCounts forgets the less written half.
	mostCountedKeys  = 1 << 18
	mostCountedBytes = 16 << 20
	// countedAhead is how many writes are looked up together, so that their reads of memory overlap.
	countedAhead = 64
)

var countSeed = maphash.MakeSeed()

// writeBatch has the keys of some writes.
type writeBatch struct {
	writes []write
	names  []byte
}

type write struct {
	hash     uint64
	db, size int32
}

func (b *writeBatch) add(db int, name []byte) {
	const oddSpread = 0x9E3779B97F4A7C15
	b.writes = append(b.writes, write{maphash.Bytes(countSeed, name) + uint64(db)*oddSpread | 1, int32(db), int32(len(name))})
	b.names = append(b.names, name...)
}

// writeCounts counts writes by a hash of the key, whose seed is new in each run.
type writeCounts struct {
	slots []countSlot
	// counted has the keys in the order in which they came, and names their names.
	counted        []countedKey
	names          []byte
	writes, keys   int64
	forgotAnything bool
	// touched only keeps the early reads from being optimised away.
	touched uint64
}

// A countSlot is free while its hash is zero.
type countSlot struct {
	hash   uint64
	writes int64
}

type countedKey struct {
	write
	approximate bool
}

// take counts the writes of a batch, and empties it.
func (c *writeCounts) take(b *writeBatch) {
	if c.slots == nil {
		c.slots = make([]countSlot, 1<<10)
	}
	names := b.names
	for some := range slices.Chunk(b.writes, countedAhead) {
		for _, w := range some {
			c.touched += c.slots[w.hash>>1&uint64(len(c.slots)-1)].hash
		}
		for _, w := range some {
			if slot := slotOf(c.slots, w.hash); slot.hash != 0 {
				slot.writes++
			} else {
				c.admit(w, names[:w.size])
			}
			names = names[w.size:]
		}
	}
	c.writes += int64(len(b.writes))
	b.writes, b.names = b.writes[:0], b.names[:0]
}

func slotOf(slots []countSlot, hash uint64) *countSlot {
	for at := hash >> 1; ; at++ {
		if slot := &slots[at&uint64(len(slots)-1)]; slot.hash == hash || slot.hash == 0 {
			return slot
		}
	}
}

func (c *writeCounts) admit(w write, name []byte) {
	switch {
	case len(c.counted) == mostCountedKeys || len(c.names) > mostCountedBytes:
		c.forgetHalf()
	case 2*len(c.counted) == len(c.slots):
		old := c.slots
		c.slots = make([]countSlot, 2*len(old))
		for _, slot := range old {
			if slot.hash != 0 {
				*slotOf(c.slots, slot.hash) = slot
			}
		}
	}
	*slotOf(c.slots, w.hash) = countSlot{w.hash, 1}
	c.counted, c.names = append(c.counted, countedKey{w, c.forgotAnything}), append(c.names, name...)
	c.keys++
}

// bar returns the writes of each counted key, the fewest that any of the n most written has, and how many of those n have that.
func (c *writeCounts) bar(n int) (writes []int64, fewest int64, ties int) {
	writes = make([]int64, len(c.counted))
	for i, key := range c.counted {
		writes[i] = slotOf(c.slots, key.hash).writes
	}
	if n == 0 {
		return writes, math.MaxInt64, 0
	}
	sorted := slices.Clone(writes)
	slices.Sort(sorted)
	most := sorted[len(sorted)-n:]
	ties, _ = slices.BinarySearch(most, most[0]+1)
	return writes, most[0], ties
}

// forgetHalf keeps the more written keys and, of those that tie, the earlier.
func (c *writeCounts) forgetHalf() {
	writes, fewest, ties := c.bar(len(c.counted) / 2)
	counted, names := c.counted, c.names
	c.counted, c.names, c.forgotAnything = counted[:0], names[:0], true
	clear(c.slots)
	for i, key := range counted {
		if writes[i] == fewest {
			ties--
		}
		if writes[i] > fewest || writes[i] == fewest && ties >= 0 {
			*slotOf(c.slots, key.hash) = countSlot{key.hash, writes[i]}
			c.counted, c.names = append(c.counted, key), append(c.names, names[:key.size]...)
		}
		names = names[key.size:]
	}
}

// ranked returns the n most written keys.
func (c *writeCounts) ranked(n int) []WrittenKey {
	n = min(n, len(c.counted))
	writes, fewest, _ := c.bar(n)
	keys, names := []WrittenKey{}, c.names
	for i, key := range c.counted {
		if writes[i] >= fewest {
			keys = append(keys, WrittenKey{int(key.db), Name(names[:key.size]), writes[i], key.approximate})
		}
		names = names[key.size:]
	}
	slices.SortFunc(keys, func(a, b WrittenKey) int {
		if a.Writes != b.Writes {
			return cmp.Compare(b.Writes, a.Writes)
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.DB, b.DB))
	})
	return append([]WrittenKey{}, keys[:n]...)
}

// hot returns the most written keys that stand out: by a hundredth of all writes, or ten times the mean.
func (c *writeCounts) hot(ranked []WrittenKey) map[keyID]int64 {
	const fewest = 50
	hot := map[keyID]int64{}
	for _, key := range ranked[:min(hotKeys, len(ranked))] {
		if key.Writes >= max(fewest, min(c.writes/100, 10*c.writes/c.keys)) {
			hot[keyID{key.DB, string(key.Name)}] = key.Writes
		}
	}
	return hot
}

// Package duphash finds repeated items among very many, from 64-bit hashes of
// them. Equal hashes are only suspects: the caller confirms them on the items.
package duphash

import (
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// table finds the repeated values in a slice, reusing its memory between calls.
type table struct{ slots, parted []uint64 }

// partBits makes a part of a bucket small enough that its slots fit the processor's cache.
const partBits = 12

// appendRepeatedInBucket splits hashes that share their top bits by the bits after those, and searches each part.
func (t *table) appendRepeatedInBucket(repeated, hashes []uint64) []uint64 {
	if len(hashes) <= fewHashes {
		return t.appendRepeated(repeated, hashes)
	}
	width := bits.Len(uint(len(hashes))) - partBits
	partOf := func(h uint64) uint64 { return h << bucketBits >> ((64 - width) & 63) }
	next := make([]int, 1<<width+1)
	for _, h := range hashes {
		next[partOf(h)+1]++
	}
	for i := range next[1:] {
		next[i+1] += next[i]
	}
	t.parted = slices.Grow(t.parted[:0], len(hashes))[:len(hashes)]
	for _, h := range hashes {
		at := &next[partOf(h)]
		t.parted[*at], *at = h, *at+1
	}
	start := 0
	for _, end := range next[:1<<width] {
		repeated, start = t.appendRepeated(repeated, t.parted[start:end]), end
	}
	return repeated
}

func (t *table) appendRepeated(repeated, hashes []uint64) []uint64 {
	size := 4 << bits.Len(uint(len(hashes)))
	t.slots = slices.Grow(t.slots[:0], size)[:size]
	slots := t.slots
	clear(slots)
	mask, start := uint64(size-1), len(repeated)
	for _, h := range hashes {
		stored := max(h, 1) // zero marks a free slot
		i := h & mask
		for slots[i] != 0 && slots[i] != stored {
			i = (i + 1) & mask
		}
		if slots[i] == stored {
			repeated = append(repeated, h)
		}
		slots[i] = stored
	}
	slices.Sort(repeated[start:])
	return repeated[:start+len(slices.Compact(repeated[start:]))]
}

const (
	bucketBits = 8
	buckets    = 1 << bucketBits
	blockLen   = 256
	hashSize   = 8
)

type block = [blockLen]uint64

// Set collects hashes at 8 bytes each. It files them by their top bits, so
// that each part can later be searched inside the processor's cache.
type Set struct {
	filling [buckets][]uint64
	full    [buckets][]*block
	// blocks counts those in full.
	blocks int
	spare  []*block
}

// Add records a hash.
func (s *Set) Add(h uint64) {
	i := h >> (64 - bucketBits)
	if len(s.filling[i]) == cap(s.filling[i]) {
		s.startBlock(i)
	}
	s.filling[i] = append(s.filling[i], h)
}

func (s *Set) startBlock(i uint64) {
	if s.filling[i] != nil {
		if s.filling[i] = thin(s.filling[i]); len(s.filling[i]) < blockLen {
			return
		}
		s.full[i] = append(s.full[i], (*block)(s.filling[i]))
		s.blocks++
	}
	if last := len(s.spare) - 1; last >= 0 {
		s.filling[i], s.spare = s.spare[last][:0], s.spare[:last]
	} else {
		s.filling[i] = new(block)[:0]
	}
}

// thin keeps a few hashes that come again and again from filling memory. If half of a full block would go,
// it leaves two of each, which still shows the repeat. Otherwise it may only change their order.
func thin(hashes []uint64) []uint64 {
	const sample = 32
	if !slices.Contains(hashes[blockLen-1-sample:blockLen-1], hashes[blockLen-1]) {
		return hashes
	}
	slices.Sort(hashes)
	kept := make([]uint64, 0, blockLen/2)
	for i, h := range hashes {
		if i >= 2 && hashes[i-2] == h {
			continue
		}
		if len(kept) == cap(kept) {
			return hashes
		}
		kept = append(kept, h)
	}
	return hashes[:copy(hashes, kept)]
}

// dropFull forgets the hashes in full blocks, and keeps their memory.
func (s *Set) dropFull() {
	for i := range s.full {
		s.spare, s.full[i] = append(s.spare, s.full[i]...), s.full[i][:0]
	}
	s.blocks = 0
}

func (s *Set) appendBucket(dst []uint64, i int) []uint64 {
	for _, b := range s.full[i] {
		dst = append(dst, b[:]...)
	}
	return append(dst, s.filling[i]...)
}

// Repeated returns the hashes that were added more than once.
func (s *Set) Repeated() (repeated []uint64) {
	var search table
	var bucket []uint64
	for i := range buckets {
		bucket = s.appendBucket(bucket[:0], i)
		repeated = search.appendRepeatedInBucket(repeated, bucket)
	}
	return repeated
}

// fewHashes is how many are searched in one table.
const fewHashes = 1 << 15

// Finder is a Set for many searches in turn, most of them small. Those allocate nothing.
type Finder struct {
	few    []uint64
	many   *Set
	search table
}

// Add records a hash.
func (f *Finder) Add(h uint64) {
	if f.few = append(f.few, h); len(f.few) == fewHashes {
		f.spill()
	}
}

func (f *Finder) spill() {
	if f.many == nil {
		f.many = new(Set)
	}
	for _, h := range f.few {
		f.many.Add(h)
	}
	f.few = f.few[:0]
}

// Repeated returns the hashes that were added more than once, and forgets all.
func (f *Finder) Repeated() (repeated []uint64) {
	switch {
	case f.many == nil && len(f.few) <= handful:
		repeated = repeatedInHandful(f.few)
	case f.many == nil:
		repeated = f.search.appendRepeated(nil, f.few)
	default:
		f.spill()
		repeated = f.many.Repeated()
	}
	f.few, f.many = f.few[:0], nil
	return repeated
}

// handful is how many hashes seldom share one of 2,048 bits.
const handful = 64

func repeatedInHandful(hashes []uint64) (repeated []uint64) {
	var seen [32]uint64
	for i, h := range hashes {
		word, bit := &seen[h>>59], uint64(1)<<(h%64)
		if *word&bit != 0 && slices.Contains(hashes[:i], h) {
			repeated = append(repeated, h)
		}
		*word |= bit
	}
	return repeated
}

// OfKey hashes a name in a database. The database cannot go into the seed: xxh3 then gives some pairs of short names one hash.
func OfKey(seed uint64, db int, name []byte) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return xxh3.HashSeed(name, seed) + uint64(db)*odd
}

// Package repeat finds repeated items among very many, from 64-bit hashes of
// them. Equal hashes are only suspects: the caller confirms them on the items.
package repeat

import (
	"math/bits"
	"slices"
)

// table finds the repeated values in a slice, reusing its memory between calls.
type table []uint64

func (t *table) appendRepeated(repeated, hashes []uint64) []uint64 {
	size := 4 << bits.Len(uint(len(hashes)))
	*t = slices.Grow((*t)[:0], size)[:size]
	slots := *t
	clear(slots)
	mask := uint64(size - 1)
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
	return repeated
}

const (
	bucketBits = 8
	blockLen   = 512
)

// Set collects hashes at 8 bytes each. It files them by their top bits, so
// that each part can later be searched inside the processor's cache.
type Set struct {
	filling [1 << bucketBits][]uint64
	full    [1 << bucketBits][][]uint64
}

// Add records a hash.
func (s *Set) Add(h uint64) {
	i := h >> (64 - bucketBits)
	if len(s.filling[i]) == cap(s.filling[i]) {
		s.full[i] = append(s.full[i], s.filling[i])
		s.filling[i] = make([]uint64, 0, blockLen)
	}
	s.filling[i] = append(s.filling[i], h)
}

// Repeated returns the hashes that were added more than once.
func (s *Set) Repeated() []uint64 {
	var (
		search           table
		bucket, repeated []uint64
	)
	for i := range 1 << bucketBits {
		bucket = bucket[:0]
		for _, block := range s.full[i] {
			bucket = append(bucket, block...)
		}
		bucket = append(bucket, s.filling[i]...)
		repeated = search.appendRepeated(repeated, bucket)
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
	if f.many == nil {
		repeated = f.search.appendRepeated(nil, f.few)
	} else {
		f.spill()
		repeated = f.many.Repeated()
	}
	f.few, f.many = f.few[:0], nil
	return repeated
}

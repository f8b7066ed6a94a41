// Package repeat finds repeated items among very many, from 64-bit hashes of
// them. Equal hashes are only suspects: the caller confirms them on the items.
package repeat

import (
	"math/bits"
	"slices"
)

// sortAbove is where a table would cost more memory than sorting costs time.
const sortAbove = 1 << 21

// Finder finds the repeated values in a slice, reusing its memory between calls.
type Finder struct {
	table []uint64
}

// Find returns the hashes that occur more than once. It may reorder hashes.
func (f *Finder) Find(hashes []uint64) []uint64 {
	var repeated []uint64
	if len(hashes) > sortAbove {
		slices.Sort(hashes)
		for i, h := range hashes[1:] {
			if h == hashes[i] {
				repeated = append(repeated, h)
			}
		}
		return repeated
	}
	size := 4 << bits.Len(uint(len(hashes)))
	f.table = slices.Grow(f.table[:0], size)[:size]
	table := f.table
	clear(table)
	mask := uint64(size - 1)
	for _, h := range hashes {
		stored := max(h, 1) // zero marks a free slot
		i := h & mask
		for table[i] != 0 && table[i] != stored {
			i = (i + 1) & mask
		}
		if table[i] == stored {
			repeated = append(repeated, h)
		}
		table[i] = stored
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
		finder           Finder
		bucket, repeated []uint64
	)
	for i := range 1 << bucketBits {
		bucket = bucket[:0]
		for _, block := range s.full[i] {
			bucket = append(bucket, block...)
		}
		bucket = append(bucket, s.filling[i]...)
		repeated = append(repeated, finder.Find(bucket)...)
	}
	return repeated
}

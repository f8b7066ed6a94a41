// Package repeat finds repeated items among very many, from 64-bit hashes of
// them. Equal hashes are only suspects: the caller confirms them on the items.
package repeat

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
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
	buckets    = 1 << bucketBits
	blockLen   = 256
	// mostSearches bounds memory: each takes up to a thirtieth of what the hashes do.
	mostSearches = 4
)

// Set collects hashes at 8 bytes each. It files them by their top bits, so
// that each part can later be searched inside the processor's cache.
type Set struct {
	filling [buckets][]uint64
	full    [buckets][]*[blockLen]uint64
}

// Add records a hash.
func (s *Set) Add(h uint64) {
	i := h >> (64 - bucketBits)
	if len(s.filling[i]) == cap(s.filling[i]) {
		if s.filling[i] != nil {
			s.full[i] = append(s.full[i], (*[blockLen]uint64)(s.filling[i]))
		}
		s.filling[i] = make([]uint64, 0, blockLen)
	}
	s.filling[i] = append(s.filling[i], h)
}

// Repeated returns, in no order, the hashes that were added more than once to the sets taken together.
func Repeated(sets ...*Set) []uint64 {
	var (
		group sync.WaitGroup
		next  atomic.Int32
	)
	found := make([][]uint64, min(runtime.GOMAXPROCS(0), mostSearches))
	for searcher := range found {
		group.Go(func() {
			var search table
			var bucket []uint64
			for i := next.Add(1) - 1; i < buckets; i = next.Add(1) - 1 {
				bucket = bucket[:0]
				for _, s := range sets {
					for _, block := range s.full[i] {
						bucket = append(bucket, block[:]...)
					}
					bucket = append(bucket, s.filling[i]...)
				}
				found[searcher] = search.appendRepeated(found[searcher], bucket)
			}
		})
	}
	group.Wait()
	return slices.Concat(found...)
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
		repeated = Repeated(f.many)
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

package selection

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/prefetch"
)

// A List is a set of exact names, which notes those that it has been asked for. Each stands for an item, which is a number.
// Once it is filled and [List.Settle] has been called, several goroutines may use it. An empty list picks no key.
//
// It keeps 95 bits of a seeded hash in the place of each name, so that a lookup reads memory only once.
// Among ten million names and a billion keys, the odds of one false match are under 1 in 10^12.
type List struct {
	seed  uint64
	table []listed
	used  int
	// sieve has three bits for each name. It stays in the processor's cache, and turns most other keys away.
	sieve []uint64
	// waiting holds names whose place in the table is on its way from memory.
	waiting []waitingName
	// owns has a bit for each item that was the first to have one of its names, and met for each that was asked for.
	owns, met []uint64
	sum       uint64
}

// A listed is one name. The lowest bit of check is set, so that the zero value is a free place.
type listed struct {
	hash        uint64
	check, item uint32
}

type waitingName struct {
	listed
	// unseeded is the same in every run.
	unseeded uint64
}

const mostWaiting = 32

// NewList returns an empty list with room for so many names.
func NewList(names int) *List {
	l := &List{seed: rand.Uint64()}
	l.resize(names)
	return l
}

func (l *List) resize(names int) {
	old := l.table
	l.table, l.sieve = make([]listed, names+names/2+2*mostWaiting), make([]uint64, names/8+mostWaiting)
	for _, name := range old {
		if name.check != 0 {
			l.put(l.find(name), name)
		}
	}
}

func listedAs(hash xxh3.Uint128, item int) listed {
	return listed{hash.Hi, uint32(hash.Lo) | 1, uint32(item)}
}

func (n listed) indexIn(size int) int {
	index, _ := bits.Mul64(n.hash, uint64(size))
	return int(index)
}

func (n listed) sieveBits() uint64 { return 1<<(n.hash&63) | 1<<(n.hash>>6&63) | 1<<(n.hash>>12&63) }

// find returns the place of a name, or the free one that it would take.
func (l *List) find(name listed) *listed {
	for i := name.indexIn(len(l.table)); ; i++ {
		if i == len(l.table) {
			i = 0
		}
		if place := &l.table[i]; place.check == 0 || place.hash == name.hash && place.check == name.check {
			return place
		}
	}
}

func (l *List) put(place *listed, name listed) {
	*place = name
	l.sieve[name.indexIn(len(l.sieve))] |= name.sieveBits()
}

// Add makes a name stand for an item, unless it stands for another already.
func (l *List) Add(name string, item int) {
	for item/64 >= len(l.owns) {
		l.owns, l.met = append(l.owns, 0), append(l.met, 0)
	}
	entry := listedAs(xxh3.HashString128Seed(name, l.seed), item)
	l.prefetch(entry)
	if l.waiting = append(l.waiting, waitingName{entry, xxh3.HashString(name)}); len(l.waiting) == mostWaiting {
		l.Settle()
	}
}

// Settle completes the calls of [List.Add].
func (l *List) Settle() {
	if 4*(l.used+len(l.waiting)) > 3*len(l.table) {
		l.resize(len(l.table))
	}
	for _, name := range l.waiting {
		if place := l.find(name.listed); place.check == 0 {
			l.put(place, name.listed)
			l.owns[name.item/64] |= 1 << (name.item % 64)
			l.used, l.sum = l.used+1, l.sum+name.unseeded
		}
	}
	l.waiting = l.waiting[:0]
}

func (l *List) mayHave(name listed) bool {
	return l.sieve[name.indexIn(len(l.sieve))]&name.sieveBits() == name.sieveBits()
}

func (l *List) prefetch(name listed) {
	const likelyProbes = 4
	i := name.indexIn(len(l.table))
	prefetch.Slice(l.table[i:min(i+likelyProbes, len(l.table))])
}

// Has reports whether a name is on the list.
func (l *List) Has(key []byte) bool {
	name := listedAs(xxh3.Hash128Seed(key, l.seed), 0)
	if !l.mayHave(name) {
		return false
	}
	place := l.find(name)
	if place.check != 0 {
		atomic.OrUint64(&l.met[place.item/64], 1<<(place.item%64))
	}
	return place.check != 0
}

// String is the same for lists of the same names, in any order. A nil list has one too.
func (l *List) String() string {
	if l == nil {
		return "no list"
	}
	return fmt.Sprintf("a list with the hash %x", l.sum)
}

// Item reports whether any name stands for an item, and whether [List.Has] has found one of those.
func (l *List) Item(item int) (isListed, isMet bool) {
	if item/64 >= len(l.owns) {
		return false, false
	}
	return l.owns[item/64]>>(item%64)&1 != 0, atomic.LoadUint64(&l.met[item/64])>>(item%64)&1 != 0
}

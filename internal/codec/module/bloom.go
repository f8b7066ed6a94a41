package module

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/murmur"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	bloomName    = "MBbloom--"
	bloomVersion = 4
)

// The options of a Bloom filter.
const (
	bloomUnrounded = 1 // its size is not rounded to a power of two
	bloomWideHash  = 4
	bloomFixed     = 8 // NONSCALING
)

// mostHashes is above what the smallest float, as an error rate, asks for.
const mostHashes = 1100

// Bloom is a Bloom filter of RedisBloom: a chain of sub-filters, of which the last takes new items.
type Bloom struct {
	version                int
	items, options, growth uint64
	layers                 []bloomLayer
}

type bloomLayer struct {
	capacity, items, hashes, bits uint64
	// log2Bits is set in old filters, and then gives the modulus.
	log2Bits               uint64
	errorRate, bitsPerItem float64
	array                  []byte
}

func decodeBloom(r *reader) Content {
	b := &Bloom{version: r.version, items: r.uint()}
	layers := r.count()
	b.options, b.growth = r.uintSince(2, 0), r.uintSince(4, 2)
	for range layers {
		l := bloomLayer{capacity: r.uint(), errorRate: r.float(), hashes: r.uint(), bitsPerItem: r.float()}
		l.bits, l.log2Bits = r.uintSince(1, uint64(float64(l.capacity)*l.bitsPerItem)), r.uintSince(1, 0)
		l.array, l.items = r.text(), r.uint()
		r.require(l.isSound())
		b.layers = append(b.layers, l)
	}
	r.require(layers > 0)
	return b
}

func (l *bloomLayer) isSound() bool {
	return l.capacity > 0 && l.hashes > 0 && l.hashes <= mostHashes && l.errorRate > 0 && l.errorRate < 1 &&
		l.modulus() > 0 && l.modulus() <= 8*uint64(len(l.array))
}

func (l *bloomLayer) modulus() uint64 {
	if l.log2Bits > 0 {
		return 1 << l.log2Bits
	}
	return l.bits
}

// hash returns the first of an item's positions and the step between them.
func (b *Bloom) hash(item []byte) (position, step uint64) {
	if b.options&bloomWideHash == 0 {
		first := murmur.Sum32(item, 0x9747B28C)
		return uint64(first), uint64(murmur.Sum32(item, first))
	}
	position = murmur.Sum64(item, 0xC6A4A7935BD1E995)
	return position, murmur.Sum64(item, position)
}

func (l *bloomLayer) has(position, step uint64) bool {
	for i := range l.hashes {
		if p := (position + i*step) % l.modulus(); l.array[p/8]>>(p%8)&1 == 0 {
			return false
		}
	}
	return true
}

// Has implements Filter.
func (b *Bloom) Has(item []byte) bool { return b.has(b.hash(item)) }

func (b *Bloom) has(position, step uint64) bool {
	for i := range slices.Backward(b.layers) {
		if b.layers[i].has(position, step) {
			return true
		}
	}
	return false
}

// Load works the error rate out from the bits that are set.
func (b *Bloom) Load() Load {
	load := Load{Items: b.items, Growths: len(b.layers) - 1, PlannedErrorRate: b.layers[0].errorRate}
	if b.version == bloomVersion && b.options&bloomFixed == 0 {
		load.PlannedErrorRate *= 2 // The other half is left for later sub-filters.
	}
	for _, l := range b.layers {
		share := min(float64(onesIn(l.array))/float64(l.modulus()), 1)
		load.Capacity += l.capacity
		load.ErrorRate += (1 - load.ErrorRate) * math.Pow(share, float64(l.hashes))
	}
	return load
}

func onesIn(array []byte) (ones int) {
	for ; len(array) >= 8; array = array[8:] {
		ones += bits.OnesCount64(binary.LittleEndian.Uint64(array))
	}
	for _, b := range array {
		ones += bits.OnesCount8(b)
	}
	return ones
}

// expansion is 0 for a filter that cannot grow.
func (b *Bloom) expansion() uint64 {
	if b.options&bloomFixed != 0 {
		return 0
	}
	return b.growth
}

// View implements Content.
func (b *Bloom) View() View {
	return View{Title: "Bloom filter", Facts: append(b.Load().facts(), Fact{"expansion", uintCell(b.expansion())})}
}

func (b *Bloom) parts(yield PartFunc) error {
	var capacity uint64
	sum := sha256.New()
	for _, l := range b.layers {
		capacity += l.capacity
		sum.Write(fmt.Append(nil, b.options&bloomWideHash, l.capacity, l.items, l.errorRate, l.hashes, l.modulus(), len(l.array), ";"))
		sum.Write(l.array)
	}
	yield(PartValue, nil, fmt.Appendf(nil, "Bloom filter, items %d, capacity %d, expansion %d, hash %.12x", b.items, capacity, b.expansion(), sum.Sum(nil)))
	return nil
}

// Encode implements Editable, for a filter for which IsCurrent holds.
func (b *Bloom) Encode() (rdb.Value, error) {
	var w writer
	w.uint(b.items, uint64(len(b.layers)), b.options, b.growth)
	for _, l := range b.layers {
		w.uint(l.capacity)
		w.float(l.errorRate)
		w.uint(l.hashes)
		w.float(l.bitsPerItem)
		w.uint(l.bits, l.log2Bits)
		w.text(l.array)
		w.uint(l.items)
	}
	return rdb.NewModuleValue(bloomName, bloomVersion, w)
}

// Clone implements Editable.
func (b *Bloom) Clone() Editable {
	clone := *b
	clone.layers = slices.Clone(b.layers)
	for i, l := range b.layers {
		clone.layers[i].array = bytes.Clone(l.array)
	}
	return &clone
}

// Size implements Editable.
func (b *Bloom) Size() (size int64) {
	for _, l := range b.layers {
		size += int64(len(l.array))
	}
	return size
}

package module

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// Allocator returns so many zero bytes, or fails if they would take too much memory.
type Allocator func(size float64) ([]byte, error)

var (
	// ErrFull is for an item that a filter which cannot grow has no room for.
	ErrFull = errors.New("the filter is full")
	// ErrHeader is for the first chunk of BF.LOADCHUNK or CF.LOADCHUNK.
	ErrHeader = errors.New("its header is not laid out as RedisBloom is known to do it")
)

// NewBloom returns an empty filter. With an expansion of 0 it cannot grow.
func NewBloom(errorRate float64, capacity, expansion uint64, allocate Allocator) (*Bloom, error) {
	const defaultGrowth = 2
	b := &Bloom{version: bloomVersion, options: bloomUnrounded | bloomWideHash, growth: expansion}
	if expansion == 0 {
		b.options, b.growth = b.options|bloomFixed, defaultGrowth
	} else {
		errorRate /= 2
	}
	return b, b.addLayer(float64(capacity), errorRate, allocate)
}

func (b *Bloom) addLayer(capacity, errorRate float64, allocate Allocator) (err error) {
	const ln2, ln2Squared = 0.693147180559945, 0.480453013918201 // as rounded by the module
	if errorRate == 0 {
		return ErrFull
	}
	l := bloomLayer{capacity: uint64(capacity), errorRate: errorRate, bitsPerItem: -math.Log(errorRate) / ln2Squared}
	words := math.Ceil(max(1, math.Trunc(capacity*l.bitsPerItem)) / 64)
	if l.array, err = allocate(8 * words); err == nil {
		l.hashes, l.bits = uint64(math.Ceil(ln2*l.bitsPerItem)), 8*uint64(len(l.array))
		b.layers = append(b.layers, l)
	}
	return err
}

// IsCurrent reports whether the filter is of the kind that RedisBloom creates today. Only that may be changed.
func (b *Bloom) IsCurrent() bool {
	return b.version == bloomVersion && b.options&^bloomFixed == bloomUnrounded|bloomWideHash && (b.growth > 0 || b.options&bloomFixed != 0)
}

// Add adds an item, unless the filter seems to have it.
func (b *Bloom) Add(item []byte, allocate Allocator) error {
	position, step := b.hash(item)
	if b.has(position, step) {
		return nil
	}
	if last := &b.layers[len(b.layers)-1]; last.items >= last.capacity {
		if b.options&bloomFixed != 0 {
			return ErrFull
		}
		if err := b.addLayer(float64(last.capacity)*float64(b.growth), last.errorRate/2, allocate); err != nil {
			return err
		}
	}
	l := &b.layers[len(b.layers)-1]
	for i := range l.hashes {
		p := (position + i*step) % l.modulus()
		l.array[p/8] |= 1 << (p % 8)
	}
	l.items++
	b.items++
	return nil
}

// BloomFromHeader returns the filter, with no bit set, that the first chunk of BF.LOADCHUNK describes.
func BloomFromHeader(chunk []byte, allocate Allocator) (*Bloom, error) {
	var head struct {
		Items                   uint64
		Layers, Options, Growth uint32
	}
	var layer struct {
		Bytes, Bits, Items     uint64
		ErrorRate, BitsPerItem float64
		Hashes                 uint32
		Capacity               uint64
		Log2Bits               uint8
	}
	r := bytes.NewReader(chunk)
	if binary.Read(r, binary.LittleEndian, &head) != nil || head.Layers == 0 {
		return nil, ErrHeader
	}
	b := &Bloom{version: bloomVersion, items: head.Items, options: uint64(head.Options), growth: uint64(head.Growth)}
	for range head.Layers {
		if binary.Read(r, binary.LittleEndian, &layer) != nil {
			return nil, ErrHeader
		}
		array, err := allocate(float64(layer.Bytes))
		if err != nil {
			return nil, err
		}
		l := bloomLayer{layer.Capacity, layer.Items, uint64(layer.Hashes), layer.Bits, uint64(layer.Log2Bits), layer.ErrorRate, layer.BitsPerItem, array}
		b.layers = append(b.layers, l)
		if !l.isSound() {
			return nil, ErrHeader
		}
	}
	if r.Len() > 0 {
		return nil, ErrHeader
	}
	return b, nil
}

// LoadChunk copies a chunk to an offset in the sub-filters laid end to end. It reports whether it fits in one.
func (b *Bloom) LoadChunk(offset uint64, chunk []byte) bool {
	arrays := make([][]byte, len(b.layers))
	for i, l := range b.layers {
		arrays[i] = l.array
	}
	return loadChunk(arrays, offset, chunk)
}

func loadChunk(arrays [][]byte, offset uint64, chunk []byte) bool {
	for _, array := range arrays {
		if size := uint64(len(array)); offset >= size {
			offset -= size
			continue
		}
		fits := len(chunk) <= len(array[offset:])
		if fits {
			copy(array[offset:], chunk)
		}
		return fits
	}
	return false
}

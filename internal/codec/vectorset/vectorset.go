// Package vectorset reads the vector sets of Redis 8, the one kind of module
// data whose layout is known. It passes over their search graph, which is
// random and so differs between equal sets.
package vectorset

import (
	"errors"

	"github.com/rdbtool/rdbtool/rdb"
)

// Set is what a vector set says about itself.
type Set struct {
	Dimensions, Count uint64
	// Quantization is 0 for 32-bit floats, 1 for bytes and 2 for bits.
	Quantization uint8
	// Links is the M of VADD: how many neighbours a node has in a layer of the graph.
	Links uint16
	// Projection is the matrix that reduces new vectors, if there is one.
	Projection []byte
}

// Element is a member of a set. Its bytes are lent until the callback returns.
type Element struct {
	Name, Attributes []byte
	// Vector is scaled to length 1, and quantized.
	Vector []byte
	// Scale holds the 32-bit floats that undo both: the range, then the original length.
	Scale uint64
}

const (
	hasProjection = 1
	hasAttributes = 2
)

var errLayout = errors.New("a vector set is not laid out as Redis 8 does it")

// Is reports whether v is a vector set that Read understands.
func Is(v *rdb.Value) bool {
	if v.Type() != rdb.TypeModule {
		return false
	}
	name, version, err := v.Module()
	return err == nil && name == "vectorset" && version == 0
}

// The items of a set, in the order that they come. From wantName on they repeat for each element.
type want uint8

const (
	wantDimensions want = iota
	wantCount
	wantQuantization
	wantFlags
	wantInputDimensions
	wantProjection
	wantName
	wantAttributes
	wantVector
	wantWordCount
	wantWord
)

type reader struct {
	yield func(*Element)
	want  want

	set                Set
	element            Element
	flags, words, read uint64
}

// Read calls yield for each element of a value for which Is holds.
func Read(v *rdb.Value, yield func(*Element)) (Set, error) {
	r := reader{yield: yield}
	err := v.ModuleItems(r.take)
	if err == nil && (r.want != wantName || r.read != r.set.Count) {
		err = &rdb.FormatError{Err: errLayout}
	}
	return r.set, err
}

func (r *reader) take(item rdb.ModuleItem) error {
	if item.IsText != (r.want >= wantProjection && r.want <= wantVector) {
		return &rdb.FormatError{Err: errLayout}
	}
	el, next := &r.element, r.want+1
	switch r.want {
	case wantDimensions:
		r.set.Dimensions = item.Bits
	case wantCount:
		r.set.Count = item.Bits
	case wantQuantization:
		r.set.Quantization, r.set.Links = uint8(item.Bits), uint16(item.Bits>>8)
	case wantFlags:
		if r.flags = item.Bits; r.flags&hasProjection == 0 {
			next = wantName
		}
	case wantInputDimensions: // follows from the size of the projection
	case wantProjection:
		r.set.Projection = append(r.set.Projection, item.Text...)
	case wantName:
		if el.Name = append(el.Name[:0], item.Text...); r.flags&hasAttributes == 0 {
			next = wantVector
		}
	case wantAttributes:
		el.Attributes = append(el.Attributes[:0], item.Text...)
	case wantVector:
		el.Vector = append(el.Vector[:0], item.Text...)
	case wantWordCount:
		r.words = item.Bits
	case wantWord:
		next = wantWord
		if r.words--; r.words == 0 {
			el.Scale, next = item.Bits, wantName
			r.read++
			r.yield(el)
		}
	}
	r.want = next
	return nil
}

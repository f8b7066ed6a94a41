package module

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/rdbtool/rdbtool/rdb"
)

// vectorSet is a vector set of Redis 8. Its elements stay in the value, since they can take gigabytes.
// Its search graph is passed over: that is random, and so differs between equal sets.
type vectorSet struct {
	value             *rdb.Value
	dimensions, count uint64
	// quantization is 0 for 32-bit floats, 1 for bytes and 2 for bits.
	quantization uint8
	// links is the M of VADD: how many neighbours a node has in a layer of the graph.
	links uint16
	// projection is the matrix that reduces new vectors, if there is one.
	projection []byte
}

// vectorElement is a member of a set. Its bytes are lent until the callback returns.
type vectorElement struct {
	name, attributes []byte
	// vector is scaled to length 1, and quantized.
	vector []byte
	// scale holds the 32-bit floats that undo both: the range, then the original length.
	scale uint64
}

func decodeVectorSet(v *rdb.Value, _ int) (Content, error) {
	set, err := readVectorSet(v, func(*vectorElement) error { return nil })
	if err != nil {
		return nil, err
	}
	return &set, nil
}

func (s *vectorSet) View() View {
	return View{
		Title: "vector set",
		Facts: []Fact{{"vectors", uintCell(s.count)}, {"dimensions", uintCell(s.dimensions)}},
		Tables: []Table{{"elements", []string{"name", "attributes"}, func(yield func(...Cell) error) error {
			_, err := readVectorSet(s.value, func(el *vectorElement) error { return yield(textCell(el.name), textCell(el.attributes)) })
			return err
		}}},
	}
}

func (s *vectorSet) parts(yield PartFunc) error {
	var content []byte
	_, err := readVectorSet(s.value, func(el *vectorElement) error {
		content = binary.BigEndian.AppendUint64(append(content[:0], el.vector...), el.scale)
		content = fmt.Appendf(content[:0], "vector hash %.8x", sha256.Sum256(content))
		if len(el.attributes) > 0 {
			content = append(append(content, ", attributes "...), el.attributes...)
		}
		yield(PartMember, el.name, content)
		return nil
	})
	about := fmt.Appendf(nil, "vectorset, dimensions %d, quantization %d", s.dimensions, s.quantization)
	if len(s.projection) > 0 {
		about = fmt.Appendf(about, ", projection hash %.8x", sha256.Sum256(s.projection))
	}
	yield(PartValue, nil, about)
	return err
}

func digestVectorSet(v *rdb.Value, yield func(sequence ...[]byte)) error {
	set, err := readVectorSet(v, func(el *vectorElement) error {
		if len(el.attributes) > 0 {
			yield(el.vector, el.name, el.attributes)
		} else {
			yield(el.vector, el.name)
		}
		return nil
	})
	yield(uintCell(set.count).Bytes, uintCell(set.dimensions).Bytes)
	return err
}

// vectorSetMemory adds the search graph, which takes far more in memory than in a file.
func vectorSetMemory(v *rdb.Value, heap Heap) (int64, error) {
	const header, node, pointer = 1400, 450, 8
	var size int64
	set, err := readVectorSet(v, func(el *vectorElement) error {
		size += node + heap.Block(int64(len(el.vector))) + heap.String(int64(len(el.name)))
		if len(el.attributes) > 0 {
			const objectHeader = 16
			size += objectHeader + heap.String(int64(len(el.attributes)))
		}
		return nil
	})
	// A node has twice the links in the lowest layer, and on average a third of a layer more.
	links := heap.Block(2*pointer*int64(set.links)) + heap.Block(pointer*int64(set.links))/3
	return header + size + int64(set.count)*links + int64(len(set.projection)), err
}

// The flags of a vector set.
const (
	hasProjection = 1
	hasAttributes = 2
)

// The items of a set, in the order that they come. From wantName on they repeat for each element.
type vectorItem uint8

const (
	wantDimensions vectorItem = iota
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

type vectorReader struct {
	yield func(*vectorElement) error
	want  vectorItem

	set                vectorSet
	element            vectorElement
	flags, words, read uint64
}

func readVectorSet(v *rdb.Value, yield func(*vectorElement) error) (vectorSet, error) {
	r := vectorReader{yield: yield, set: vectorSet{value: v}}
	err := v.ModuleItems(r.take)
	if err == nil && (r.want != wantName || r.read != r.set.count) {
		err = ErrOpaque
	}
	return r.set, err
}

func (r *vectorReader) take(item rdb.ModuleItem) error {
	if item.IsText != (r.want >= wantProjection && r.want <= wantVector) {
		return ErrOpaque
	}
	el, next := &r.element, r.want+1
	switch r.want {
	case wantDimensions:
		r.set.dimensions = item.Bits
	case wantCount:
		r.set.count = item.Bits
	case wantQuantization:
		r.set.quantization, r.set.links = uint8(item.Bits), uint16(item.Bits>>8)
	case wantFlags:
		if r.flags = item.Bits; r.flags&hasProjection == 0 {
			next = wantName
		}
	case wantInputDimensions: // follows from the size of the projection
	case wantProjection:
		r.set.projection = append(r.set.projection, item.Text...)
	case wantName:
		el.name = append(el.name[:0], item.Text...)
		if r.flags&hasAttributes == 0 {
			next = wantVector
		}
	case wantAttributes:
		el.attributes = append(el.attributes[:0], item.Text...)
	case wantVector:
		el.vector = append(el.vector[:0], item.Text...)
	case wantWordCount:
		r.words = item.Bits
	case wantWord:
		next = wantWord
		if r.words--; r.words == 0 {
			el.scale, r.want = item.Bits, wantName
			r.read++
			return r.yield(el)
		}
	}
	r.want = next
	return nil
}

package memory

import (
	"math"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/rdb"
)

// elementSum adds up a collection both packed and unpacked, as only its end tells which a server chooses.
type elementSum struct {
	typ              rdb.Type
	count, longest   int64
	packed, unpacked int64
	// intWidth is the bytes that the widest item takes in an intset, or notIntegers.
	intWidth int64
	expiring int64
	slice    arraySlice
}

const notIntegers = math.MaxInt64

func (m *Estimator) walkedSize(v *rdb.Value) (Size, error) {
	m.blocks, m.elements = blockSum{}, elementSum{typ: v.Type(), packed: m.emptyContainer()}
	if err := v.Elements(m.onElement); err != nil {
		return Size{}, err
	}
	s := &m.elements
	n := s.count
	switch s.typ {
	case rdb.TypeList:
		m.blocks.add(private.Block{Size: s.packed})
		return m.list(n), nil
	case rdb.TypeSet:
		switch {
		case n <= m.packing.IntsetMembers && s.intWidth != notIntegers:
			return Size{alloc(8 + n*s.intWidth), n, Intset}, nil
		case !m.packing.Set.allows(n, s.longest) || !m.packedSets:
			return Size{m.tableHeader + m.setTable(n) + s.unpacked, n, Hashtable}, nil
		}
	case rdb.TypeSortedSet:
		if !m.packing.SortedSet.allows(n, s.longest) {
			const header = 16 + 32 + 640 // the pair, the skiplist, and a head node with every level
			return Size{header + m.tableHeader + m.zsetTable(n) + s.unpacked, n, Skiplist}, nil
		}
	case rdb.TypeHash:
		switch {
		case !m.packing.Hash.allows(n, s.longest) || s.expiring > 0 && !m.packedExpiries:
			return Size{m.tableHeader + m.hashTable(n) + s.unpacked, n, Hashtable}, nil
		case s.expiring > 0:
			return Size{expiryHeader + alloc(s.packed+2*n+8*s.expiring), n, ListpackEx}, nil
		}
	default:
		return Size{s.unpacked + s.slice.size() + s.slice.directory(), n, SlicedArray}, nil
	}
	return Size{alloc(s.packed), n, m.container}, nil
}

func (m *Estimator) addElement(el *rdb.Element) error {
	s, length := &m.elements, int64(len(el.Data))
	s.count++
	switch s.typ {
	case rdb.TypeList:
		before := s.packed
		m.pack(el.Data)
		if s.packed > largestListNode && s.count > 1 {
			m.blocks.add(private.Block{Size: before})
			s.packed += m.emptyContainer() - before
		}
	case rdb.TypeSet:
		s.unpacked += text(length)
		if s.count <= max(m.packing.IntsetMembers, m.packing.Set.Elements) {
			m.pack(el.Data)
		}
	case rdb.TypeSortedSet:
		s.unpacked += m.member(length)
		if s.count <= m.packing.SortedSet.Elements {
			m.pack(el.Data)
			m.packScore(el.Score)
		}
	case rdb.TypeHash:
		s.unpacked += m.field(int64(len(el.Field)), length, el.HasExpiry)
		if s.count <= m.packing.Hash.Elements {
			m.pack(el.Field)
			m.pack(el.Data)
		}
		if el.HasExpiry {
			s.expiring++
		}
	default:
		s.unpacked += s.slice.add(el.Index)
		// Numbers and short strings lie in the slot itself.
		if _, isInt := packed.ParseInt(el.Data); !isInt && length >= pointer {
			s.unpacked += alloc(length + 2)
		}
	}
	return nil
}

func (m *Estimator) pack(item []byte) {
	s, length := &m.elements, int64(len(item))
	n, isInt := packed.ParseInt(item)
	s.packed += m.item(length, n, isInt)
	s.longest = max(s.longest, length)
	switch {
	case !isInt:
		s.intWidth = notIntegers
	case n == int64(int16(n)):
		s.intWidth = max(s.intWidth, 2)
	case n == int64(int32(n)):
		s.intWidth = max(s.intWidth, 4)
	default:
		s.intWidth = max(s.intWidth, 8)
	}
}

func (m *Estimator) packScore(f float64) {
	if f == math.Trunc(f) && math.Abs(f) <= 1<<62 {
		m.elements.packed += m.item(0, int64(f), true)
		return
	}
	m.text = score.Append(m.text[:0], f)
	m.elements.packed += m.item(int64(len(m.text)), 0, false)
}

// arraySlice is the run of 4096 indexes of an array that is being filled.
type arraySlice struct {
	first, last uint64
	count       int64
}

const sliceBits = 12

// add notes an index. If it starts a new slice, it returns the size of the one before.
func (s *arraySlice) add(index uint64) (finished int64) {
	if s.count == 0 || index>>sliceBits != s.first>>sliceBits {
		finished = s.size()
		*s = arraySlice{first: index}
	}
	s.first, s.last = min(s.first, index), max(s.last, index)
	s.count++
	return finished
}

func (s *arraySlice) size() int64 {
	const header, mostSparse = 24, 10
	switch {
	case s.count == 0:
		return 0
	case s.count <= mostSparse:
		return alloc(header + max(s.count, 4)*(2+pointer))
	}
	return alloc(header + pointer*powerOfTwo(int64(s.last-s.first)+1))
}

// directory returns the bytes that lead to the slices, given the last.
func (s *arraySlice) directory() int64 {
	const header, mostFlat = 96, 2048
	return header + pointer*powerOfTwo(int64(min(s.last>>sliceBits+1, mostFlat)))
}

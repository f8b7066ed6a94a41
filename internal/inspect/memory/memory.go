// Package memory estimates the RAM that a key takes once a server has loaded it.
//
// It models 64-bit servers with jemalloc and default settings. A collection that
// is packed in the RDB is taken to stay packed, since its writer's settings allowed it.
package memory

import (
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/rdb"
)

// Encoding is how a server holds a value in memory.
type Encoding uint8

// The encodings, of which there are Encodings.
const (
	Int Encoding = iota
	Embstr
	Raw
	Ziplist
	Listpack
	ListpackEx
	Intset
	Quicklist
	Hashtable
	Skiplist
	Stream
	SlicedArray
	Module
	Encodings
)

// String returns the answer to OBJECT ENCODING, or "module".
func (e Encoding) String() string {
	return [...]string{
		"int", "embstr", "raw", "ziplist", "listpack", "listpackex", "intset",
		"quicklist", "hashtable", "skiplist", "stream", "sliced-array", "module",
	}[e]
}

// Size describes a key in memory.
type Size struct {
	// Bytes covers the name, the expiry time and the value. See also [Tables].
	Bytes int64
	// Length is that of [rdb.Value.Len]: elements, or the bytes of a string.
	Length   int64
	Encoding Encoding
}

// Estimator sizes keys for one target, without allocating. Each goroutine needs its own.
type Estimator struct {
	layout
	packing Packing
	// repacks is set if packing is a real server's, which also unpacks what is too large for it.
	repacks bool
	text    []byte

	blocks   blockSum
	elements elementSum
	// The callbacks are bound once, because binding allocates.
	onBlock   func(private.Block)
	onElement func(*rdb.Element) error
}

// New returns an estimator for the given server.
func New(target rdb.Target) *Estimator {
	m := &Estimator{layout: layoutOf(target), packing: DefaultPacking}
	m.onBlock, m.onElement = m.blocks.add, m.addElement
	return m
}

// NewConfigured returns an estimator for a server whose settings are known.
func NewConfigured(target rdb.Target, packing Packing) *Estimator {
	m := New(target)
	m.packing, m.repacks = packing, true
	return m
}

// Estimate sizes an entry of [rdb.KindKey]. It fails on damage in the part of the value that it reads.
func (m *Estimator) Estimate(e *rdb.Entry) (Size, error) {
	var (
		size Size
		err  error
	)
	switch v := &e.Value; v.Encoding() {
	case rdb.EncodingString:
		return m.stringSize(e)
	case rdb.EncodingSetListpack:
		size, err = m.packedSize(v, 1, m.container)
		if !m.packedSets {
			size, err = m.walkedSize(v)
		}
	case rdb.EncodingSetIntset:
		size, err = m.packedSize(v, 1, Intset)
	case rdb.EncodingHashListpack, rdb.EncodingHashZiplist, rdb.EncodingSortedSetListpack, rdb.EncodingSortedSetZiplist:
		size, err = m.packedSize(v, 2, m.container)
	case rdb.EncodingHashListpackTTL, rdb.EncodingHashListpackTTLDraft:
		size, err = m.packedSize(v, 3, ListpackEx)
		if !m.packedExpiries {
			size, err = m.walkedSize(v)
		}
	case rdb.EncodingListQuicklist, rdb.EncodingListQuicklistZiplist:
		size, err = m.quicklistSize(v)
	case rdb.EncodingModule:
		size, err = m.moduleSize(v)
	default:
		if v.Type() == rdb.TypeStream {
			size, err = m.streamSize(v)
		} else {
			size, err = m.walkedSize(v)
		}
	}
	if m.repacks && err == nil && m.mayUnpack(e.Value.Type(), size) {
		size, err = m.walkedSize(&e.Value)
	}
	size.Bytes += m.key(e, 0)
	return size, err
}

func (m *Estimator) mayUnpack(typ rdb.Type, size Size) bool {
	switch {
	case size.Encoding == Intset:
		return size.Length > m.packing.IntsetMembers
	case size.Encoding != m.container && size.Encoding != ListpackEx:
		return false
	case typ == rdb.TypeHash:
		return size.Length > m.packing.Hash.Elements
	case typ == rdb.TypeSet:
		return size.Length > m.packing.Set.Elements
	}
	return typ == rdb.TypeSortedSet && size.Length > m.packing.SortedSet.Elements
}

func (m *Estimator) stringSize(e *rdb.Entry) (size Size, err error) {
	const longestInteger, sharedBelow = 1 + len("-9223372036854775808"), 10000
	if e.Value.Size() > int64(longestInteger) {
		size.Length, err = e.Value.Len()
	} else {
		m.text, err = e.Value.AppendString(m.text[:0])
		size.Length = int64(len(m.text))
		if n, ok := packed.ParseInt(m.text); ok {
			size.Bytes, size.Encoding = m.key(e, 0), Int
			// A server that tracks the use of keys needs an object for each.
			if m.sharedIntegers && n >= 0 && n < sharedBelow && !e.HasIdle && !e.HasFreq {
				size.Bytes -= objectHeader
			}
			return size, err
		}
	}
	size.Bytes, size.Encoding = m.stringKey(e, size.Length)
	return size, err
}

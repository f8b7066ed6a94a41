package rdb

import (
	"errors"
	"fmt"
	"math"
)

const (
	// headRoom is kept free before the elements, for the counts that precede them.
	headRoom = 24
	// spillAbove is the size from which a value under construction moves to a temporary file. Growing the
	// buffer and copying the value take several times as much memory.
	spillAbove = 2 << 20
	// mustSpillAbove is the size up to which it stays in memory if there can be no such file.
	mustSpillAbove = 16 << 20
	// MaxRedisFieldExpiry is the latest expiry time that Redis can give a hash field.
	MaxRedisFieldExpiry = 1<<46 - 1
)

// Builder makes values from decoded data, in encodings that the target loads.
// Call Begin, add the elements, and take the value. The first error sticks and
// is returned there. The caller must not add a member or field twice.
//
// The zero Builder is ready, and reuses its memory from one value to the next.
type Builder struct {
	target   Target
	encoding Encoding
	count    uint64
	buf      []byte
	spilled  *blob
	noFile   bool // creating one for this value has failed
	err      error

	earliest  int64 // of a hash's field expiry times
	last      uint64
	hasCursor bool
	stream    streamBuilder
}

// Begin starts a value, and ends the loan of the one before.
func (b *Builder) Begin(t Type, target Target) {
	if b.spilled != nil {
		b.spilled.release()
	}
	b.target, b.count, b.spilled, b.err, b.hasCursor, b.noFile = target, 0, nil, nil, false, false
	b.buf = append(b.buf[:0], make([]byte, headRoom)...)
	switch t {
	case TypeString:
		b.encoding = EncodingString
	case TypeList:
		b.encoding = EncodingList
	case TypeSet:
		b.encoding = EncodingSet
	case TypeSortedSet:
		b.encoding = EncodingSortedSet
	case TypeHash:
		b.encoding = EncodingHash
	case TypeArray:
		b.encoding = EncodingArray
		if !target.Has(FeatureArrays) {
			b.err = target.unsupported("arrays")
		}
	case TypeStream:
		b.beginStream()
	default:
		b.err = errors.New("rdb: module data cannot be built, only copied")
	}
}

// Add appends an element. A string takes exactly one.
func (b *Builder) Add(el *Element) {
	if el.HasExpiry && b.encoding == EncodingHash {
		// Valkey's layout needs nothing from the later fields, so it serves until the end.
		b.earliest = math.MaxInt64
		b.recodeHash(EncodingHashTTLValkey)
	}
	if b.err != nil {
		return
	}
	switch b.encoding {
	case EncodingString, EncodingList, EncodingSet:
		b.buf = appendText(b.buf, el.Data)
	case EncodingSortedSet:
		b.buf = appendInt64(appendText(b.buf, el.Data), int64(math.Float64bits(el.Score)))
		if math.IsNaN(el.Score) {
			b.err = errNaN
		}
	case EncodingArray:
		b.buf = appendText(append(appendLength(b.buf, el.Index), arrayText), el.Data)
		if el.Index == math.MaxUint64 {
			b.err = errors.New("an array index is out of range")
		}
	case EncodingHash, EncodingHashTTL, EncodingHashTTLValkey:
		b.addField(el)
	default:
		b.err = errors.New("rdb: a stream takes AddStreamEntry, not Add")
	}
	b.count++
	b.spillIfLarge()
}

func (b *Builder) addField(el *Element) {
	expiresAt := int64(noExpiry)
	if el.HasExpiry {
		expiresAt = max(el.ExpiresAt, 1) // lower numbers stand for none, and are as long past
		b.earliest = min(b.earliest, expiresAt)
		if !b.target.Has(FeatureFieldTTLs) {
			b.err = b.target.unsupported("hash fields with a TTL")
		} else if b.target.fork == Redis && expiresAt > MaxRedisFieldExpiry {
			b.err = b.target.unsupported("a hash field that expires after the year 4199")
		}
	}
	if b.encoding == EncodingHashTTL {
		b.buf = appendLength(b.buf, uint64(max(expiresAt-b.earliest+1, 0)))
	}
	b.buf = appendText(appendText(b.buf, el.Field), el.Data)
	if b.encoding == EncodingHashTTLValkey {
		b.buf = appendInt64(b.buf, expiresAt)
	}
}

// recodeHash writes the fields added so far again, in another encoding.
func (b *Builder) recodeHash(to Encoding) {
	if b.count == 0 || b.err != nil {
		b.encoding = to
		return
	}
	old := b.assemble(appendLength(nil, b.count))
	b.encoding, b.count, b.spilled, b.buf = to, 0, nil, make([]byte, headRoom, len(b.buf)*2)
	err := old.Elements(func(el *Element) error {
		b.Add(el)
		return b.err
	})
	b.err = err
	if old.tail != nil {
		old.tail.release()
	}
}

// SetArrayCursor gives an array the cursor that [Value.ArrayCursor] returns.
func (b *Builder) SetArrayCursor(last uint64) { b.last, b.hasCursor = last, true }

// Value returns the finished value, which is lent until the next Begin.
func (b *Builder) Value() (Value, error) {
	if b.encoding == EncodingHashTTLValkey && b.target.fork == Redis {
		b.recodeHash(EncodingHashTTL)
	}
	var room [headRoom]byte
	head := room[:0]
	if b.encoding == EncodingHashTTL {
		head = appendInt64(head, b.earliest)
	}
	switch {
	case b.err != nil:
		return Value{}, b.err
	case b.encoding.Type() == TypeStream:
		return b.StreamValue(&StreamInfo{})
	case b.count == 0 || b.encoding == EncodingString && b.count > 1:
		return Value{}, fmt.Errorf("a %v cannot have %d elements", b.encoding.Type(), b.count)
	case b.encoding == EncodingArray && b.hasCursor:
		head = appendLength(append(appendLength(head, b.count), 1), b.last)
	case b.encoding == EncodingArray:
		head = append(appendLength(head, b.count), 0)
	case b.encoding != EncodingString:
		head = appendLength(head, b.count)
	}
	v := b.assemble(head)
	return v, b.err
}

// assemble puts head before what was added.
func (b *Builder) assemble(head []byte) Value {
	if b.spilled != nil {
		b.spill()
	}
	data := b.buf[headRoom-len(head):]
	copy(data, head)
	return Value{data: data, tail: b.spilled, encoding: b.encoding}
}

func (b *Builder) spillIfLarge() {
	// A lone string is in memory whole whenever it is used, so moving it gains nothing.
	if len(b.buf) > spillAbove && b.count > 1 && (!b.noFile || len(b.buf) > mustSpillAbove) {
		b.spill()
	}
}

func (b *Builder) spill() {
	if b.spilled == nil && b.err == nil {
		b.spilled, b.err = newTemporaryBlob()
		if b.err != nil && len(b.buf) <= mustSpillAbove {
			b.spilled, b.err, b.noFile = nil, nil, true
			return
		}
	}
	if b.err == nil {
		b.err = b.spilled.append(b.buf[headRoom:])
	}
	b.buf = b.buf[:headRoom]
}

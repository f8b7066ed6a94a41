package rdb

import (
	"errors"
	"fmt"
	"math"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
	"github.com/rdbtool/rdbtool/internal/codec/score"
)

// Element is one part of a value. Its bytes are lent until the callback returns.
type Element struct {
	// Data is the text of a string, an item of a list or array, a member of
	// a set or sorted set, or the value of a hash field.
	Data []byte
	// Field is the name of a hash field.
	Field []byte
	// Score belongs to a member of a sorted set.
	Score float64
	// Index is the position of an item of an array.
	Index uint64
	// ExpiresAt is a hash field's expiry time in Unix milliseconds, if HasExpiry is set.
	ExpiresAt int64
	HasExpiry bool
}

// The first byte of a score in EncodingSortedSetText, where it is not a length.
const (
	textScoreNaN = 253 + iota
	textScoreInfinity
	textScoreMinusInfinity
)

// The kinds of quicklist node.
const (
	nodePlain  = 1
	nodePacked = 2
)

// Elements calls yield for each element in stored order, and returns the first
// error, be it yield's or the value's. A string is one element. Streams have
// [Value.Stream] instead, and module data has no elements.
func (v *Value) Elements(yield func(*Element) error) error {
	d := newDecoder(v)
	d.elements(v, yield)
	return d.close()
}

func (d *decoder) elements(v *Value, yield func(*Element) error) {
	d.element = Element{}
	switch e := v.encoding; e {
	case EncodingString:
		d.emitText(yield)
	case EncodingList, EncodingSet:
		for range d.times {
			d.emitText(yield)
		}
	case EncodingListQuicklist, EncodingListQuicklistZiplist:
		for range d.times {
			if d.nodeIsPacked(e) {
				d.packedElements(e, yield)
			} else {
				d.emitText(yield)
			}
		}
	case EncodingSortedSet, EncodingSortedSetText:
		for range d.times {
			d.element.Data = d.text(&d.dataRoom)
			d.element.Score = d.plainScore(e)
			d.emit(yield)
		}
	case EncodingHash, EncodingHashTTL, EncodingHashTTLDraft, EncodingHashTTLValkey:
		d.hashElements(e, yield)
	case EncodingArray:
		d.arrayElements(yield)
	default:
		if !encodings[e].isPacked {
			d.stop(v.wrongType("elements"))
			return
		}
		d.packedElements(e, yield)
	}
}

func (d *decoder) emit(yield func(*Element) error) {
	if d.err == nil {
		if err := yield(&d.element); err != nil {
			d.stop(err)
		}
	}
}

func (d *decoder) emitText(yield func(*Element) error) {
	d.element.Data = d.text(&d.dataRoom)
	d.emit(yield)
}

func (d *decoder) nodeIsPacked(e Encoding) bool {
	if e == EncodingListQuicklistZiplist {
		return true
	}
	kind := d.length()
	if kind != nodePlain && kind != nodePacked {
		d.fail(fmt.Errorf("unknown kind of list node %d", kind))
	}
	return kind == nodePacked
}

var errNaN = errors.New("a score is not a number")

func (d *decoder) plainScore(e Encoding) float64 {
	if e == EncodingSortedSet {
		f := d.float64()
		if math.IsNaN(f) {
			d.fail(errNaN)
		}
		return f
	}
	switch size := d.byte(); size {
	case textScoreNaN:
		d.fail(errNaN)
		return 0
	case textScoreInfinity:
		return math.Inf(1)
	case textScoreMinusInfinity:
		return math.Inf(-1)
	default:
		return d.parseScore(d.take(uint64(size)))
	}
}

func (d *decoder) parseScore(text []byte) float64 {
	f, ok := score.Parse(text)
	if !ok {
		d.fail(errNaN)
	}
	return f
}

func (d *decoder) hashElements(e Encoding, yield func(*Element) error) {
	el := &d.element
	var beforeEarliest int64
	if e == EncodingHashTTL {
		beforeEarliest = d.int64() - 1
	}
	for range d.times {
		if e == EncodingHashTTL || e == EncodingHashTTLDraft {
			stored := int64(d.length())
			el.setExpiry(beforeEarliest+stored, stored != 0)
		}
		el.Field, el.Data = d.text(&d.fieldRoom), d.text(&d.dataRoom)
		if e == EncodingHashTTLValkey {
			stored := d.int64()
			el.setExpiry(stored, stored != noExpiry)
		}
		d.emit(yield)
	}
}

func (el *Element) setExpiry(at int64, has bool) {
	el.ExpiresAt, el.HasExpiry = 0, has
	if has {
		el.ExpiresAt = at
	}
}

// openContainer reads the next string and starts d.items on it.
func (d *decoder) openContainer(e Encoding) *packed.Iter {
	if e == EncodingHashListpackTTL {
		d.skip(8) // the earliest expiry time, which is often stale
	}
	d.items.Reset(encodings[e].container, d.text(&d.packRoom))
	return &d.items
}

// closeContainer reports damage that d.items met.
func (d *decoder) closeContainer() {
	if err := d.items.Err(); err != nil {
		d.fail(err)
	}
}

// nextItem advances to an item that must be there.
func (d *decoder) nextItem() bool {
	if d.items.Next() {
		return true
	}
	d.closeContainer()
	d.fail(errors.New("a packed value ends in the middle of an element"))
	return false
}

func (d *decoder) packedElements(e Encoding, yield func(*Element) error) {
	items, el, typ := d.openContainer(e), &d.element, e.Type()
	for d.err == nil && items.Next() {
		switch typ {
		case TypeHash:
			el.Field = items.Bytes(&d.fieldDigits)
			if !d.nextItem() {
				return
			}
			el.Data = items.Bytes(&d.dataDigits)
			if e.HasFieldTTLs() {
				at := d.intItem()
				el.setExpiry(at, at != 0)
			}
		case TypeSortedSet:
			el.Data = items.Bytes(&d.dataDigits)
			if !d.nextItem() {
				return
			}
			el.Score = float64(items.Int)
			if !items.IsInt {
				el.Score = d.parseScore(items.Text())
			}
		default:
			el.Data = items.Bytes(&d.dataDigits)
		}
		d.emit(yield)
	}
	d.closeContainer()
}

// intItem reads an item that must be an integer.
func (d *decoder) intItem() int64 {
	if !d.nextItem() {
		return 0
	}
	if d.items.IsInt {
		return d.items.Int
	}
	n, ok := packed.ParseInt(d.items.Text())
	if !ok {
		d.fail(errors.New("a packed value has text where a number belongs"))
	}
	return n
}

// Len returns the number of elements, or of a stream's entries, as the value
// states it and with as little decoding as that takes. For a string it returns
// the length in bytes, and for module data 0.
func (v *Value) Len() (int64, error) {
	d := newDecoder(v)
	n := d.count(v.encoding)
	return n, d.close()
}

func (d *decoder) count(e Encoding) (n int64) {
	switch {
	case e == EncodingString:
		return d.stringLength()
	case e == EncodingModule:
		return 0
	case e.Type() == TypeStream:
		for range d.times {
			d.skipString()
			d.skipString()
		}
	case e == EncodingListQuicklist || e == EncodingListQuicklistZiplist:
		for range d.times {
			if d.nodeIsPacked(e) {
				n += d.countItems(e)
			} else {
				d.skipString()
				n++
			}
		}
		return n
	case encodings[e].isPacked:
		n = d.countItems(e)
		if e.HasFieldTTLs() {
			return n / 3
		} else if e.Type() == TypeHash || e.Type() == TypeSortedSet {
			return n / 2
		}
		return n
	case e == EncodingHashTTL:
		d.skip(8)
	}
	return int64(d.length())
}

func (d *decoder) countItems(e Encoding) int64 {
	n := d.openContainer(e).Count()
	d.closeContainer()
	return int64(n)
}

func (d *decoder) stringLength() int64 {
	switch first := d.byte(); {
	case first == stringLZF:
		d.length()
		return int64(d.length())
	case first >= stringInt8:
		d.pos--
		return int64(len(d.text(&d.dataRoom)))
	default:
		return int64(d.lengthFrom(first))
	}
}

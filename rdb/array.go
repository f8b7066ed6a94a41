package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/score"
)

// The tags of an array's elements.
const (
	arrayText = iota
	arrayInt
	arrayFloat
	arrayShortText
)

const longestShortText = 7

// ArrayCursor returns the index that an array's last ARINSERT or ARRING wrote,
// and false if the array has no such cursor.
func (v *Value) ArrayCursor() (last uint64, ok bool, err error) {
	if v.Type() != TypeArray {
		return 0, false, v.wrongType("an array")
	}
	d := newDecoder(v)
	_, last, ok = d.arrayHead()
	return last, ok, d.close()
}

func (c *cursor) arrayHead() (count, last uint64, hasCursor bool) {
	count = c.length()
	switch flag := c.length(); {
	case count == 0:
		c.fail(errors.New("an array has no elements"))
	case flag > 1:
		c.fail(fmt.Errorf("an array's cursor flag is %d", flag))
	case flag == 1:
		return count, c.length(), true
	}
	return count, 0, false
}

func (d *decoder) arrayElements(yield func(*Element) error) {
	el := &d.element
	n, _, _ := d.arrayHead()
	for ; n > 0 && d.err == nil; n-- {
		if el.Index = d.length(); el.Index == math.MaxUint64 {
			d.fail(errors.New("an array index is out of range"))
		}
		switch tag := d.length(); tag {
		case arrayText, arrayShortText:
			if el.Data = d.text(&d.dataRoom); tag == arrayShortText && len(el.Data) > longestShortText {
				d.fail(errors.New("an array element is too long for its tag"))
			}
		case arrayInt:
			el.Data = strconv.AppendInt(d.dataDigits[:0], d.int64(), 10)
		case arrayFloat:
			d.dataRoom = appendArrayFloat(d.dataRoom[:0], d.float64())
			el.Data = d.dataRoom
		default:
			d.fail(fmt.Errorf("unknown array element tag %d", tag))
		}
		d.emit(yield)
	}
}

// appendArrayFloat encodes f as the server does, which keeps the two lowest bits for itself.
func appendArrayFloat(dst []byte, f float64) []byte {
	f = math.Float64frombits(math.Float64bits(f) &^ 3)
	if f != 0 && f == math.Trunc(f) && math.Abs(f) <= 1<<62 {
		dst = strconv.AppendInt(dst, int64(f), 10)
	} else {
		dst = score.Append(dst, f)
	}
	if !bytes.ContainsAny(dst, ".en") {
		dst = append(dst, ".0"...)
	}
	return dst
}

package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// Value is the value of a key, still encoded. While it is lent it may be read
// any number of times, from any goroutine. Only its outline has been checked:
// damage inside it shows when it is decoded.
type Value struct {
	data       []byte
	tail       *blob // continues data, if the value is large
	offset     int64 // in its RDB, for errors
	encoding   Encoding
	compressed bool // its strings are compressed wherever that pays
}

// StringValue returns a string value that holds a copy of text.
func StringValue(text []byte) Value {
	return Value{data: appendText(make([]byte, 0, len(text)+9), text)}
}

func (access) BorrowString(text []byte) Value {
	if len(text) <= batchBytes {
		return StringValue(text)
	}
	return Value{data: appendCount(nil, len(text)), tail: &blob{at: bytes.NewReader(text), size: int64(len(text)), text: text}}
}

// NewValue returns the value that [Value.WriteTo] wrote. It borrows encoded.
func NewValue(e Encoding, encoded []byte) (Value, error) {
	if !e.known() {
		return Value{}, &FormatError{Err: fmt.Errorf("unknown encoding %d", uint8(e))}
	}
	c := cursor{buf: encoded}
	c.skipValue(e)
	if c.pos < len(encoded) {
		c.fail(errors.New("bytes follow the value"))
	}
	return Value{data: encoded, encoding: e}, c.err
}

// Type returns the kind of data in the value.
func (v *Value) Type() Type { return v.encoding.Type() }

// Encoding returns the value's layout.
func (v *Value) Encoding() Encoding { return v.encoding }

// Size returns the bytes that the encoded value takes.
func (v *Value) Size() int64 {
	if v.tail != nil {
		return int64(len(v.data)) + v.tail.size
	}
	return int64(len(v.data))
}

// Clone returns a copy in memory that outlasts the loan.
func (v *Value) Clone() (Value, error) {
	clone := *v
	clone.tail, clone.data = nil, make([]byte, v.Size())
	n := copy(clone.data, v.data)
	if v.tail == nil {
		return clone, nil
	}
	_, err := io.ReadFull(v.tail.open(), clone.data[n:])
	return clone, err
}

// packHead is the size of an offset, an encoding and a flag.
const packHead = 10

func (access) Pack(v *Value, dst []byte) ([]byte, error) {
	var compressed byte
	if v.compressed {
		compressed = 1
	}
	dst = binary.LittleEndian.AppendUint64(slices.Grow(dst, packHead+int(v.Size())), uint64(v.offset))
	dst = append(append(dst, byte(v.encoding), compressed), v.data...)
	if v.tail == nil {
		return dst, nil
	}
	whole := dst[:len(dst)+int(v.tail.size)]
	_, err := io.ReadFull(v.tail.open(), whole[len(dst):])
	return whole, err
}

func (access) Unpack(packed []byte) Value {
	if len(packed) < packHead {
		return Value{}
	}
	return Value{
		data: packed[packHead:], offset: int64(binary.LittleEndian.Uint64(packed)),
		encoding: Encoding(packed[8]), compressed: packed[9] != 0,
	}
}

var copyRooms = sync.Pool{New: func() any { return new([batchBytes]byte) }}

// WriteTo writes the encoded value as it is.
func (v *Value) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(v.data)
	if err != nil || v.tail == nil {
		return int64(n), err
	}
	room := copyRooms.Get().(*[batchBytes]byte)
	defer copyRooms.Put(room)
	copied, err := io.CopyBuffer(w, v.tail.open(), room[:])
	if err == nil && copied < v.tail.size {
		err = &FormatError{Offset: v.offset + copied, Err: ErrTruncated}
	}
	return int64(n) + copied, err
}

// AppendString appends the text of a string value to dst.
func (v *Value) AppendString(dst []byte) ([]byte, error) {
	if v.encoding != EncodingString {
		return dst, v.wrongType("a string")
	}
	d := newDecoder(v)
	dst = append(dst, d.text(&d.dataRoom)...)
	return dst, d.close()
}

func (v *Value) wrongType(wanted string) error {
	return fmt.Errorf("rdb: a value of type %v read as %s", v.Type(), wanted)
}

// decoder is a cursor on one value with the buffers that decoding needs. They
// are pooled, so that reading a value allocates nothing.
type decoder struct {
	cursor
	items                   packed.Iter
	element                 Element
	window, packRoom        []byte
	fieldRoom, dataRoom     []byte
	fieldDigits, dataDigits packed.Digits
	finder                  duphash.Finder
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func newDecoder(v *Value) *decoder {
	d := decoders.Get().(*decoder)
	d.buf, d.pos, d.mark, d.base, d.framed = v.data, 0, 0, v.offset, true
	if v.tail != nil && v.tail.text != nil {
		d.rest = v.tail.text
	} else if v.tail != nil {
		d.window = slices.Grow(d.window[:0], batchBytes)
		d.buf, d.src = d.window, io.MultiReader(bytes.NewReader(v.data), v.tail.open())
	}
	return d
}

// close returns the decoder to the pool, and the first error that it met.
func (d *decoder) close() error {
	err := d.err
	d.cursor = cursor{}
	if cap(d.packRoom)+cap(d.fieldRoom)+cap(d.dataRoom) <= largestWindow {
		decoders.Put(d)
	}
	return err
}

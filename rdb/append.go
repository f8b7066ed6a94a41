package rdb

import (
	"encoding/binary"
	"math"

	"github.com/rdbtool/rdbtool/internal/codec/lzf"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// roomFor makes room for n more in a buffer that is used again and again. It doubles the buffer, where
// append's small steps would leave four times its final size as garbage.
func roomFor[E any](buffer []E, n int) []E {
	if cap(buffer)-len(buffer) >= n {
		return buffer
	}
	return append(make([]E, 0, max(2*cap(buffer), len(buffer)+n)), buffer...)
}

func appendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, length14|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, length32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, length64), n)
}

func appendCount(dst []byte, n int) []byte { return appendLength(dst, uint64(n)) }

func appendInt64(dst []byte, n int64) []byte { return binary.LittleEndian.AppendUint64(dst, uint64(n)) }

// appendText appends a string uncompressed, as an integer if it is a small one.
func appendText(dst, text []byte) []byte {
	const longestInt32 = len("-2147483648")
	if len(text) <= longestInt32 {
		switch n, ok := packed.ParseInt(text); {
		case !ok:
		case n == int64(int8(n)):
			return append(dst, stringInt8, byte(n))
		case n == int64(int16(n)):
			return binary.LittleEndian.AppendUint16(append(dst, stringInt16), uint16(n))
		case n == int64(int32(n)):
			return binary.LittleEndian.AppendUint32(append(dst, stringInt32), uint32(n))
		}
	}
	return append(appendCount(dst, len(text)), text...)
}

// textCompressor appends strings, compressed where that pays.
type textCompressor struct {
	lzf  lzf.Compressor
	room []byte
}

// Like the servers, leave short strings alone and ask for a real saving.
const (
	longestUncompressed = 20
	leastSaving         = 4
)

func (t *textCompressor) append(dst, text []byte) []byte {
	if len(text) <= longestUncompressed {
		return appendText(dst, text)
	}
	dst, body := t.appendHead(dst, text)
	return append(dst, body...)
}

// appendHead appends the lengths of a string that is too long to be a number, and lends the bytes that must follow.
func (t *textCompressor) appendHead(dst, text []byte) (_, body []byte) {
	compressed, ok := t.lzf.Append(t.room[:0], text, len(text)-leastSaving)
	t.room = compressed
	if !ok {
		return appendCount(dst, len(text)), text
	}
	return appendCount(appendCount(append(dst, stringLZF), len(compressed)), len(text)), compressed
}

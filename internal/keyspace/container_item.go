package keyspace

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// item is a string as the packed containers hold it. Equal strings have equal items.
type item struct {
	// head is the length of a short text, longHead for any other, or longHead plus the width of an integer.
	head byte
	body []byte
}

// longHead marks a text whose length the container keeps in a way of its own.
const longHead = 255 - 8

// itemOf returns the item of a text. The body is the text itself, or an integer in room.
func itemOf(text []byte, room *[8]byte) item {
	if n, ok := asInteger(text); ok {
		return intItem(n, room)
	}
	return item{byte(min(len(text), longHead)), text}
}

func intItem(n int64, room *[8]byte) item {
	body := room[:intWidth(n)]
	writeInt(body, n)
	return item{longHead + byte(len(body)), body}
}

// asInteger returns the integer of which text is the one decimal form.
func asInteger(text []byte) (int64, bool) {
	if len(text) == 0 || text[0] > '9' {
		return 0, false
	}
	return packed.ParseInt(text)
}

// bodySize is for any head but longHead.
func bodySize(head byte) int {
	if head > longHead {
		return int(head - longHead)
	}
	return int(head)
}

func (it item) equals(other item) bool {
	return it.head == other.head && bytes.Equal(it.body, other.body)
}

// compare compares the texts.
func (it item) compare(other item) int {
	var rooms [2]packed.Digits
	text := func(it item, room *packed.Digits) []byte {
		if it.head > longHead {
			return strconv.AppendInt(room[:0], readInt(it.body), 10)
		}
		return it.body
	}
	return bytes.Compare(text(it, &rooms[0]), text(other, &rooms[1]))
}

func (it item) text(digits *numerals) []byte {
	if it.head > longHead {
		return digits.format(readInt(it.body))
	}
	return slices.Clip(it.body)
}

// intWidth returns the fewest bytes that hold n.
func intWidth(n int64) int { return bits.Len64(uint64(n^n>>63))/8 + 1 }

// writeInt fills b with n. The byte that varies most comes last, as it does in most names.
func writeInt(b []byte, n int64) {
	for i := len(b) - 1; i >= 0; i-- {
		b[i], n = byte(n), n>>8
	}
}

func readInt(b []byte) int64 {
	if cap(b) >= 8 {
		return int64(binary.BigEndian.Uint64(b[:8])) >> ((64 - 8*len(b)) & 63)
	}
	n := int64(int8(b[0]))
	for _, next := range b[1:] {
		n = n<<8 | int64(next)
	}
	return n
}

// numerals is the memory for the text of packed integers. With the zero value, or nil, all texts last.
type numerals struct {
	room []byte
	// reused makes each text overwrite the one before, and skipped is for a reader who wants none.
	reused, skipped bool
}

func (d *numerals) format(n int64) []byte {
	if d == nil {
		return strconv.AppendInt(nil, n, 10)
	}
	if d.skipped {
		return nil
	}
	if cap(d.room)-len(d.room) < len(packed.Digits{}) {
		d.room = make([]byte, 0, min(2*cap(d.room)+len(packed.Digits{}), 1024))
	}
	text := strconv.AppendInt(d.room[len(d.room):], n, 10)
	if !d.reused {
		d.room = d.room[:len(d.room)+len(text)]
	}
	return slices.Clip(text)
}

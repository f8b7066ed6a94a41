// Package packed reads the containers that servers keep small collections in
// (listpack, ziplist, zipmap and intset) and writes listpacks.
//
// Every container is validated as it is walked, so a caller that reaches the
// end without an error has seen a sound one.
package packed

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// Format is a kind of container.
type Format uint8

// The container formats.
const (
	Listpack Format = iota
	Ziplist
	Zipmap
	Intset
)

func (f Format) String() string {
	return [...]string{"listpack", "ziplist", "zipmap", "intset"}[f]
}

const (
	endMark      = 0xFF
	unknownCount = -1
)

// Iter walks the items of one container. An item is text or an integer.
type Iter struct {
	// Int is the current item when IsInt is set.
	Int   int64
	IsInt bool
	// BackLengths collects the forms met at the sizes where servers disagree.
	BackLengths BackLength

	format     Format
	data       []byte
	pos        int
	start, end int // the current item's text
	seen       int
	declared   int
	previous   int // ziplist: the size of the last entry
	width      int // intset: bytes per integer
	err        error
}

// Reset starts a walk over data.
func (it *Iter) Reset(format Format, data []byte) {
	*it = Iter{format: format, data: data, declared: unknownCount}
	switch format {
	case Listpack:
		it.openSized(listpackHeader)
	case Ziplist:
		it.openSized(ziplistHeader)
	case Zipmap:
		it.openZipmap()
	case Intset:
		it.openIntset()
	}
}

// openSized reads a header that starts with the total size and ends with the count.
func (it *Iter) openSized(header int) {
	if len(it.data) <= header {
		it.fail("it is shorter than its header")
		return
	}
	if size := binary.LittleEndian.Uint32(it.data); int64(size) != int64(len(it.data)) {
		it.fail(fmt.Sprintf("its header says %d bytes but it has %d", size, len(it.data)))
		return
	}
	if count := binary.LittleEndian.Uint16(it.data[header-2:]); count != 0xFFFF {
		it.declared = int(count)
	}
	it.pos = header
}

// Text returns the current item when IsInt is not set. It is part of the container.
func (it *Iter) Text() []byte { return it.data[it.start:it.end:it.end] }

// Digits has room for the decimal text of any item.
type Digits [20]byte

// Bytes returns the current item as text, formatting an integer into digits.
func (it *Iter) Bytes(digits *Digits) []byte {
	if it.IsInt {
		return it.decimal(digits)
	}
	return it.data[it.start:it.end:it.end]
}

// decimal stays a call, so that Bytes is small enough to be inlined.
//
//go:noinline
func (it *Iter) decimal(digits *Digits) []byte { return strconv.AppendInt(digits[:0], it.Int, 10) }

// Count returns the number of items of a container that was just Reset. It
// walks the container only if the header does not say.
func (it *Iter) Count() int {
	if it.declared != unknownCount {
		return it.declared
	}
	for it.Next() {
	}
	return it.seen
}

// Err returns the fault that ended the walk, if any.
func (it *Iter) Err() error { return it.err }

func (it *Iter) nextOlderFormat() bool {
	switch it.format {
	case Ziplist:
		return it.nextZiplist()
	case Zipmap:
		return it.nextZipmap()
	default:
		return it.nextIntset()
	}
}

// finish handles the end mark at pos.
func (it *Iter) finish() bool {
	if it.pos != len(it.data)-1 {
		return it.fail("bytes follow its end mark")
	}
	if it.declared != unknownCount && it.declared != it.seen {
		return it.fail(fmt.Sprintf("its header says %d items but it has %d", it.declared, it.seen))
	}
	return false
}

func (it *Iter) overrun() bool { return it.fail("an item runs past its end") }

func (it *Iter) fail(cause string) bool {
	if it.err == nil {
		it.err = fmt.Errorf("damaged %v: %s", it.format, cause)
	}
	it.pos, it.declared = len(it.data), 0
	return false
}

// signed reads a little-endian two's-complement integer of len(b) bytes.
func signed(b []byte) int64 {
	var u uint64
	for i, c := range b {
		u |= uint64(c) << (8 * i)
	}
	unused := 64 - 8*len(b)
	return int64(u<<unused) >> unused
}

// ParseInt returns the integer of which text is the exact decimal form:
// no plus sign, spaces, leading zeros or "-0".
func ParseInt(text []byte) (int64, bool) {
	digits := text
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var u uint64
	for _, c := range digits {
		if c -= '0'; c > 9 {
			return 0, false
		}
		u = u*10 + uint64(c)
	}
	if negative {
		return int64(-u), u <= 1<<63
	}
	return int64(u), u < 1<<63
}

// HeadSize is how much of a container DeclaredCount needs.
const HeadSize = ziplistHeader

// DeclaredCount returns the number of items that the header of a container
// states, or a negative number if only a walk can tell.
func DeclaredCount(format Format, head *[HeadSize]byte) int64 {
	var count uint16
	switch format {
	case Listpack:
		count = binary.LittleEndian.Uint16(head[listpackHeader-2:])
	case Ziplist:
		count = binary.LittleEndian.Uint16(head[ziplistHeader-2:])
	case Intset:
		return int64(binary.LittleEndian.Uint32(head[4:]))
	default:
		return unknownCount
	}
	if count == 0xFFFF {
		return unknownCount
	}
	return int64(count)
}

package packed

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// A listpack is: u32 total bytes, u16 count, entries, 0xFF. An entry is a tag,
// its data, and a back-length that holds the size of those two.
const listpackHeader = 6

// BackLength is a way to encode the back-length of an entry of exactly 2^14-1,
// 2^21-1 or 2^28-1 bytes. A server loads either form, and crashes when it
// later reads the one that is not its own. The values combine as a set.
type BackLength uint8

// The two forms.
const (
	LongBackLength  BackLength = 1 << iota // with a leading zero byte
	ShortBackLength                        // without it
)

func disputedSize(size int) bool {
	return size == 1<<14-1 || size == 1<<21-1 || size == 1<<28-1
}

func appendBackLength(dst []byte, size int, form BackLength) []byte {
	groups := 1
	for size>>(7*groups) != 0 {
		groups++
	}
	if form == LongBackLength && disputedSize(size) {
		groups++
	}
	dst = append(dst, byte(size>>(7*(groups-1))))
	for shift := 7 * (groups - 2); shift >= 0; shift -= 7 {
		dst = append(dst, byte(size>>shift)|0x80)
	}
	return dst
}

// Next advances to the next item. It returns false at the end or on a fault.
func (it *Iter) Next() bool {
	if it.format != Listpack {
		return it.nextOlderFormat()
	}
	data, pos := it.data, it.pos
	if pos >= len(data) {
		return it.overrun()
	}
	tag := data[pos]
	size := 1
	switch {
	case tag < 0x80:
		it.Int, it.IsInt = int64(tag), true
	case tag < 0xC0:
		size += int(tag & 0x3F)
		it.start, it.end, it.IsInt = pos+1, pos+size, false
	default:
		return it.nextWide(tag)
	}
	if back := pos + size; back >= len(data) || data[back] != byte(size) {
		return it.wrongBackLength()
	}
	it.pos = pos + size + 1
	it.seen++
	return true
}

// nextWide reads an entry whose tag is followed by more of its length or number.
func (it *Iter) nextWide(tag byte) bool {
	if tag == endMark {
		return it.finish()
	}
	if tag > 0xF4 {
		return it.fail(fmt.Sprintf("unknown tag 0x%02x", tag))
	}
	entry := it.data[it.pos:]
	size := 2
	if tag >= 0xF0 {
		size = [...]int{5, 3, 4, 5, 9}[tag-0xF0]
	}
	if size >= len(entry) {
		return it.overrun()
	}
	it.IsInt = true
	switch {
	case tag < 0xE0:
		it.Int = int64(int16(uint16(tag)<<11|uint16(entry[1])<<3) >> 3)
	case tag > 0xF0:
		it.Int = signed(entry[1:size])
	default:
		length := int64(tag&0x0F)<<8 | int64(entry[1])
		if tag == 0xF0 {
			length = int64(binary.LittleEndian.Uint32(entry[1:]))
		}
		if length >= int64(len(entry)-size) {
			return it.overrun()
		}
		it.start = it.pos + size
		size += int(length)
		it.end, it.IsInt = it.pos+size, false
	}
	it.pos += size
	it.seen++
	if size < 0x80 && entry[size] == byte(size) {
		it.pos++
		return true
	}
	return it.skipBackLength(size)
}

func (it *Iter) skipBackLength(size int) bool {
	form := ShortBackLength
	if disputedSize(size) {
		if it.data[it.pos] == 0 {
			form = LongBackLength
		}
		it.BackLengths |= form
	}
	var room [6]byte
	want := appendBackLength(room[:0], size, form)
	if !bytes.HasPrefix(it.data[it.pos:], want) {
		return it.wrongBackLength()
	}
	it.pos += len(want)
	return true
}

func (it *Iter) wrongBackLength() bool {
	return it.fail("an item's two lengths disagree")
}

// ListpackBuilder makes a listpack. Call Reset before the first item.
type ListpackBuilder struct {
	data  []byte
	count int
	form  BackLength
}

// Reset starts an empty listpack for servers that use the given form.
func (b *ListpackBuilder) Reset(form BackLength) {
	b.data = append(b.data[:0], make([]byte, listpackHeader)...)
	b.count, b.form = 0, form
}

// Size returns the bytes used so far.
func (b *ListpackBuilder) Size() int { return len(b.data) }

// Add appends an item. Text that is an integer is stored as one, because
// servers compare items by their stored form.
func (b *ListpackBuilder) Add(text []byte) {
	if n, ok := ParseInt(text); ok {
		b.AddInt(n)
		return
	}
	start := len(b.data)
	switch n := len(text); {
	case n < 1<<6:
		b.data = append(b.data, 0x80|byte(n))
	case n < 1<<12:
		b.data = append(b.data, 0xE0|byte(n>>8), byte(n))
	default:
		b.data = binary.LittleEndian.AppendUint32(append(b.data, 0xF0), uint32(n))
	}
	b.data = append(b.data, text...)
	b.closeEntry(start)
}

// AddInt appends an integer in its smallest form.
func (b *ListpackBuilder) AddInt(n int64) {
	start := len(b.data)
	fits := func(bits int) bool { return n >= -1<<(bits-1) && n < 1<<(bits-1) }
	wide := func(tag byte, width int) []byte {
		return binary.LittleEndian.AppendUint64(append(b.data, tag), uint64(n))[:start+1+width]
	}
	switch {
	case n >= 0 && n < 0x80:
		b.data = append(b.data, byte(n))
	case fits(13):
		b.data = append(b.data, 0xC0|byte(n>>8)&0x1F, byte(n))
	case fits(16):
		b.data = wide(0xF1, 2)
	case fits(24):
		b.data = wide(0xF2, 3)
	case fits(32):
		b.data = wide(0xF3, 4)
	default:
		b.data = wide(0xF4, 8)
	}
	b.closeEntry(start)
}

// AddAll appends the items of another builder.
func (b *ListpackBuilder) AddAll(other *ListpackBuilder) {
	b.data = append(b.data, other.data[listpackHeader:]...)
	b.count += other.count
}

func (b *ListpackBuilder) closeEntry(start int) {
	b.data = appendBackLength(b.data, len(b.data)-start, b.form)
	b.count++
}

// Finish returns the listpack, which is valid until the next Reset.
func (b *ListpackBuilder) Finish() []byte {
	b.data = append(b.data, endMark)
	binary.LittleEndian.PutUint32(b.data, uint32(len(b.data)))
	binary.LittleEndian.PutUint16(b.data[4:], uint16(min(b.count, 0xFFFF)))
	return b.data
}

package packed

import (
	"encoding/binary"
	"fmt"
)

// A ziplist is: u32 total bytes, u32 offset of the last entry, u16 count,
// entries, 0xFF. An entry is the size of the one before it, a tag and data.
const ziplistHeader = 10

func (it *Iter) nextZiplist() bool {
	entry := it.data[it.pos:]
	if len(entry) == 0 {
		return it.overrun()
	}
	if entry[0] == endMark {
		if it.seen > 0 && int64(binary.LittleEndian.Uint32(it.data[4:])) != int64(it.pos-it.previous) {
			return it.fail("its header does not point at its last item")
		}
		return it.finish()
	}
	at, previous := 1, int64(entry[0])
	if entry[0] == 0xFE {
		at = 5
	}
	if at+1 >= len(entry) {
		return it.overrun()
	}
	if at == 5 {
		previous = int64(binary.LittleEndian.Uint32(entry[1:]))
	}
	if previous != int64(it.previous) {
		return it.wrongBackLength()
	}

	tag := entry[at]
	at++
	var length int64
	switch {
	case tag < 0x40:
		length = int64(tag)
	case tag < 0x80:
		length = int64(tag&0x3F)<<8 | int64(entry[at])
		at++
	case tag < 0xC0:
		if at+4 > len(entry) {
			return it.overrun()
		}
		length = int64(binary.BigEndian.Uint32(entry[at:]))
		at += 4
	case tag >= 0xF1 && tag <= 0xFD:
		it.Int = int64(tag - 0xF1)
	default:
		if length = ziplistIntWidth(tag); length == 0 {
			return it.fail(fmt.Sprintf("unknown tag 0x%02x", tag))
		}
	}
	if length >= int64(len(entry)-at) {
		return it.overrun()
	}
	it.previous = at + int(length)
	it.start, it.end = it.pos+at, it.pos+it.previous
	if it.IsInt = tag >= 0xC0; it.IsInt && length > 0 {
		it.Int = signed(it.Text())
	}
	it.pos = it.end
	it.seen++
	return true
}

func ziplistIntWidth(tag byte) int64 {
	switch tag {
	case 0xFE:
		return 1
	case 0xC0:
		return 2
	case 0xF0:
		return 3
	case 0xD0:
		return 4
	case 0xE0:
		return 8
	}
	return 0
}

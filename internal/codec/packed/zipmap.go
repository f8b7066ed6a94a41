package packed

import "encoding/binary"

// A zipmap is: u8 pair count, pairs, 0xFF. A pair is a length, the field, a
// length, u8 slack, the value, and that many unused bytes.
const zipmapLong = 254 // as a count: unknown; as a length: a u32 follows

func (it *Iter) openZipmap() {
	if len(it.data) < 3 {
		it.fail("it is empty")
		return
	}
	if it.data[0] != zipmapLong {
		it.declared = 2 * int(it.data[0])
	}
	it.pos = 1
}

func (it *Iter) nextZipmap() bool {
	item := it.data[it.pos:]
	if len(item) == 0 {
		return it.overrun()
	}
	if item[0] == endMark {
		return it.finish()
	}
	at, length, slack := 1, int64(item[0]), 0
	if length == zipmapLong {
		at = 5
	}
	if at >= len(item) {
		return it.overrun()
	}
	if length == zipmapLong {
		length = int64(binary.LittleEndian.Uint32(item[1:]))
	}
	if isValue := it.seen%2 == 1; isValue {
		slack = int(item[at])
		at++
	}
	if length >= int64(len(item)-at-slack) {
		return it.overrun()
	}
	it.start = it.pos + at
	it.end = it.start + int(length)
	it.pos = it.end + slack
	it.seen++
	return true
}

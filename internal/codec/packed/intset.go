package packed

import "encoding/binary"

// An intset is: u32 width, u32 count, and that many ascending integers.
const intsetHeader = 8

func (it *Iter) openIntset() {
	if len(it.data) <= intsetHeader {
		it.fail("it is empty")
		return
	}
	width := int64(binary.LittleEndian.Uint32(it.data))
	count := int64(binary.LittleEndian.Uint32(it.data[4:]))
	if width != 2 && width != 4 && width != 8 || width*count != int64(len(it.data)-intsetHeader) {
		it.fail("its header does not match its size")
		return
	}
	it.pos, it.width, it.declared, it.IsInt = intsetHeader, int(width), int(count), true
}

func (it *Iter) nextIntset() bool {
	if it.pos >= len(it.data) {
		return false
	}
	n := signed(it.data[it.pos : it.pos+it.width])
	if it.seen > 0 && n <= it.Int {
		return it.fail("its members do not ascend")
	}
	it.Int = n
	it.pos += it.width
	it.seen++
	return true
}

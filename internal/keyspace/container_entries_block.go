package keyspace

import (
	"encoding/binary"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// entryBlock packs consecutive entries of a stream. Each is three unsigned varints, and then its fields as
// items: the step in milliseconds from the entry before, its sequence number, and twice the size of the
// items. The last is odd if the names are left out, because they are those of the block's first entry.
type entryBlock struct {
	first, last rdb.StreamID
	data        []byte
	// live has a bit for each of the count entries that is not deleted.
	live  uint64
	count uint8
}

const (
	blockEntries = 64
	blockBytes   = 4096
)

func (b *entryBlock) full() bool { return b.count == blockEntries || len(b.data) >= blockBytes }

func (b *entryBlock) reset() {
	*b = entryBlock{data: b.data[:0]}
	if cap(b.data) > 2*blockBytes {
		b.data = nil
	}
}

// add appends an entry whose ID is above the last, and returns its size.
func (b *entryBlock) add(id rdb.StreamID, fields [][]byte) int {
	step, sameNames := 1, 0
	if b.count == 0 {
		b.first, b.last = id, id
	} else if b.startsWithNames(fields) {
		step, sameNames = 2, 1
	}
	data := binary.AppendUvarint(binary.AppendUvarint(b.data, id.Ms-b.last.Ms), id.Seq)
	sizeAt := len(data)
	data = append(data, 0)
	var room [binary.MaxVarintLen64]byte
	for i := sameNames; i < len(fields); i += step {
		it := itemOf(fields[i], (*[8]byte)(room[:]))
		data = append(data, it.head)
		if it.head == longHead {
			data = binary.AppendUvarint(data, uint64(len(it.body)))
		}
		data = append(data, it.body...)
	}
	if size := 2*(len(data)-sizeAt-1) + sameNames; size < 0x80 {
		data[sizeAt] = byte(size)
	} else {
		data = slices.Replace(data, sizeAt, sizeAt+1, binary.AppendUvarint(room[:0], uint64(size))...)
	}
	added := len(data) - len(b.data)
	b.data, b.last, b.live, b.count = data, id, b.live|1<<b.count, b.count+1
	return added
}

// firstItems returns the fields of the first entry in the data of a block.
func firstItems(data []byte) []byte {
	_, at := uvarintAt(data, 1)
	size, at := uvarintAt(data, at)
	return data[at : at+int(size/2)]
}

func (b *entryBlock) startsWithNames(fields [][]byte) bool {
	var room [8]byte
	items := firstItems(b.data)
	for ; len(items) > 0 && len(fields) > 0; fields = fields[2:] {
		name, rest := cutItem(items)
		if !name.equals(itemOf(fields[0], &room)) {
			return false
		}
		_, items = cutItem(rest)
	}
	return len(items) == 0 && len(fields) == 0
}

func cutItem(items []byte) (first item, rest []byte) {
	start, size := 1, uint64(bodySize(items[0]))
	if items[0] == longHead {
		size, start = uvarintAt(items, 1)
	}
	return item{items[0], items[start:][:size]}, items[start:][size:]
}

func uvarintAt(data []byte, at int) (n uint64, next int) {
	for shift := 0; ; shift += 7 {
		b := data[at]
		n, at = n|uint64(b&0x7f)<<(shift&63), at+1
		if b < 0x80 {
			return n, at
		}
	}
}

// entryReader goes through the live entries of a block.
type entryReader struct {
	data []byte
	live uint64
	// The present entry has these, and its items lie from start to end.
	id                rdb.StreamID
	index, start, end int
	sameNames         bool
}

func (b *entryBlock) reader() entryReader {
	return entryReader{data: b.data, live: b.live, id: b.first, index: -1}
}

func (r *entryReader) next() bool { return r.advance(rdb.StreamID{}) }

// advance goes on to the next live entry that is not below an ID.
func (r *entryReader) advance(to rdb.StreamID) bool {
	data, id, end := r.data, r.id, r.end
	for index := r.index + 1; end < len(data); index++ {
		step, at := uvarintAt(data, end)
		id.Seq, at = uvarintAt(data, at)
		size, at := uvarintAt(data, at)
		id.Ms, end = id.Ms+step, at+int(size/2)
		if !before(id, to) && r.live>>(index&63)&1 == 1 {
			r.id, r.index, r.start, r.end, r.sameNames = id, index, at, end, size&1 == 1
			return true
		}
	}
	return false
}

// seek goes on to the first entry that is not below an ID, if need be, and reports whether it has that ID.
func (r *entryReader) seek(id rdb.StreamID) bool {
	return (r.index >= 0 && !before(r.id, id) || r.advance(id)) && r.id == id
}

// appendFields appends the names and values of the present entry, which may borrow from the block.
func (r *entryReader) appendFields(fields [][]byte, digits *numerals) [][]byte {
	var it item
	names := firstItems(r.data)
	for items := r.data[r.start:r.end]; len(items) > 0; {
		if r.sameNames {
			it, names = cutItem(names)
			_, names = cutItem(names)
			fields = append(fields, it.text(digits))
		}
		it, items = cutItem(items)
		fields = append(fields, it.text(digits))
	}
	return fields
}

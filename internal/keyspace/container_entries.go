package keyspace

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rdbtool/rdbtool/rdb"
)

// entryLog holds the entries of a stream. The zero value is empty.
type entryLog struct {
	// closed has blocks whose bytes never change, by their last IDs. Each has a live entry.
	closed *btree.BTreeG[entryBlock]
	// open takes the new entries, and comes after the others.
	open entryBlock
	// count is that of the live entries, and size the bytes of all blocks.
	count, size int
}

func (l *entryLog) len() int { return l.count }

// blocks yields those that end at start or above.
func (l *entryLog) blocks(start rdb.StreamID, yield func(entryBlock) bool) {
	more := true
	if l.closed != nil && (l.open.count == 0 || before(start, l.open.first)) {
		l.closed.Ascend(entryBlock{last: start}, func(b entryBlock) bool {
			more = yield(b)
			return more
		})
	}
	if more && l.open.count > 0 && !before(l.open.last, start) {
		yield(l.open)
	}
}

// blockFor returns the first block that ends at id or above.
func (l *entryLog) blockFor(id rdb.StreamID) (block entryBlock, found bool) {
	l.blocks(id, func(b entryBlock) bool {
		block, found = b, true
		return false
	})
	return block, found
}

func (l *entryLog) isOpen(b *entryBlock) bool { return l.open.count > 0 && b.last == l.open.last }

func (l *entryLog) has(id rdb.StreamID) bool {
	b, _ := l.blockFor(id)
	if all := uint64(1)<<b.count - 1; b.count > 0 && b.live == all && (id == b.first || id == b.last) {
		return true
	}
	r := b.reader()
	return r.seek(id)
}

// get returns a copy of the names and values of an entry.
func (l *entryLog) get(id rdb.StreamID) (fields [][]byte, found bool) {
	b, _ := l.blockFor(id)
	r := b.reader()
	if !r.seek(id) {
		return nil, false
	}
	fields = r.appendFields(nil, nil)
	for i, text := range fields {
		fields[i] = bytes.Clone(text)
	}
	return fields, true
}

// set is quick only for an ID above all others.
func (l *entryLog) set(id rdb.StreamID, fields [][]byte) {
	b, found := l.blockFor(id)
	if !found {
		l.size += l.open.add(id, fields)
		l.count++
		if l.open.full() {
			l.close(&l.open)
		}
		return
	}
	if l.isOpen(&b) {
		l.close(&l.open)
		b, _ = l.blockFor(id)
	}
	entries := []rdb.StreamEntry{{ID: id, Fields: fields}}
	for r := b.reader(); r.next(); {
		if r.id != id {
			entries = append(entries, rdb.StreamEntry{ID: r.id, Fields: r.appendFields(nil, nil)})
		}
	}
	slices.SortFunc(entries, func(x, y rdb.StreamEntry) int { return x.ID.Compare(y.ID) })
	l.closed.Delete(b)
	l.count, l.size = l.count+len(entries)-bits.OnesCount64(b.live), l.size-len(b.data)
	var next entryBlock
	for i, e := range entries {
		l.size += next.add(e.ID, e.Fields)
		if next.full() || i == len(entries)-1 || len(entries) > blockEntries && i == len(entries)/2 {
			l.close(&next)
		}
	}
}

// close moves the entries of a block to closed, and keeps its memory for the next ones.
func (l *entryLog) close(b *entryBlock) {
	if l.closed == nil {
		less := func(a, b entryBlock) bool { return before(a.last, b.last) }
		l.closed = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 8})
	}
	closed := *b
	closed.data = bytes.Clone(b.data)
	l.closed.Load(closed)
	b.reset()
}

// remove takes IDs in ascending order, and returns how many of them it found.
func (l *entryLog) remove(ids ...rdb.StreamID) (removed int) {
	for len(ids) > 0 {
		b, found := l.blockFor(ids[0])
		if !found {
			break
		}
		live := b.live
		for r := b.reader(); len(ids) > 0 && !before(b.last, ids[0]); ids = ids[1:] {
			if r.seek(ids[0]) {
				live &^= 1 << r.index
			}
		}
		removed += bits.OnesCount64(b.live &^ live)
		l.setLive(b, live)
	}
	l.count -= removed
	return removed
}

func (l *entryLog) setLive(b entryBlock, live uint64) {
	if live == 0 {
		l.size -= len(b.data)
	}
	switch open := l.isOpen(&b); {
	case live == b.live:
	case open && live == 0:
		l.open.reset()
	case open:
		l.open.live = live
	case live == 0:
		l.closed.Delete(b)
	default:
		b.live = live
		l.closed.Set(b)
	}
}

// ends returns the lowest and highest IDs, which are 0-0 if there are no entries.
func (l *entryLog) ends() (lowest, highest rdb.StreamID) {
	for lowest = range l.all() {
		break
	}
	for highest = range l.downFrom(highestID) {
		break
	}
	return lowest, highest
}

// from yields the IDs from start upwards. The entries must not change meanwhile.
func (l *entryLog) from(start rdb.StreamID) iter.Seq[rdb.StreamID] {
	return func(yield func(rdb.StreamID) bool) {
		l.blocks(start, func(b entryBlock) bool {
			for r := b.reader(); r.next(); {
				if !before(r.id, start) && !yield(r.id) {
					return false
				}
			}
			return true
		})
	}
}

func (l *entryLog) all() iter.Seq[rdb.StreamID] { return l.from(rdb.StreamID{}) }

// downFrom is from in the other direction.
func (l *entryLog) downFrom(start rdb.StreamID) iter.Seq[rdb.StreamID] {
	return func(yield func(rdb.StreamID) bool) {
		backwards := func(b entryBlock) bool {
			ids := make([]rdb.StreamID, 0, blockEntries)
			for r := b.reader(); r.next() && !before(start, r.id); {
				ids = append(ids, r.id)
			}
			for _, id := range slices.Backward(ids) {
				if !yield(id) {
					return false
				}
			}
			return true
		}
		if !backwards(l.open) || l.closed == nil {
			return
		}
		pivot, found := l.blockFor(start)
		if !found {
			pivot.last = start
		}
		l.closed.Descend(pivot, backwards)
	}
}

// whole yields all entries with their fields. Each lasts until the next.
func (l *entryLog) whole() iter.Seq[*rdb.StreamEntry] {
	return func(yield func(*rdb.StreamEntry) bool) {
		var e rdb.StreamEntry
		var digits numerals
		l.blocks(rdb.StreamID{}, func(b entryBlock) bool {
			for r := b.reader(); r.next(); {
				digits.room = digits.room[:0]
				e.ID, e.Fields = r.id, r.appendFields(e.Fields[:0], &digits)
				if !yield(&e) {
					return false
				}
			}
			return true
		})
	}
}

// copy takes constant time: the two share their closed blocks.
func (l *entryLog) copy() entryLog {
	twin := *l
	twin.open.data = bytes.Clone(l.open.data)
	if l.closed != nil {
		twin.closed = l.closed.Copy()
	}
	return twin
}

package keyspace

import (
	"errors"
	"fmt"
)

// Most commands add no more to the keyspace than they take up in the AOF. The others, which pad a string
// or copy a value, could make terabytes of a few lines, so they reserve what they need first. Only when
// the reservations add up to the limit is the keyspace measured, since much may have been deleted since.

// ErrTooLarge says that a command would take the keyspace past its MaxSize.
var ErrTooLarge = errors.New("the data would take more memory than the limit")

// ErrOverBudget says that Fits has refused. It is no fault of a command, and the keyspace is of no more use.
var ErrOverBudget = errors.New("the data exceeds the memory budget")

// Afford notes that the keyspace may grow by about so many bytes, and now and then asks whether it still fits.
func (ks *Keyspace) Afford(bytes int64) error {
	const bytesPerQuestion = 512 << 10
	ks.unasked -= bytes + keyOverhead
	if ks.unasked > 0 || ks.Fits == nil {
		return nil
	}
	ks.unasked = bytesPerQuestion
	if !ks.Fits(bytes) {
		return ErrOverBudget
	}
	return nil
}

// reserve fails if the keyspace, or else the process, has no room for so many more bytes.
func (ks *Keyspace) reserve(bytes int64) error {
	if err := ks.takeHeadroom(bytes); err != nil {
		return err
	}
	return ks.Afford(bytes)
}

func (ks *Keyspace) takeHeadroom(bytes int64) error {
	if ks.MaxSize == 0 {
		return nil
	}
	if bytes <= ks.headroom {
		ks.headroom -= bytes
		return nil
	}
	size := ks.Size()
	if bytes > ks.MaxSize-size {
		return fmt.Errorf("%w of %d MiB", ErrTooLarge, ks.MaxSize>>20)
	}
	// Near the limit, the floor keeps every command from measuring again.
	ks.headroom = max(ks.MaxSize-size-bytes, size/16)
	return nil
}

// What an element and a key take besides their bytes, roughly.
const (
	elementOverhead = 32
	keyOverhead     = 128
)

// Size returns about how many bytes the data takes, as MaxSize counts them.
func (ks *Keyspace) Size() (size int64) {
	for _, db := range ks.databases {
		size += keyOverhead
		for key, r := range db.keys.all() {
			size += keyOverhead + int64(len(key)) + sizeOf(r.value)
		}
	}
	return size + ks.undo.size() + ks.SizeElsewhere
}

func (d *dict[V]) size() int64 { return int64(len(d.items)*elementOverhead + len(d.names.data)) }

// size is what the items would take unpacked, which one cheap command can bring about.
func (p packing) size() int64 { return int64(p.len()*elementOverhead + len(p)) }

func (m *members) size() int64 {
	if m.indexed != nil {
		return m.indexed.size()
	}
	return m.packed.size()
}

func sizeOf(value object) (size int64) {
	switch v := value.(type) {
	case *encoded:
		return v.value().Size()
	case *moduleValue:
		return v.content.Size()
	case *str:
		return int64(len(v.data))
	case *list:
		if v.long != nil {
			return int64(8*len(v.long.ring) + len(v.long.elements.data))
		}
		return v.packed.size()
	case *set, *zset, *hash:
		return membersOf(v).size()
	case *array:
		v.items.Scan(func(_ uint64, item []byte) bool {
			size += elementOverhead + int64(len(item))
			return true
		})
	case *stream:
		for _, fields := range v.entries.all() {
			size += elementOverhead + int64(len(fields))
		}
		for _, g := range v.groups.all() {
			size += keyOverhead + (*g).consumers.size() + int64((*g).pending.len())*2*elementOverhead
		}
	}
	return size
}

package keyspace

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// Most commands add no more to the keyspace than they take up in the AOF. The others, which pad a string
// or copy a value, could make terabytes of a few lines, so they reserve what they need first. Only when
// the reservations add up to the limit is the keyspace measured, since much may have been deleted since.

// ErrTooLarge says that a command would take the keyspace past its MaxSize.
var ErrTooLarge = errors.New("the data would take more memory than the limit")

// ErrOverBudget says that Fits has refused. It is no fault of a command, and the keyspace is of no more use.
var ErrOverBudget = errors.New("the data exceeds the memory budget")

// unforeseen adds up the memory that no command's size foretells: that of values which were decoded, or copied for an
// undo. It is the process's, as the budget is, since a value does not know its keyspace.
var unforeseen atomic.Int64

// countUnforeseen returns its argument. It leaves out small values, of which a run of commands cannot make many megabytes.
func countUnforeseen(value object) object {
	const leastCounted = 512
	if size := sizeOf(value); size >= leastCounted {
		unforeseen.Add(size)
	}
	return value
}

// Afford notes that the keyspace may grow by about so many bytes, and now and then asks whether it still fits.
func (ks *Keyspace) Afford(bytes int64) error {
	const bytesPerQuestion = 512 << 10
	total := unforeseen.Load()
	ks.unasked, ks.unforeseen = ks.unasked-bytes-keyOverhead-(total-ks.unforeseen), total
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

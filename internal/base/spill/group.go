package spill

import (
	"bytes"
	"context"
	"hash/maphash"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/internal/base/crash"
)

const (
	partBits = 8
	// mostGroupers bounds memory: each holds the distinct keys of one part.
	mostGroupers = 4
)

var seed = maphash.MakeSeed()

// hashKey only spreads the keys, which are always compared whole. Tests replace it with one that collides.
var hashKey = func(key []byte) uint64 { return maphash.Bytes(seed, key) }

// A Batch is records that one goroutine has made for a [Grouper].
type Batch struct {
	records []byte
	parts   []uint8
}

// Add copies in a record.
func (b *Batch) Add(key, payload []byte) {
	b.records = AppendRecord(b.records, key, payload)
	b.parts = append(b.parts, uint8(hashKey(key)>>(64-partBits)))
}

// A Grouper brings together the records that have the same key. It files them in parts by a hash of the key,
// and later holds the keys of a few parts at a time. If it cannot write a temporary file, it keeps all in memory.
// The zero value is ready, and must be closed.
type Grouper struct {
	store   store
	filling [1 << partBits][]byte
	full    [1 << partBits][]block
}

// Take moves in the records of a batch. It is for one goroutine at a time.
func (g *Grouper) Take(b *Batch) {
	records := b.records
	for _, part := range b.parts {
		_, _, rest := NextRecord(records)
		record, filling := records[:len(records)-len(rest)], g.filling[part]
		if len(filling)+len(record) > blockSize && len(filling) > 0 {
			full, _ := g.store.put(filling)
			g.full[part], filling = append(g.full[part], full), filling[:0]
		}
		g.filling[part], records = append(filling, record...), rest
	}
	b.records, b.parts = b.records[:0], b.parts[:0]
}

// Close removes the temporary file, if there is one, and lets go of the records.
func (g *Grouper) Close() {
	g.store.close()
	*g = Grouper{}
}

// A Reducer sums up the records of each key in a State, which starts as its zero value. It is lent its bytes.
type Reducer[State any] interface {
	// Add is called for the records of a key in the order in which the grouper took them.
	Add(state *State, key, payload []byte)
	// End is called once for each key, in no order.
	End(state *State, key []byte) error
}

// Reduce gives every key of g to one of several reducers, which it makes first and runs side by side.
func Reduce[State any](ctx context.Context, g *Grouper, newReducer func() Reducer[State]) error {
	var (
		next   atomic.Int64
		caught atomic.Pointer[crash.Panic]
	)
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), mostGroupers) {
		t := &table[State]{reducer: newReducer()}
		group.Go(func() (err error) {
			caught.CompareAndSwap(nil, crash.Catch(func() {
				for part := next.Add(1) - 1; part < 1<<partBits && err == nil; part = next.Add(1) - 1 {
					if err = ctx.Err(); err == nil {
						err = t.reduce(g, int(part))
					}
				}
			}))
			return err
		})
	}
	err := group.Wait()
	if p := caught.Load(); p != nil {
		panic(p)
	}
	return err
}

// A table has the distinct keys of one part.
type table[State any] struct {
	reducer Reducer[State]
	// A slot has the low half of a hash, and below that the index of its key plus one.
	slots  []uint64
	keys   []byte
	bounds []int
	states []State
	room   []byte
}

func (t *table[State]) reduce(g *Grouper, part int) error {
	clear(t.slots)
	t.keys, t.bounds, t.states = t.keys[:0], append(t.bounds[:0], 0), t.states[:0]
	for _, b := range g.full[part] {
		records, err := g.store.get(b, &t.room)
		if err != nil {
			return err
		}
		t.add(records)
	}
	t.add(g.filling[part])
	for i := range t.states {
		if err := t.reducer.End(&t.states[i], t.key(i)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table[State]) key(i int) []byte { return t.keys[t.bounds[i]:t.bounds[i+1]] }

func (t *table[State]) add(records []byte) {
	for len(records) > 0 {
		key, payload, rest := NextRecord(records)
		i := t.find(key)
		t.reducer.Add(&t.states[i], key, payload)
		records = rest
	}
}

// find returns the index of a key, which it adds if it is new.
func (t *table[State]) find(key []byte) int {
	if 2*len(t.states) >= len(t.slots) {
		t.grow()
	}
	hash, mask := uint32(hashKey(key)), uint32(len(t.slots)-1)
	at := hash & mask
	for ; t.slots[at] != 0; at = (at + 1) & mask {
		if slot := t.slots[at]; uint32(slot>>32) == hash && bytes.Equal(t.key(int(uint32(slot))-1), key) {
			return int(uint32(slot)) - 1
		}
	}
	var zero State
	t.keys, t.states = append(t.keys, key...), append(t.states, zero)
	t.bounds = append(t.bounds, len(t.keys))
	t.slots[at] = uint64(hash)<<32 | uint64(len(t.states))
	return len(t.states) - 1
}

func (t *table[State]) grow() {
	taken := slices.DeleteFunc(t.slots, func(slot uint64) bool { return slot == 0 })
	t.slots = make([]uint64, max(2*len(t.slots), 16))
	mask := uint32(len(t.slots) - 1)
	for _, slot := range taken {
		at := uint32(slot>>32) & mask
		for t.slots[at] != 0 {
			at = (at + 1) & mask
		}
		t.slots[at] = slot
	}
}

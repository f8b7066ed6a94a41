package keyspace

import (
	"cmp"
	"iter"
	"slices"
)

// read returns the record of a block, in s if it has none.
func (t *keyTable) read(b block, s *shells) *record {
	if b.form() == formOpen {
		return t.open[b.word()].record
	}
	return s.around(b.form(), b.value(), expiry{b.word()})
}

// all yields the keys in no set order. It changes nothing, so several can run at once. A record that it
// yields is only to be read, and lasts until the next. Keys may be opened meanwhile, and the present one removed.
func (t *keyTable) all() iter.Seq2[[]byte, *record] {
	return func(yield func([]byte, *record) bool) {
		var s shells
		for _, b := range t.blocks.all() {
			if !yield(b.name(), t.read(b, &s)) {
				return
			}
		}
	}
}

// keyWalk goes through keys in the order of their creation.
type keyWalk struct {
	table  *keyTable
	left   []numberedBlock
	warm   int
	shells shells
}

type numberedBlock struct {
	serial uint64
	at     address
}

func (t *keyTable) walk() *keyWalk {
	order := make([]numberedBlock, 0, t.len())
	for at, b := range t.blocks.all() {
		order = append(order, numberedBlock{b.serial(), at})
	}
	slices.SortFunc(order, func(a, b numberedBlock) int { return cmp.Compare(a.serial, b.serial) })
	return &keyWalk{table: t, left: order}
}

// next returns a nil record at the end.
func (w *keyWalk) next() ([]byte, *record) {
	if len(w.left) == 0 {
		return nil, nil
	}
	if w.warm == 0 {
		w.warm = min(len(w.left), WarmWindow)
		w.table.warmInTurn(w.left[:w.warm])
	}
	b := w.table.blocks.at(w.left[0].at)
	w.left, w.warm = w.left[1:], w.warm-1
	return b.name(), w.table.read(b, &w.shells)
}

// inOrder is all, in the order of creation.
func (t *keyTable) inOrder() iter.Seq2[[]byte, *record] {
	return func(yield func([]byte, *record) bool) {
		for w := t.walk(); ; {
			if name, r := w.next(); r == nil || !yield(name, r) {
				return
			}
		}
	}
}

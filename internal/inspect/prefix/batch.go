package prefix

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// Batch sums keys by pattern, which is most of the work, apart from the tree and so on any goroutine.
type Batch struct {
	rules    Rules
	text     []byte
	patterns []pattern
	leaves   []Leaf // of the patterns, once they are in the tree
	// recent holds, by hash, 1 more than the index of a pattern. One that is displaced is listed again.
	recent [1024]int32
}

type pattern struct {
	start, end int // in text
	Totals
}

// NewBatch returns an empty batch for the tree.
func (t *Tree) NewBatch() *Batch { return &Batch{rules: t.rules} }

// Add counts a key, and returns the number of its pattern in the batch.
func (b *Batch) Add(key []byte, totals Totals) int {
	start := len(b.text)
	b.text = b.rules.appendPattern(b.text, key)
	slot := &b.recent[xxh3.Hash(b.text[start:])%uint64(len(b.recent))]
	if *slot != 0 {
		if known := &b.patterns[*slot-1]; bytes.Equal(b.text[known.start:known.end], b.text[start:]) {
			known.Add(totals)
			b.text = b.text[:start]
			return int(*slot - 1)
		}
	}
	b.patterns = append(b.patterns, pattern{start, len(b.text), totals})
	*slot = int32(len(b.patterns))
	return len(b.patterns) - 1
}

// Take moves the keys of a batch into the tree. The same batches in the same order give the same tree.
func (t *Tree) Take(b *Batch) {
	b.leaves = b.leaves[:0]
	for _, p := range b.patterns {
		b.leaves = append(b.leaves, t.add(b.text[p.start:p.end], p.Totals))
	}
	b.text, b.patterns = b.text[:0], b.patterns[:0]
	clear(b.recent[:])
}

// Leaf returns where the last Take put the keys of a pattern, in a tree from [NewTreeWithLeaves].
func (b *Batch) Leaf(pattern int) Leaf { return b.leaves[pattern] }

package module

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// topK is a TopK sketch of RedisBloom.
type topK struct {
	k, width, depth uint64
	decay           float64
	buckets         []byte
	// leaders are the most frequent items, highest count first.
	leaders []leader
}

type leader struct {
	// item ends at its first NUL, since the module saves no more.
	item  []byte
	count uint64
}

func decodeTopK(r *reader) Content {
	// Before its count, an entry of the heap has a fingerprint, a length, and an address in the server's memory.
	const bucketSize, entrySize, countAt = 8, 24, 16
	t := &topK{k: r.uint(), width: r.uint(), depth: r.uint(), decay: r.float()}
	t.buckets = r.grid(t.depth, t.width, bucketSize)
	for heap := r.grid(1, t.k, entrySize); len(heap) > 0 && !r.failed; heap = heap[entrySize:] {
		if item, count := r.cString(), binary.LittleEndian.Uint32(heap[countAt:]); count > 0 {
			t.leaders = append(t.leaders, leader{item, uint64(count)})
		}
	}
	slices.SortStableFunc(t.leaders, func(a, b leader) int { return cmp.Compare(b.count, a.count) })
	return t
}

func (t *topK) View() View {
	return View{
		Title: "TopK",
		Facts: []Fact{{"k", uintCell(t.k)}, {"width", uintCell(t.width)}, {"depth", uintCell(t.depth)}, {"decay", floatCell(t.decay)}},
		Tables: []Table{tableOf("items", []string{"item", "count"}, t.leaders, func(l leader) []Cell {
			return []Cell{textCell(l.item), uintCell(l.count)}
		})},
	}
}

func (t *topK) parts(yield PartFunc) error {
	yield(PartValue, nil, fmt.Appendf(nil, "TopK, k %d, width %d, depth %d, decay %v, hash %.12x", t.k, t.width, t.depth, t.decay, sha256.Sum256(t.buckets)))
	for _, l := range t.leaders {
		yield(PartMember, l.item, uintCell(l.count).Bytes)
	}
	return nil
}

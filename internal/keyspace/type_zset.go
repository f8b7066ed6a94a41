package keyspace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/tidwall/btree"
)

// zset is a sorted set.
type zset struct {
	// scores has the bits of each score as the payload of its member.
	scores members
	// order is built by the first command that needs ranks, since many AOFs only add and remove by name.
	order *btree.BTreeG[scored]
	// large is set once a server with default settings would have left its compact encoding.
	large bool
}

// The default limits of the compact encoding.
const (
	compactZsetLen    = 128
	compactZsetMember = 64
)

type scored struct {
	score  float64
	member []byte
}

func compareScored(a, b scored) int {
	if a.score != b.score {
		return cmp.Compare(a.score, b.score)
	}
	return bytes.Compare(a.member, b.member)
}

func (z *zset) clone() object { return &zset{scores: z.scores.copy(), large: z.large} }

func (z *zset) len() int { return z.scores.len() }

const scoreSize = 8

func readScore(payload []byte) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(payload))
}

func writeScore(payload []byte, score float64) {
	binary.LittleEndian.PutUint64(payload, math.Float64bits(score))
}

// score returns a member's score. A nil set has no members.
func (z *zset) score(member []byte) (float64, bool) {
	if z != nil {
		if payload, found := z.scores.find(member); found {
			return readScore(payload), true
		}
	}
	return 0, false
}

func (z *zset) has(member []byte) bool {
	_, found := z.score(member)
	return found
}

func (z *zset) set(member []byte, score float64) {
	before := z.len()
	payload := z.scores.put(member, scoreSize)
	z.large = z.large || z.len() > compactZsetLen || len(member) > compactZsetMember
	if z.order != nil {
		var item scored
		if z.len() > before {
			item.member = bytes.Clone(member)
		} else {
			item, _ = z.order.Delete(scored{readScore(payload), member})
		}
		z.order.Set(scored{score, item.member})
	}
	writeScore(payload, score)
}

func (z *zset) remove(member []byte) {
	if z.order != nil {
		if score, found := z.score(member); found {
			z.order.Delete(scored{score, member})
		}
	}
	z.scores.remove(member)
}

// all yields the members and scores in order of insertion.
func (z *zset) all() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		for member, payload := range z.scores.all() {
			if !yield(member, readScore(payload)) {
				return
			}
		}
	}
}

// appendSorted appends the members in rank order.
func (z *zset) appendSorted(items []scored) []scored {
	for member, score := range z.all() {
		items = append(items, scored{score, member})
	}
	slices.SortFunc(items, compareScored)
	return items
}

func (z *zset) ordered() *btree.BTreeG[scored] {
	if z.order == nil {
		z.scores.index() // The tree borrows the members.
		less := func(a, b scored) bool { return compareScored(a, b) < 0 }
		z.order = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
		for _, item := range z.appendSorted(make([]scored, 0, z.len())) {
			z.order.Load(item)
		}
	}
	return z.order
}

func (z *zset) at(rank int) scored {
	item, _ := z.ordered().GetAt(rank)
	return item
}

// search returns the first rank from which reached is true to the end.
func (z *zset) search(reached func(scored) bool) int {
	return sort.Search(z.len(), func(rank int) bool { return reached(z.at(rank)) })
}

// rankOfScore returns the first rank whose score is at least low.
func (z *zset) rankOfScore(low float64) int {
	return z.search(func(item scored) bool { return item.score >= low })
}

// between yields the members and scores of a half-open range of ranks.
func (z *zset) between(from, to int) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		if remaining := to - from; remaining > 0 {
			z.ordered().Ascend(z.at(from), func(item scored) bool {
				remaining--
				return yield(item.member, item.score) && remaining > 0
			})
		}
	}
}

// removeAt removes and returns the member of a rank.
func (z *zset) removeAt(rank int) scored {
	item, _ := z.ordered().DeleteAt(rank)
	z.scores.remove(item.member)
	return item
}

func (z *zset) drop(from side, count int) {
	for range count {
		z.removeAt(from.position(0, z.len()))
	}
}

// storedScore returns what a server keeps of a score: since Redis 7, the compact encoding holds
// whole numbers as integers, which have no negative zero.
func (c *call) storedScore(z *zset, score float64) float64 {
	if score == 0 && !z.large && !c.ks.Writer.Lacks(release.NoNegativeZeroScore) {
		return 0
	}
	return score
}

// storeZset is store for a sorted set that was just built.
func (c *call) storeZset(key []byte, z *zset) error {
	for _, payload := range z.scores.all() {
		writeScore(payload, c.storedScore(z, readScore(payload)))
	}
	return c.store(key, z)
}

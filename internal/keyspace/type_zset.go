package keyspace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/release"
)

// zset is a sorted set. The first command that needs ranks puts it in order, which is kept from then on.
// Many AOFs only add and remove by name.
type zset struct {
	// scores has each score as the payload of its member.
	scores members
	// order is for indexed scores. Packed ones are sorted where they lie, and then have the layout inOrder.
	order *sorted[rankedMember]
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

// scoreSize is the size of a payload that has the bits of a score. A shorter one has a whole number.
const scoreSize = 8

func packedScoreSize(score float64) int {
	if math.Abs(score) < 1<<55 && math.Float64bits(float64(int64(score))) == math.Float64bits(score) {
		return intWidth(int64(score))
	}
	return scoreSize
}

func readScore(payload []byte) float64 {
	if len(payload) < scoreSize {
		return float64(readInt(payload))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(payload))
}

func writeScore(payload []byte, score float64) {
	if len(payload) < scoreSize {
		writeInt(payload, int64(score))
	} else {
		binary.LittleEndian.PutUint64(payload, math.Float64bits(score))
	}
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

func (z *zset) has(member []byte) bool { return z != nil && z.scores.seek(member).found }

func (z *zset) set(member []byte, score float64) { z.setAt(new(z.scores.seek(member)), member, score) }

// setAt is set for a member that has been sought.
func (z *zset) setAt(s *spot, member []byte, score float64) {
	size := scoreSize
	switch {
	case z.order != nil && s.found:
		z.order.remove(z.placeOf(scored{readScore(s.payload), member}))
	case z.scores.packed.layout() == inOrder:
		*s = z.spotInOrder(s, scored{score, member})
	}
	if z.scores.indexed == nil {
		size = packedScoreSize(score)
	}
	if s.found && len(s.payload) >= size {
		writeScore(s.payload, score)
	} else {
		writeScore(z.scores.put(s, member, size, mostMembers), score)
	}
	if z.order != nil {
		z.order.insert(z.placeOf(scored{score, member}), rankedMember{score, s.position})
	}
	z.large = z.large || z.len() > compactZsetLen || len(member) > compactZsetMember
}

func (z *zset) remove(member []byte) {
	if z.order == nil {
		z.scores.remove(member)
	} else if s := z.scores.seek(member); s.found {
		z.order.remove(z.placeOf(scored{readScore(s.payload), member}))
		z.scores.indexed.removeAt(s.position)
		z.closeGaps()
	}
}

// all yields the members and scores as they lie.
func (z *zset) all() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		for member, payload := range z.scores.all() {
			if !yield(member, readScore(payload)) {
				return
			}
		}
	}
}

func (z *zset) drop(from side, count int) { z.removeRanks(from.span(count, z.len())) }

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
	for _, payload := range z.scores.each(&numerals{skipped: true}) {
		writeScore(payload, c.storedScore(z, readScore(payload)))
	}
	return c.store(key, z)
}

package keyspace

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/rdbtool/rdbtool/internal/base/prefetch"
)

// inOrder is the layout of packed scores that lie in the order of their ranks.
const inOrder layout = 15

// rankedMember is an element of the order of indexed scores.
type rankedMember struct {
	score float64
	// position is that of the member's item.
	position int
}

// sort prepares a set for the commands that need ranks. Members that it has returned become invalid.
func (z *zset) sort() {
	switch p := z.scores.packed; {
	case z.order != nil, p.layout() == inOrder:
	case z.scores.indexed != nil:
		z.sortIndexed()
	case len(p) > 0:
		z.sortPacked()
	}
}

func (z *zset) sortIndexed() {
	d := z.scores.indexed
	all := make([]rankedMember, 0, d.len())
	for i := range d.items {
		if !d.items[i].removed() {
			all = append(all, rankedMember{readScore(d.payload(i)), i})
		}
	}
	slices.SortFunc(all, func(a, b rankedMember) int {
		if a.score != b.score {
			return cmp.Compare(a.score, b.score)
		}
		return bytes.Compare(d.name(a.position), d.name(b.position))
	})
	z.order = &sorted[rankedMember]{}
	for _, m := range all {
		z.order.insert(z.order.end(), m)
	}
}

func (z *zset) sortPacked() {
	type extent struct {
		score    float64
		from, to int32
	}
	p, extents := z.scores.packed, make([]extent, 0, mostMembers)
	for at := firstItem; at < len(p); {
		_, payload, next := p.member(at)
		extents, at = append(extents, extent{readScore(payload), int32(at), int32(next)}), next
	}
	compare := func(a, b extent) int {
		if a.score != b.score {
			return cmp.Compare(a.score, b.score)
		}
		x, _, _ := p.member(int(a.from))
		y, _, _ := p.member(int(b.from))
		return x.compare(y)
	}
	p.setLayout(inOrder)
	if slices.IsSortedFunc(extents, compare) {
		return
	}
	slices.SortFunc(extents, compare)
	ordered := make([]byte, 0, packedBytes)
	for _, e := range extents {
		ordered = append(ordered, p[e.from:e.to]...)
	}
	copy(p[firstItem:], ordered)
}

// spotInOrder takes a member out of scores that are inOrder, if it is there, and returns where it goes.
func (z *zset) spotInOrder(s *spot, m scored) spot {
	p := &z.scores.packed
	if s.found {
		p.splice(s.from, s.to, 0, -1)
	}
	var room [8]byte
	// Scores are often times, so the search starts at the member before the spot if that is lower.
	at, name := firstItem, itemOf(m.member, &room)
	if s.previous > 0 {
		if _, payload, next := p.member(s.previous); readScore(payload) < m.score {
			at = next
		}
	}
	for at < len(*p) {
		other, payload, next := p.member(at)
		if score := readScore(payload); score > m.score || score == m.score && other.compare(name) > 0 {
			break
		}
		at = next
	}
	return spot{from: at, to: at}
}

// skip returns the offset of the packed member that comes so many after the one at an offset.
func (p packing) skip(at, count int) int {
	for range count {
		_, _, at = p.member(at)
	}
	return at
}

// placeOf returns where a member is in order, or would be.
func (z *zset) placeOf(m scored) place {
	reached := func(r *rankedMember) bool {
		return r.score > m.score || r.score == m.score && bytes.Compare(z.scores.indexed.name(r.position), m.member) >= 0
	}
	if p := z.placeOfScore(m.score); p == z.order.end() || reached(z.order.value(p)) {
		return p
	}
	return z.order.search(reached)
}

// placeOfScore returns the first place in order whose score is at least low. Unlike a search with a
// function, it has no branch to mispredict, which makes it several times as fast.
func (z *zset) placeOfScore(low float64) (p place) {
	ifBelow := func(score float64, step int) int {
		mask := 0
		if score < low {
			mask = 1
		}
		return step & -mask
	}
	rows := &z.order.rows
	if z.order.blocks == 0 || rows.last().last().last.score < low {
		return z.order.end()
	}
	for left := len(rows.links); left > 1; left -= left / 2 {
		p.row += ifBelow(z.order.row(p.row+left/2-1).last().last.score, left/2)
	}
	links := z.order.row(p.row).links
	for left := len(links); left > 1; left -= left / 2 {
		p.number += ifBelow(links[p.number+left/2-1].block.last.score, left/2)
	}
	values := links[p.number].block.values
	prefetch.Slice(values) // Each step would wait for memory.
	for left := len(values); left > 1; left -= left / 2 {
		p.at += ifBelow(values[p.at+left/2-1].score, left/2)
	}
	return p
}

// closeGaps does that for indexed scores when it is due, and has the order follow.
func (z *zset) closeGaps() {
	d := z.scores.indexed
	if !d.hasGaps() {
		return
	}
	positions, next := make([]uint32, len(d.items)), uint32(0)
	for i := range d.items {
		positions[i] = next
		if !d.items[i].removed() {
			next++
		}
	}
	z.order.rewrite(func(m *rankedMember) { m.position = int(positions[m.position]) })
	d.closeGaps()
}

func (z *zset) at(rank int) scored {
	z.sort()
	if z.order != nil {
		m := z.order.value(z.order.find(rank))
		return scored{m.score, z.scores.indexed.name(m.position)}
	}
	p := z.scores.packed
	name, payload, _ := p.member(p.skip(firstItem, rank))
	return scored{readScore(payload), name.text(nil)}
}

// search returns the first rank from which reached is true to the end.
func (z *zset) search(reached func(scored) bool) int {
	z.sort()
	if z.order == nil {
		return sort.Search(z.len(), func(rank int) bool { return reached(z.at(rank)) })
	}
	return z.order.rank(z.order.search(func(r *rankedMember) bool {
		return reached(scored{r.score, z.scores.indexed.name(r.position)})
	}))
}

// rankOfScore returns the first rank whose score is above low, or is low unless that is excluded.
func (z *zset) rankOfScore(low float64, excluded bool) (rank int) {
	if excluded {
		if math.IsInf(low, 1) {
			return z.len()
		}
		low = math.Nextafter(low, math.Inf(1))
	}
	z.sort()
	if z.order != nil {
		return z.order.rank(z.placeOfScore(low))
	}
	for p, at := z.scores.packed, firstItem; at < len(p); rank++ {
		_, payload, next := p.member(at)
		if readScore(payload) >= low {
			break
		}
		at = next
	}
	return rank
}

// between yields the members and scores of a half-open range of ranks.
func (z *zset) between(from, to int) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) { z.walk(from, to, new(numerals), yield) }
}

// scoresBetween is between with ranks in place of members, each of which would cost two reads of memory.
func (z *zset) scoresBetween(from, to int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		rank := from - 1
		z.walk(from, to, &numerals{skipped: true}, func(_ []byte, score float64) bool {
			rank++
			return yield(rank, score)
		})
	}
}

func (z *zset) walk(from, to int, digits *numerals, yield func(member []byte, score float64) bool) {
	if from >= to {
		return
	}
	z.sort()
	if z.order != nil {
		rank := from
		for m := range z.order.from(z.order.find(from)) {
			var member []byte
			if !digits.skipped {
				member = z.scores.indexed.name(m.position)
			}
			rank++
			if !yield(member, m.score) || rank == to {
				break
			}
		}
		return
	}
	p := z.scores.packed
	for rank, at := from, p.skip(firstItem, from); rank < to; rank++ {
		name, payload, next := p.member(at)
		if !yield(name.text(digits), readScore(payload)) {
			return
		}
		at = next
	}
}

// removeRanks removes a half-open range of ranks.
func (z *zset) removeRanks(from, to int) {
	if from >= to {
		return
	}
	z.sort()
	if p := &z.scores.packed; z.order == nil {
		start := p.skip(firstItem, from)
		p.splice(start, p.skip(start, to-from), 0, from-to)
		return
	}
	z.order.cut(from, to, func(b *sortedBlock[rankedMember], from, to int) {
		for _, m := range b.values[from:to] {
			z.scores.indexed.removeAt(m.position)
		}
		z.order.removeFrom(b, from, to)
	})
	z.closeGaps()
}

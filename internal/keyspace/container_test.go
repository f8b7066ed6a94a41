package keyspace

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/rdb"
)

// Each container is compared with a plain slice or map, while it grows and shrinks through all its forms.

// textFor gives each number its own text. Shape 0 has integers of every width, and the later ones add
// texts that look like integers, and ever longer ones.
func textFor(n, shape int) string {
	switch {
	case shape == 0 || n%3 == 0:
		return strconv.FormatInt(int64(1-n%2*2)*int64(n)<<(n%7*7), 10)
	case n < 12:
		return []string{"", "-0", "007", "+1", "9223372036854775807", "-9223372036854775808", "9223372036854775808", "1 "}[n-1-n/3]
	}
	return strings.Repeat("x", n%[]int{1: 3, 2: 60, 3: 300, 4: 12_000}[shape]) + ":" + strconv.Itoa(n)
}

// shrinking reports whether a step is to remove something. The odds swing every so many steps.
func shrinking(random *rand.Rand, step, swing int) bool { return random.IntN(10) < 2+step/swing%2*7 }

func TestMembersAgreeWithAList(t *testing.T) {
	type member struct{ name, payload string }
	random := rand.New(rand.NewPCG(1, 0))
	for round := range 100 {
		var m members
		var want []member
		names, longest, shape := []int{4, 100, 300, 900}[round%4], []int{1, 1, 40, 300, 9000}[round%5], round/20
		for step := range 3000 {
			name := textFor(random.IntN(names), shape)
			if step == 2500 {
				name, m = "the first that is no integer", m.copy()
			}
			s, at := m.seek([]byte(name)), slices.IndexFunc(want, func(w member) bool { return w.name == name })
			if s.found != (at >= 0) || s.found && string(s.payload) != want[at].payload {
				t.Fatalf("round %d, step %d: %.40q has %.40q, %v", round, step, name, s.payload, s.found)
			}
			if shrinking(random, step, 2000) && step != 2500 {
				m.remove([]byte(name))
				want = slices.DeleteFunc(want, func(w member) bool { return w.name == name })
				continue
			}
			next := member{name, strings.Repeat(string(rune('a'+step%26)), random.IntN(longest))}
			copy(m.put(&s, []byte(name), len(next.payload), mostFields), next.payload)
			if at >= 0 {
				want[at] = next
			} else {
				want = append(want, next)
			}
			if m.packed.intWidth() > 0 {
				slices.SortFunc(want, func(a, b member) int {
					x, y, _ := parseIntPair([]byte(a.name), []byte(b.name))
					return cmp.Compare(x, y)
				})
			}
		}
		var got []member
		for name, payload := range m.all() {
			got = append(got, member{string(name), string(payload)})
		}
		if m.len() != len(want) || !slices.Equal(got, want) {
			t.Fatalf("round %d: %d members, %.20q, want %.20q", round, m.len(), got, want)
		}
	}
}

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for shape := range 5 {
		l, want := &list{}, []string{}
		for step := range 24_000 {
			text, end, i := textFor(random.IntN(600), shape), side(random.IntN(2) == 0), random.IntN(len(want)+1)
			switch roll := random.IntN(100); {
			case i == len(want) || !shrinking(random, step, 12_000):
				if roll < 70 {
					i = end.position(0, len(want)+1)
				}
				l.insert(i, []byte(text))
				want = slices.Insert(want, i, text)
			case roll < 10:
				l.replace(i, []byte(text))
				want[i] = text
			case roll < 20:
				l.move(right, l, left)
				want = slices.Insert(want[:len(want)-1], 0, want[len(want)-1])
			case roll < 25:
				var positions []int
				for distance := range want {
					if at := end.position(distance, len(want)); want[at] == text && len(positions) < 3 {
						positions = append(positions, at)
					}
				}
				if got := l.positionsOf([]byte(text), end, 3); !slices.Equal(got, positions) || l.removeEqual([]byte(text), end, 3) != len(got) {
					t.Fatalf("shape %d, step %d: found at %v, want %v", shape, step, got, positions)
				}
				slices.Sort(positions)
				for _, at := range slices.Backward(positions) {
					want = slices.Delete(want, at, at+1)
				}
			default:
				to := min(i+1+random.IntN(2)+random.IntN(500)/499*700, len(want))
				l.remove(i, to)
				want = slices.Delete(want, i, to)
			}
			if l.len() != len(want) || i < len(want) && string(l.at(i)) != want[i] {
				t.Fatalf("shape %d, step %d: %d elements, want %d, or another at %d", shape, step, l.len(), len(want), i)
			}
			if step%1000 == 999 {
				l = l.clone().(*list)
				if !slices.EqualFunc(slices.Collect(l.all()), want, func(a []byte, b string) bool { return string(a) == b }) {
					t.Fatalf("shape %d, step %d: other elements", shape, step)
				}
			}
		}
	}
}

func TestThinBlocksOfAListAreJoined(t *testing.T) {
	const rounds = 2000
	for name, step := range map[string]func(l *list, round int){
		"removals": func(l *list, round int) {
			l.insert(l.len()-1, []byte(strconv.Itoa(round)))
			l.insert(l.len()-1, make([]byte, listBlockBytes))
			if round == rounds-1 {
				l.removeEqual(make([]byte, listBlockBytes), left, math.MaxUint64)
			}
		},
		"splits": func(l *list, round int) { l.insert(listBlockLen-1, []byte(strconv.Itoa(rounds-1-round))) },
	} {
		l := &list{}
		for range listBlockLen - 1 {
			l.push([]byte("a"), right)
		}
		l.push([]byte("end"), right)
		want := slices.Repeat([]string{"a"}, listBlockLen-1)
		for round := range rounds {
			step(l, round)
			want = append(want, strconv.Itoa(round))
		}
		if !slices.EqualFunc(slices.Collect(l.all()), append(want, "end"), func(a []byte, b string) bool { return string(a) == b }) {
			t.Errorf("%s: other elements", name)
		}
		if l.long.blocks > 30 {
			t.Errorf("%s: %d short elements lie in %d blocks", name, l.len(), l.long.blocks)
		}
	}
}

func TestSortedValuesInManyRowsAgreeWithASlice(t *testing.T) {
	const size = 5 * rowLen * sortedBlockLen
	random := rand.New(rand.NewPCG(1, 0))
	z, want := &zset{}, make([]float64, size)
	for i, n := range random.Perm(size) {
		z.set([]byte(strconv.Itoa(n)), float64(n))
		z.sort()
		want[i] = float64(i)
	}
	for len(want) > 0 {
		from := random.IntN(len(want))
		to, score := min(from+1+random.IntN(1<<random.IntN(16)), len(want)), want[from]
		if z.rankOfScore(score, false) != from || z.search(func(m scored) bool { return m.score >= score }) != from || z.at(from).score != score {
			t.Fatalf("rank %d of %d does not have the score %v", from, len(want), score)
		}
		for rank, got := range z.scoresBetween(from, to) {
			if got != want[rank] {
				t.Fatalf("rank %d of %d has the score %v, want %v", rank, len(want), got, want[rank])
			}
		}
		z.removeRanks(from, to)
		if want = slices.Delete(want, from, to); z.order.len() != len(want) {
			t.Fatalf("%d ranks, want %d", z.order.len(), len(want))
		}
	}
}

func TestSortedSetAgreesWithASortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	scores := []float64{math.Inf(-1), -1 << 55, -129, -0.5, 0, 1, 127, 128, 1<<55 - 4, 1 << 55, 1e300, math.Inf(1)}
	for round := range 16 {
		z, want := &zset{}, []scored{}
		names, shape := []int{5, 120, 200, 5000}[round%4], round/4
		for step := range 8000 {
			m := scored{float64(random.IntN(names)), []byte(textFor(random.IntN(names), shape))}
			if random.IntN(4) == 0 {
				m.score = scores[random.IntN(len(scores))]
			}
			want = slices.DeleteFunc(want, func(w scored) bool { return string(w.member) == string(m.member) })
			if shrinking(random, step, 5000) {
				z.remove(m.member)
			} else {
				z.set(m.member, m.score)
				at, _ := slices.BinarySearchFunc(want, m, compareScored)
				want = slices.Insert(want, at, m)
			}
			if step%1000 == 0 {
				z = z.clone().(*zset)
			}
			if step%1000 < 100 || step%10 != 0 {
				continue
			}
			from, _ := slices.BinarySearchFunc(want, scored{score: m.score}, compareScored)
			to := min(from+random.IntN(4)+random.IntN(100)/99*300, len(want))
			if got := z.rankOfScore(m.score, false); got != from || z.len() != len(want) {
				t.Fatalf("round %d, step %d: rank %d of %d, want %d of %d", round, step, got, z.len(), from, len(want))
			}
			above := sort.Search(len(want), func(i int) bool { return want[i].score > m.score })
			if got := z.rankOfScore(m.score, true); got != above {
				t.Fatalf("round %d, step %d: rank %d is the first above %v, want %d", round, step, got, m.score, above)
			}
			z.removeRanks(from, to)
			want = slices.Delete(want, from, to)
			rank := random.IntN(len(want) + 1)
			for member, score := range z.between(rank, min(rank+150, len(want))) {
				if compareScored(scored{score, member}, want[rank]) != 0 {
					t.Fatalf("round %d, step %d: rank %d is %.20q with %v, want %v", round, step, rank, member, score, want[rank])
				}
				rank++
			}
		}
		if wantsPacked := names < mostMembers && shape < 3; wantsPacked && z.scores.indexed != nil {
			t.Errorf("round %d: a set of at most %d members is no longer packed", round, names)
		}
	}
}

func TestEntriesAndPendingIDsAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for shape := range 5 {
		var entries, earlier entryLog
		var pending idMap[int]
		var earlierIDs []rdb.StreamID
		want, top := map[rdb.StreamID]int{}, 0
		idOf := func(n int) rdb.StreamID {
			return rdb.StreamID{Ms: uint64(n/3) << (shape * 12), Seq: uint64(n%3) << (shape * 15)}
		}
		fieldsOf := func(n int) (fields [][]byte) {
			for i := range 2 + n%11/10*2 {
				fields = append(fields, []byte(textFor([]int{n % 7 / 6 * 13, n}[i%2], shape)))
			}
			return fields
		}
		same := func(fields [][]byte, n int) bool { return slices.EqualFunc(fields, fieldsOf(n), slices.Equal) }
		for step := range 8000 {
			id := idOf(max(top-random.IntN(1+random.IntN(top+1)), 0))
			old, had := want[id]
			fields, found := entries.get(id)
			if n, isPending := pending.get(id); found != had || entries.has(id) != had || isPending != had || had && (n != old || !same(fields, old)) {
				t.Fatalf("shape %d, step %d: %v has %.20q, %v", shape, step, id, fields, found)
			}
			if shrinking(random, step, 4000) {
				doomed := append([]rdb.StreamID{id}, idsAfter(&pending, id, int64(random.IntN(50)/49*100))...)
				entries.remove(doomed...)
				for _, id := range doomed {
					pending.remove(id)
					delete(want, id)
				}
			} else {
				if random.IntN(5) > 0 {
					top += 1 + random.IntN(2)
					id = idOf(top)
				}
				entries.set(id, fieldsOf(step))
				pending.set(id, step)
				want[id] = step
			}
			if step%250 != 0 {
				continue
			}
			ids := slices.SortedFunc(maps.Keys(want), rdb.StreamID.Compare)
			at, _ := slices.BinarySearchFunc(ids, nextID(id), rdb.StreamID.Compare)
			down := slices.Collect(entries.downFrom(id))
			slices.Reverse(down)
			if entries.len() != len(ids) || !slices.Equal(down, ids[:at]) || !slices.Equal(idsAfter(&entries, id, math.MaxInt64), ids[at:]) ||
				!slices.Equal(pending.idsFrom(rdb.StreamID{}, math.MaxInt64), ids) || !slices.Equal(slices.Collect(earlier.all()), earlierIDs) {
				t.Fatalf("shape %d, step %d: other IDs", shape, step)
			}
			for e := range entries.whole() {
				if !same(e.Fields, want[e.ID]) {
					t.Fatalf("shape %d, step %d: %v has %.20q", shape, step, e.ID, e.Fields)
				}
			}
			earlier, earlierIDs = entries.copy(), ids
		}
	}
}

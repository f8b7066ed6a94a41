package report

import (
	"cmp"
	"slices"

	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/rdb"
)

// ranking keeps the keys with the highest scores. Ties go by name, so the order of offers does not matter.
type ranking struct {
	limit int
	keys  []ranked
	// full is set once keys[limit-1] is a key that any newcomer must beat.
	full bool
}

type ranked struct {
	score int64
	Key
}

// seenKey is a key as a worker sees it.
type seenKey struct {
	*rdb.Entry
	size     memory.Size
	elements int64
	ttl      int64
	source   int
}

func (r *ranking) offer(score int64, s *seenKey) {
	if r.limit == 0 {
		return
	}
	if r.full {
		if last := &r.keys[r.limit-1]; score < last.score || score == last.score && string(s.Key) > string(last.Name) {
			return
		}
	}
	key := Key{
		Source: s.source, DB: s.DB, Name: Name(s.Key), Type: s.Value.Type().String(),
		Encoding: s.size.Encoding.String(), Memory: s.size.Bytes, Elements: s.elements,
	}
	if s.HasExpiry {
		key.ExpiresAt, key.TTL = new(s.ExpiresAt), new(s.ttl)
	}
	if r.keys = append(r.keys, ranked{score, key}); len(r.keys)/2 >= r.limit {
		r.settle()
	}
}

func (r *ranking) merge(other *ranking) {
	r.keys = append(r.keys, other.keys...)
	r.settle()
}

func (r *ranking) settle() {
	slices.SortFunc(r.keys, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Source, b.Source),
			cmp.Compare(a.DB, b.DB))
	})
	if r.full = len(r.keys) >= r.limit; r.full {
		r.keys = r.keys[:r.limit]
	}
}

// best returns up to n keys of a settled ranking.
func (r *ranking) best(n int) []Key {
	keys := make([]Key, min(n, len(r.keys)))
	for i := range keys {
		keys[i] = r.keys[i].Key
	}
	return keys
}

// suspects are the keys that share a trait, with the largest as examples.
type suspects struct {
	Totals
	largest ranking
}

func (s *suspects) add(key *seenKey, totals Totals) {
	s.Add(totals)
	s.largest.offer(totals.Memory, key)
}

func (s *suspects) merge(other *suspects) {
	s.Add(other.Totals)
	s.largest.merge(&other.largest)
}

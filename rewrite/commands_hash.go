package rewrite

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// timedFields gathers the fields that have an expiry time, so that those with the
// same one can share a command.
type timedFields struct {
	fields []timedField
	text   []byte
	total  int // the size of all such fields in the hash, gathered or not
}

// timedField is text[name:value] and text[value:end].
type timedField struct {
	expiresAt        int64
	name, value, end int
}

// hash writes the fields with HSET and their expiry times with HPEXPIREAT, or both at once with HSETEX.
func (s *Speller) hash() error {
	t := &s.timed
	t.total, t.fields, t.text = 0, t.fields[:0], t.text[:0]
	if err := s.collect("HSET", s.onField); err != nil || t.total == 0 {
		return err
	}
	// Where they are too many to sort, only neighbours share a command. Sorting them
	// piece by piece would put them in a new order each time that the hash is written.
	sortable := t.total <= largestCommand
	err := s.entry.Value.Elements(func(el *rdb.Element) error {
		if !el.HasExpiry {
			return nil
		}
		expiresAt, value := max(el.ExpiresAt, 1), s.timedValue(el)
		if n := len(t.fields); !sortable && n > 0 {
			if t.fields[n-1].expiresAt != expiresAt || len(t.text)+len(el.Field)+len(value)+(n+1)*elementOverhead > largestCommand {
				s.writeTimed()
			}
		}
		start := len(t.text)
		t.text = append(append(t.text, el.Field...), value...)
		t.fields = append(t.fields, timedField{expiresAt, start, start + len(el.Field), len(t.text)})
		return s.out.err
	})
	if err == nil {
		slices.SortStableFunc(t.fields, func(a, b timedField) int { return cmp.Compare(a.expiresAt, b.expiresAt) })
		s.writeTimed()
	}
	return err
}

func (s *Speller) addField(el *rdb.Element) error {
	if el.HasExpiry {
		if err := s.require(rdb.FeatureFieldTTLs, rdb.LossFieldTTLs); err != nil {
			return err
		}
		if s.target.Fork() == rdb.Redis && el.ExpiresAt > rdb.MaxRedisFieldExpiry {
			return s.unsupported(rdb.LossFarFieldTTLs)
		}
		s.timed.total += len(el.Field) + len(s.timedValue(el)) + elementOverhead
		if s.target.Has(rdb.FeatureHashSetWithTTL) {
			return nil
		}
	}
	s.makeRoom(len(el.Field) + len(el.Data))
	s.out.arg(el.Field)
	s.out.arg(el.Data)
	return s.out.err
}

// timedValue returns the value of a field if it goes in the command that gives its expiry time.
func (s *Speller) timedValue(el *rdb.Element) []byte {
	if s.target.Has(rdb.FeatureHashSetWithTTL) {
		return el.Data
	}
	return nil
}

// writeTimed writes a command for each run of gathered fields with one expiry time, and forgets them.
func (s *Speller) writeTimed() {
	t, withValues := &s.timed, s.target.Has(rdb.FeatureHashSetWithTTL)
	for run := range runs(t.fields, len(t.fields), func(a, b timedField) bool { return a.expiresAt == b.expiresAt }) {
		if withValues {
			s.out.begin("HSETEX", s.entry.Key)
			s.out.word("PXAT")
		} else {
			s.out.begin("HPEXPIREAT", s.entry.Key)
		}
		s.out.int(run[0].expiresAt)
		s.out.word("FIELDS")
		s.out.int(int64(len(run)))
		for _, field := range run {
			s.out.arg(t.text[field.name:field.value])
			if withValues {
				s.out.arg(t.text[field.value:field.end])
			}
		}
		s.out.end()
	}
	t.fields, t.text = t.fields[:0], t.text[:0]
}

// runs yields the stretches of items that are alike, cut to at most longest.
func runs[T any](items []T, longest int, alike func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n := 1
			for n < min(len(items), longest) && alike(items[0], items[n]) {
				n++
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

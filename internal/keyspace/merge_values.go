package keyspace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/hll"
	"github.com/rdbtool/rdbtool/rdb"
)

// merge joins an old value with what later commands made of its name, which is nil if they left it
// empty. It leaves the newer one as it is.
func (u *Undo) merge(old oldVersion, t *trace, newer *record) (*record, Outcome, error) {
	merged := *cmp.Or(newer, old.record)
	if t.patched != nil {
		merged.value = t.patched.value
	} else {
		merged.value = old.changeable()
	}
	var outcome Outcome
	var err error
	switch old.value.kind() {
	case rdb.TypeString:
		outcome, err = mergeAs(&merged, t, newer, mergeStrings)
	case rdb.TypeList:
		outcome, err = mergeAs(&merged, t, newer, mergeLists)
	case rdb.TypeSet:
		outcome, err = mergeAs(&merged, t, newer, mergeSets)
	case rdb.TypeSortedSet:
		outcome, err = mergeAs(&merged, t, newer, mergeZsets)
	case rdb.TypeHash:
		outcome, err = mergeAs(&merged, t, newer, u.mergeHashes)
	case rdb.TypeStream:
		outcome, err = mergeAs(&merged, t, newer, u.mergeStreams)
	case rdb.TypeArray:
		outcome, err = mergeAs(&merged, t, newer, mergeArrays)
	default:
		outcome = KeptNew
	}
	switch {
	case outcome == Replaced && newer == nil:
		return nil, Deleted, err
	case outcome != Merged:
		return newer, outcome, err
	}
	merged.keepMemberTTLs(old.record, newer)
	return &merged, Merged, nil
}

// mergeAs has join add the newer value to a copy of the old. If join answers anything but Merged, the
// newer value stands alone.
func mergeAs[V any, T interface {
	*V
	object
}](into *record, t *trace, newer *record, join func(old T, t *trace, newer T) Outcome) (Outcome, error) {
	old, oldErr := valueOf[T](into)
	value, newErr := valueOf[T](newer)
	if err := cmp.Or(oldErr, newErr); err != nil {
		return "", err
	}
	if value == nil {
		value = new(V)
	}
	return join(old, t, value), nil
}

// addCounts returns the text of a sum, unless either side is no integer or the sum is too large for one.
func addCounts(a, b []byte) ([]byte, bool) {
	x, y, err := parseIntPair(a, b)
	if err == nil {
		x, err = addInts(x, y)
	}
	return strconv.AppendInt(nil, x, 10), err == nil
}

func mergeStrings(old *str, t *trace, newer *str) Outcome {
	ok := true
	switch t.usage {
	case counting:
		old.data, ok = addCounts(old.data, newer.data)
	case appending:
		if bytes.Equal(old.data, newer.data) {
			return Rebuilt
		}
		old.data = append(old.data, newer.data...)
	case sketching:
		sketch, oldErr := hll.Open(old.data)
		later, newErr := hll.Open(newer.data)
		ok = oldErr == nil && newErr == nil && sketch.Merge([]hll.Sketch{later}) == nil
		old.data = sketch
	case patching, unused:
		if ok = t.patched != nil; ok && bytes.Equal(old.data, newer.data) {
			return Replaced
		}
	}
	if !ok {
		return KeptNew
	}
	return Merged
}

// A survival counts what becomes of the old elements of a collection.
type survival struct {
	// had is how many there were, and left how many no later command removed.
	had, left int
	// same and overwritten count those that the newer value has as well.
	same, overwritten int
}

// named is a hash, a set or a sorted set.
type named interface {
	collection
	has(name []byte) bool
	remove(name []byte)
}

// dropMarked removes the old elements that later commands wrote and then removed.
func dropMarked(old named, t *trace, newer named) survival {
	had := old.len()
	for name, m := range t.marks.all() {
		switch {
		case newer.has(name) || !old.has(name):
		case *m == missed:
			t.doubt = cmp.Or(t.doubt, doubtRemoval)
		default:
			old.remove(name)
		}
	}
	return survival{had: had, left: old.len()}
}

func (s *survival) rewritten(same bool) {
	if same {
		s.same++
	} else {
		s.overwritten++
	}
}

func (s *survival) outcome() Outcome {
	switch {
	case s.same+s.overwritten < s.left:
		return Merged
	case s.same == s.had:
		return Rebuilt
	}
	return Replaced
}

func mergeSets(old *set, t *trace, newer *set) Outcome {
	s := dropMarked(old, t, newer)
	for member := range newer.all() {
		if old.has(member) {
			s.rewritten(true)
		}
		old.insert(member)
	}
	return s.outcome()
}

func mergeZsets(old *zset, t *trace, newer *zset) Outcome {
	s := dropMarked(old, t, newer)
	for member, score := range newer.all() {
		before, existed := old.score(member)
		if sum := before + score; existed && t.markOf(member) == incremented && !math.IsNaN(sum) {
			score = sum
		} else if existed {
			s.rewritten(before == score)
		}
		old.set(member, score)
	}
	return s.outcome()
}

func (u *Undo) mergeHashes(old *hash, t *trace, newer *hash) Outcome {
	s := dropMarked(old, t, newer)
	for name, f := range newer.all() {
		was, existed := old.field(name)
		value, added := f.value, false
		if existed && (was.expiresAt == noExpiry || was.expiresAt >= u.rules.Now) {
			value, added = mergeField(was.value, t, name, value)
		}
		if existed && !added {
			s.rewritten(bytes.Equal(was.value, value))
		}
		old.set(name, value, f.expiresAt)
	}
	return s.outcome()
}

// mergeField returns the value of a field that both sides have, and whether that is their sum.
func mergeField(old []byte, t *trace, name, newer []byte) (_ []byte, added bool) {
	switch m := t.markOf(name); {
	case m == incremented:
		if sum, ok := addCounts(old, newer); ok {
			return sum, true
		}
	case m == unmarked: // It was written before the AOF began.
		if _, areCounts := addCounts(old, newer); areCounts && !bytes.Equal(old, newer) {
			t.doubt = cmp.Or(t.doubt, doubtCounter)
		}
	case m == setToNumber, m == setToInteger && bytes.ContainsRune(old, '.'):
		if isNumber(old) {
			t.doubt = cmp.Or(t.doubt, doubtFloat)
		}
	}
	return newer, false
}

func mergeArrays(old *array, t *trace, newer *array) Outcome {
	for name := range t.marks.all() {
		old.items.Delete(binary.BigEndian.Uint64(name))
	}
	if old.len() == 0 {
		return Replaced
	}
	newer.items.Scan(func(index uint64, value []byte) bool {
		old.items.Set(index, value)
		return true
	})
	old.next = cmp.Or(newer.next, old.next)
	return Merged
}

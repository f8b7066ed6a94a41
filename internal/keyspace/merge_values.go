package keyspace

import (
	"bytes"
	"cmp"
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/hll"
	"github.com/rdbtool/rdbtool/rdb"
)

// merge joins an old value with what later commands made of its name, which is nil if they left it
// empty. It changes neither, because the old one is saved as well.
func (u *Undo) merge(old *record, t *trace, newer *record) (*record, Outcome, error) {
	merged := *cmp.Or(newer, old)
	merged.value = old.value.clone()
	if t.patched != nil {
		merged.value = t.patched.value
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
		outcome, err = mergeAs(&merged, t, newer, mergeStreams)
	case rdb.TypeArray:
		outcome, err = mergeAs(&merged, t, newer, mergeArrays)
	default:
		outcome = KeptNew
	}
	if outcome != Merged {
		return newer, outcome, err
	}
	if elements, ok := merged.value.(collection); ok && elements.len() == 0 {
		return nil, Merged, nil
	}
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
		ok = t.patched != nil
	}
	if !ok {
		return KeptNew
	}
	return Merged
}

// dropMarked removes the old elements that later commands wrote and then removed.
func dropMarked(t *trace, inOld, inNewer func(name []byte) bool, remove func(name []byte)) {
	for name, m := range t.marks.all() {
		switch {
		case inNewer(name) || !inOld(name):
		case *m == missed:
			t.doubt = cmp.Or(t.doubt, doubtRemoval)
		default:
			remove(name)
		}
	}
}

func mergeSets(old *set, t *trace, newer *set) Outcome {
	dropMarked(t, old.has, newer.has, old.remove)
	for member := range newer.all() {
		old.insert(member)
	}
	return Merged
}

func mergeZsets(old *zset, t *trace, newer *zset) Outcome {
	dropMarked(t, old.has, newer.has, old.remove)
	for member, score := range newer.all() {
		before, existed := old.score(member)
		if sum := before + score; existed && t.markOf(member) == incremented && !math.IsNaN(sum) {
			old.set(member, sum)
		} else {
			old.set(member, score)
		}
	}
	return Merged
}

func (u *Undo) mergeHashes(old *hash, t *trace, newer *hash) Outcome {
	dropMarked(t, old.has, newer.has, old.remove)
	for name, f := range newer.all() {
		value := f.value
		if was, found := old.field(name); found && (was.deadline == noDeadline || was.deadline >= u.rules.Now) {
			before := was.value
			switch m := t.markOf(name); {
			case m == incremented:
				if sum, ok := addCounts(before, value); ok {
					value = sum
				}
			case m == setToNumber, m == setToInteger && bytes.ContainsRune(before, '.'):
				if isNumber(before) {
					t.doubt = cmp.Or(t.doubt, doubtFloat)
				}
			}
		}
		old.set(name, value, f.deadline)
	}
	return Merged
}

func mergeArrays(old *array, t *trace, newer *array) Outcome {
	for _, index := range old.items.Keys() {
		if t.markOf(itemMark(index)) != unmarked {
			old.items.Delete(index)
		}
	}
	newer.items.Scan(func(index uint64, value []byte) bool {
		old.items.Set(index, value)
		return true
	})
	old.next = cmp.Or(newer.next, old.next)
	return Merged
}

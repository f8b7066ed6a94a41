package keyspace

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/rdb"
)

// An undo of writes leaves alone what an earlier one has applied to the server. But if it chooses more commands
// on the same key, the earlier correction is itself in the way: it overwrites what the others did. Such a key is
// widened. In a second replay, the earlier choice and the earlier correction are taken back with the rest.

// writeMarks is what an undo of writes knows of the marker.
type writeMarks struct {
	// inSpan is set while the present command is one of those that the rules choose.
	inSpan bool
	// byKey has the numbers of the chosen commands on each key, and byNumber the keys of each.
	byKey    map[marker.Subject][]int64
	byNumber map[int64][]marker.Subject
	// widening has the keys that are found to need it.
	widening map[marker.Subject]widenedKey
}

type widenedKey struct {
	db    *database
	name  []byte
	first int64
}

// markKinds returns the kinds of record that these rules write: one for each field, or one for whole commands.
func (u *Undo) markKinds() (kinds []marker.Kind) {
	for _, field := range u.rules.Writes.Fields {
		kinds = append(kinds, marker.Renamed(string(field)))
	}
	if kinds == nil {
		return []marker.Kind{marker.OwnName}
	}
	return kinds
}

// mayBeEarlierChoice reports whether the present command has to be judged although the rules do not choose it.
func (u *Undo) mayBeEarlierChoice() bool {
	return len(u.rules.Widened) > 0 && (u.step.ByUndo || u.rules.Earlier.Names(u.step.Number))
}

// wasApplied reports whether what the present command did to a key must stay, since an earlier run has dealt with it.
func (u *Undo) wasApplied(db *database, key []byte) bool {
	m, subject, number := &u.writes.marks, marker.OfKey(db.origin, key), u.step.Number
	first, isWidened := u.rules.Widened[subject]
	// Of a widened key, only the runs before the first new command are left alone.
	var standing []marker.Kind
	isRedone := false
	for _, e := range u.rules.Earlier.For(subject, number) {
		if isWidened && e.At > first {
			isRedone = true
		} else {
			standing = append(standing, e.Kind)
		}
	}
	switch {
	case !m.inSpan && u.step.ByUndo:
		return !isWidened || number < first
	case !m.inSpan && !isRedone:
		return true
	case slices.Contains(standing, marker.OwnName), standing != nil && !slices.ContainsFunc(u.markKinds(), func(k marker.Kind) bool { return !slices.Contains(standing, k) }):
		u.report.Applied++
		return true
	}
	if _, known := m.widening[subject]; !known && u.rules.Earlier.HasAfter(subject, number) {
		m.widening[subject] = widenedKey{db, bytes.Clone(key), number}
	}
	if u.rules.Live != nil || isWidened {
		m.byKey[subject], m.byNumber[number] = append(m.byKey[subject], number), append(m.byNumber[number], subject)
	}
	return false
}

// Widened returns the keys that need a second replay, each with the first command that no earlier run chose. Lists
// and streams do not: corrections to them add up.
func (u *Undo) Widened() map[marker.Subject]int64 {
	widened := map[marker.Subject]int64{}
	if u.writes == nil {
		return nil
	}
	for subject, k := range u.writes.marks.widening {
		if r := k.db.keys.peek(k.name); r == nil || r.value.kind() != rdb.TypeList && r.value.kind() != rdb.TypeStream {
			widened[subject] = k.first
		}
	}
	u.ks.scratch.clear()
	return widened
}

// checkWidened refuses a key of which the earlier correction cannot be taken back whole.
func (u *Undo) checkWidened() error {
	m := &u.writes.marks
	for _, subject := range slices.Sorted(maps.Keys(u.rules.Widened)) {
		k, isHere := m.widening[subject]
		if !isHere && u.exchange != nil {
			continue
		}
		for _, e := range u.rules.Earlier.After(subject, u.rules.Widened[subject]) {
			_, wasChosen := slices.BinarySearch(m.byKey[subject], e.Number)
			switch {
			case e.At == marker.AfterAOF || e.IsForeign:
				return Refusal(fmt.Sprintf("an earlier undo has changed %.200q on the server: run this on the AOF that the server is writing now", k.name))
			case !wasChosen || len(u.rules.Writes.Fields) > 0 && !slices.Contains(u.markKinds(), e.Kind):
				return Refusal(fmt.Sprintf("an earlier undo has changed %.200q on the server, for command %d: choose its span and its fields too", k.name, e.Number))
			}
		}
	}
	return nil
}

// markReverted also follows a key back to the names that it had when the chosen commands wrote it.
func (u *Undo) markReverted(g *lostKeys, k revertedKey) {
	marks, _ := g.marks.byKey.insert(k.name)
	add := func(subject marker.Subject, number int64) {
		for _, kind := range u.markKinds() {
			*marks = append(*marks, Mark{kind, subject, number})
		}
	}
	own := marker.OfKey(g.db.origin, k.name)
	for _, number := range slices.Compact(slices.Clone(u.writes.marks.byKey[own])) {
		add(own, number)
	}
	for _, number := range k.numbers {
		if _, isOwn := slices.BinarySearch(u.writes.marks.byKey[own], number); !isOwn {
			for _, subject := range u.writes.marks.byNumber[number] {
				add(subject, number)
			}
		}
	}
}

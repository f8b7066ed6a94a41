package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/keyspace/reuse"
	"github.com/rdbtool/rdbtool/rdb"
)

// An undo for the live server lists what must change there, and every undo leaves out what an earlier one has
// done there. Such keys are kept like the others, because they show which IDs are in use, and dropped
// before the two sides are joined.

// LiveRules has what the server shows and the AOF does not.
type LiveRules struct {
	// Again has lost keys that exist again, and Restarts, by database, how far lost counters have counted again.
	Again    []Key
	Restarts map[int]map[reuse.Counter]int64
}

// A Restart is a counter of a database that has started again.
type Restart struct {
	DB int
	reuse.Restart
}

// A Change is a key as the AOF leaves it, and as the undo wants it. Either may be nil.
type Change struct {
	Key
	Had, Result *rdb.Entry
}

// A Mark stands for the record that tells later runs that a command's effect on a key is undone.
type Mark struct {
	Kind    marker.Kind
	Subject marker.Subject
	Number  int64
}

// A Refusal says why an undo does not fit the data, or what earlier undos have done.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const (
	errOtherNames Refusal = "an earlier undo on the server was cut short while it gave these keys new names, IDs or databases: run it again as it was, to finish it"
	// errNothingMatches refuses new names, IDs or databases that no lost key would get.
	errNothingMatches Refusal = "no lost key has the database, prefix or pattern that was given"
)

// beforeAOF is the number of a flush that a rewrite has removed.
const beforeAOF = -1

type lostMarks struct {
	// flushes has the numbers of those that are undone, and byKey the marks of all else that happened to a key.
	flushes []int64
	byKey   dict[[]Mark]
	// placed has all the marks of the keys that come back under another name.
	placed dict[[]Mark]
	// applied has the lost keys that an earlier undo has put back.
	applied dict[Mark]
}

func isMarker(key []byte) bool { return marker.IsKey(key) }

// earlierMark returns what an earlier undo has recorded of the present command and a key.
func (u *Undo) earlierMark(db *database, key []byte) (m Mark, found bool) {
	if u.rules.Earlier == nil {
		return m, false
	}
	m = Mark{Subject: marker.OfKey(db.origin, key), Number: u.step.Number}
	for _, e := range u.rules.Earlier.For(m.Subject, m.Number) {
		m.Kind, found = e.Kind, true
	}
	return m, found
}

// markFlushed is given the keys that an undone flush is about to remove.
func (u *Undo) markFlushed(g *lostKeys, keys *keyTable) {
	if u.rules.Live != nil {
		g.marks.flushes = append(g.marks.flushes, u.step.Number)
	}
	if u.rules.Earlier == nil {
		return
	}
	for key := range keys.all() {
		if m, found := u.earlierMark(g.db, key); found && g.noteApplied(key, m) {
			u.report.Applied++
			keys.remove(key)
		}
	}
}

// markDeleted reports whether a key that is being deleted must be kept.
func (u *Undo) markDeleted(g *lostKeys, key []byte) bool {
	if _, had := g.marks.applied.remove(key); had {
		u.report.Applied++
		g.forget(key)
	}
	m, found := u.earlierMark(g.db, key)
	switch {
	case found && g.noteApplied(key, m):
		u.report.Applied++
		return false
	case !found && u.rules.Live != nil:
		marks, _ := g.marks.byKey.insert(key)
		*marks = append(*marks, Mark{marker.OwnName, marker.OfKey(g.db.origin, key), u.step.Number})
	}
	return true
}

// noteApplied reports true, and notes nothing, if a still older version of the key has to come back.
func (g *lostKeys) noteApplied(key []byte, m Mark) (hasOlder bool) {
	if hasOlder = g.lost.has(key); !hasOlder {
		slot, _ := g.marks.applied.insert(key)
		*slot = m
	}
	return hasOlder
}

func (g *lostKeys) forget(key []byte) *record {
	g.traces.remove(key)
	return g.lost.take(key)
}

// dropApplied takes the keys that need nothing more out of the lost ones.
func (u *Undo) dropApplied(g *lostKeys) error {
	all := u.elsewhere(g)
	for key, m := range g.marks.applied.all() {
		g.traces.remove(key)
		g.lost.remove(key)
		u.report.Applied++
		all.otherNames = all.otherNames || m.Kind != u.rules.Renamed && u.rules.Earlier.IsUnfinished(m.Kind)
	}
	g.marks.applied = dict[Mark]{}
	if u.rules.Earlier == nil {
		return nil
	}
	for _, r := range g.lost.all() {
		if !u.expired(r) {
			all.owed = true
			break
		}
	}
	if all.otherNames && all.owed {
		return errOtherNames
	}
	return nil
}

func (g *lostKeys) marksOf(dst []Mark, key []byte) []Mark {
	if placed := g.marks.placed.find(key); placed != nil {
		return append(dst, *placed...)
	}
	for _, number := range g.marks.flushes {
		dst = append(dst, Mark{marker.OwnName, marker.OfKey(g.db.origin, key), max(number, 0)})
	}
	if more := g.marks.byKey.find(key); more != nil {
		dst = append(dst, *more...)
	}
	return dst
}

// A displaced key is a lost one on its way to another name or database.
type displaced struct {
	from, to Key
	record   *record
	marks    []Mark
}

func (u *Undo) displace(g *lostKeys, key []byte, to Key) displaced {
	d := displaced{from: Key{g.db.number, bytes.Clone(key)}, to: to, marks: g.marksOf(nil, key)}
	for i := range d.marks {
		d.marks[i].Kind = u.rules.Renamed
	}
	d.record = g.forget(d.from.Name)
	return d
}

// put keeps a displaced key under its new name, unless that is taken.
func (g *lostKeys) put(d displaced, newer *keyTable) error {
	if g.lost.has(d.to.Name) || newer.has(d.to.Name) {
		return &PlacementError{d.from, "its new place, " + describe(d.to) + ", is taken"}
	}
	slot, _ := g.lost.place(d.to.Name)
	*slot = d.record
	g.setPlaced(d.to.Name, d.marks)
	return nil
}

func (g *lostKeys) setPlaced(key []byte, marks []Mark) {
	if len(marks) > 0 {
		slot, _ := g.marks.placed.insert(key)
		*slot = marks
	}
}

func (u *Undo) noteChange(key Key, had, result *record) (err error) {
	change := Change{Key: Key{key.DB, bytes.Clone(key.Name)}}
	if change.Had, err = u.entryOf(change.Key, had); err != nil {
		return err
	}
	change.Result = change.Had
	if result != had {
		change.Result, err = u.entryOf(change.Key, result)
	}
	u.report.Changes = append(u.report.Changes, change)
	return err
}

func (u *Undo) entryOf(key Key, r *record) (*rdb.Entry, error) {
	if r == nil {
		return nil, nil
	}
	value, err := r.value.encode(&u.builder, u.rules.Target)
	if err == nil {
		value, err = value.Clone()
	}
	return &rdb.Entry{DB: key.DB, Key: key.Name, Value: value, ExpiresAt: r.expiresAt(), HasExpiry: r.expires()}, err
}

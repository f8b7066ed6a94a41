package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Rescue is the data of an AOF with an accident undone, and an account of it.
type Rescue struct {
	*Result
	// Losses lists every flush, undone or not, and those that logged scripts made too.
	Losses []Loss
	// Deleted counts the times that a key was deleted and that was undone.
	Deleted int64
	// Reverted counts the chosen writes that were taken back.
	Reverted int64
	// Databases lists those that hold keys, in ascending order.
	Databases []RescuedDatabase
	// Expired counts the lost keys whose expiry time has passed. Those of a flush are still in the source,
	// for the caller to judge like any other. Unselected counts the lost keys that Select refused.
	Expired, Unselected int64
	// Uncovered counts the selected keys of the backup that stay out, as no undone flush emptied their database.
	Uncovered int64
	// Conflicts and Uncertain are by database and name.
	Conflicts []Conflict
	Uncertain []Doubt
	// Undecided lists the keys that an undo of writes has left to the policy.
	Undecided []Doubt

	// Moved counts the keys that come back in another database or under another prefix.
	Moved int64
	// Applied counts the losses and writes that an earlier undo has taken back on the server. They are left alone.
	Applied int64
	// Reused lists the counters that gave out IDs twice, and Unread the streams whose groups have passed old entries.
	Reused []Reuse
	Unread []Unread

	changes  []keyspace.Change
	restarts []Counter
	saved    func() rdb.Source
	marker   undoMarker
}

// undoMarker is a finished *undoing. It is an interface for the same reason as replayed.
type undoMarker interface {
	appendMarks(dst []byte, db int, key []byte) []byte
	finalMark(changes int64) []byte
}

// A Loss is a flush, with the number of keys that it destroyed.
type Loss struct {
	Flush
	Keys   int64
	Undone bool
}

func (l Loss) String() string { return fmt.Sprintf("%v, keys destroyed: %d", l.Flush, l.Keys) }

// A RescuedDatabase counts the keys of one database of a rescue, without those that have expired.
type RescuedDatabase struct {
	DB int
	// Restored is how many come back untouched, and Keys how many there are in all.
	Restored, Keys int64
}

// A Conflict is a key that was written both before and after it was lost.
type Conflict struct {
	Key
	Outcome Outcome
}

// An Outcome says what was done about a conflict.
type Outcome string

// The outcomes. With any but Merged and KeptOld, the key has only its newer state.
const (
	Merged   Outcome = "merged"   // it holds both versions
	Rebuilt  Outcome = "rebuilt"  // it was built up again, and holds all of the old contents
	Replaced Outcome = "replaced" // later commands left nothing of the old contents
	Deleted  Outcome = "deleted"  // a later command removed the whole key
	Retyped  Outcome = "retyped"  // it was given another type
	Expired  Outcome = "expired"  // the old version's expiry time has passed
	KeptNew  Outcome = "kept-new" // by policy, or because the two do not add up
	KeptOld  Outcome = "kept-old" // by policy
	Reverted Outcome = "reverted" // chosen writes to it were taken back
)

// A Doubt is a key for which the AOF cannot show that the result is right.
type Doubt struct {
	Key
	Reason string
}

// Restored returns how many keys come back untouched.
func (r *Rescue) Restored() (n int64) {
	for _, db := range r.Databases {
		n += db.Restored
	}
	return n
}

// Saved starts a pass over the old versions of the conflicts. Of a key that was lost more than once,
// it has the earliest.
func (r *Rescue) Saved() rdb.Source { return r.saved() }

// take adds the report of a partition.
func (t *undoTotal) take(report *keyspace.UndoReport) {
	t.Expired, t.Unselected = t.Expired+report.Expired, t.Unselected+report.Unwanted
	t.Moved, t.Applied = t.Moved+report.Moved, t.Applied+report.Applied
	for _, ids := range report.Reused {
		t.Reused = append(t.Reused, reuseOf(ids))
	}
	t.changes = append(t.changes, report.Changes...)
	for _, restart := range report.Restarts {
		t.restarts = append(t.restarts, counterOf(restart.DB, restart.Restart))
	}
	for _, db := range report.Databases {
		i, found := slices.BinarySearchFunc(t.Databases, db.DB, func(known RescuedDatabase, number int) int { return known.DB - number })
		if !found {
			t.Databases = slices.Insert(t.Databases, i, RescuedDatabase{DB: db.DB})
		}
		t.Databases[i].Restored += db.Restored
		t.Databases[i].Keys += db.Keys
	}
	for _, note := range report.Notes {
		if note.Outcome != "" {
			t.Conflicts = append(t.Conflicts, Conflict{Key(note.Key), Outcome(note.Outcome)})
		}
		if note.Doubt != keyspace.NoDoubt {
			t.Uncertain = append(t.Uncertain, Doubt{Key(note.Key), string(note.Doubt)})
		}
		if note.Unread > 0 {
			t.Unread = append(t.Unread, Unread{Key(note.Key), note.Unread})
		}
		if note.Undecided != "" {
			t.Undecided = append(t.Undecided, Doubt{Key(note.Key), note.Undecided})
		}
	}
}

func (d Doubt) String() string { return fmt.Sprintf("%.200q (db %d): %s", d.Name, d.DB, d.Reason) }

func (c Conflict) String() string { return fmt.Sprintf("%.200q (db %d): %s", c.Name, c.DB, c.Outcome) }

// listed gives a line to each of the first items.
func listed[T fmt.Stringer](items []T) string {
	var text strings.Builder
	for _, item := range items[:min(len(items), mostListed)] {
		fmt.Fprintf(&text, "\n  %v", item)
	}
	if more := len(items) - mostListed; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}

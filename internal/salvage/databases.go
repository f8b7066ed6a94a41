package salvage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// A Doubt is keys whose database the snapshot does not prove, because the
// damage before them may have held a SELECTDB.
type Doubt struct {
	Range
	Keys int64 `json:"keys"`
	// Database is where they were put. Until that is settled, it is the one before them.
	Database int `json:"database"`
	// Likely says that nothing points to another database.
	Likely bool `json:"likely"`

	stretch int
}

// A DatabaseError asks for the databases of keys that cannot be placed.
type DatabaseError struct{ Doubts []Doubt }

func (e *DatabaseError) Error() string {
	d := e.Doubts[max(0, slices.IndexFunc(e.Doubts, func(d Doubt) bool { return !d.Likely }))]
	text := fmt.Sprintf("offset %d: the damage may have held the number of the database that the next %d keys belong to; the last one named was %d",
		d.Start, d.Keys, d.Database)
	if len(e.Doubts) > 1 {
		text += fmt.Sprintf(" (%d such places in all)", len(e.Doubts))
	}
	return text
}

var errDatabaseRange = errors.New("a database number is out of range")

// place gives each stretch its database, and returns those that are not certain.
// Servers write the databases in ascending order, each with its number of keys.
func (w *walk) place() (doubts []Doubt, missing int64) {
	next := w.nextSelected()
	several := slices.ContainsFunc(w.stretches, func(s stretch) bool { return s.selected && s.db != next[0] })
	var (
		db         int
		known      bool // a SELECTDB has been seen
		unsure     bool // db is a guess
		left, lost int64
	)
	left = -1 // keys of db still to come, if that is known
	for i := range w.stretches {
		s := &w.stretches[i]
		lost += s.lost
		if s.selected {
			missing += max(left, 0)
			db, known, unsure, left, lost = s.db, true, false, s.declared, 0
		}
		overflows := left >= 0 && s.keys > left
		switch {
		case lost == 0 || s.keys == 0 || !unsure && next[i] == db+1:
		case !unsure && overflows && next[i] == db+2:
			missing, db, left = missing+left, db+1, -1
		case !unsure && !overflows && left > lost/max(w.smallest, 1):
			// The rest of the database did not fit into the damage.
		default:
			likely := !overflows && (!known || !several && s.familiar) && (!unsure || doubts[len(doubts)-1].Likely)
			doubts, unsure = append(doubts, Doubt{Range: s.Range, Keys: s.keys, Database: db, Likely: likely, stretch: i}), true
		}
		if s.db = db; left >= s.keys {
			left -= s.keys
		} else {
			missing, left = missing+max(left, 0), -1
		}
	}
	return doubts, missing + max(left, 0)
}

// nextSelected returns, for each stretch, the next database that is named after it, or -1.
func (w *walk) nextSelected() []int {
	next, db := make([]int, len(w.stretches)), -1
	for i, s := range slices.Backward(w.stretches) {
		if next[i] = db; s.selected {
			db = s.db
		}
	}
	return next
}

// settle applies the operator's databases: one for each doubt, or one for all.
func (w *walk) settle(doubts []Doubt, databases []int) error {
	switch {
	case slices.ContainsFunc(databases, func(db int) bool { return db < 0 || db > rdb.MaxDB }):
		return errDatabaseRange
	case len(doubts) == 0, len(databases) == 0 && !slices.ContainsFunc(doubts, func(d Doubt) bool { return !d.Likely }):
		return nil
	case len(databases) != 1 && len(databases) != len(doubts):
		return &DatabaseError{doubts}
	}
	for i := range doubts {
		d := &doubts[i]
		d.Database = databases[min(i, len(databases)-1)]
		w.stretches[d.stretch].db = d.Database
	}
	return nil
}

package salvage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// A Doubt is keys whose database the RDB does not prove, because the
// damage before them may have held a SELECTDB.
type Doubt struct {
	Range
	Keys int64 `json:"keys"`
	// Database is where they were put. Until that is settled, it is the one before them.
	Database int `json:"database"`
	// Likely says that nothing points to another database. That is advice, and no proof.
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

// Likely returns the one database that everything points to, if there is one.
func (e *DatabaseError) Likely() (db int, ok bool) {
	db = e.Doubts[0].Database
	return db, !slices.ContainsFunc(e.Doubts, func(d Doubt) bool { return !d.Likely || d.Database != db })
}

var errDatabaseRange = errors.New("a database number is out of range")

// place gives each stretch its database, and returns those that are not certain. Servers write the databases in
// ascending order, each with its number of keys. Other writers may return to one, and then the order proves nothing.
func (w *walk) place() (doubts []Doubt, missing int64, counted bool) {
	next, ordered := w.nextSelected(), w.isOrdered()
	several := slices.ContainsFunc(w.stretches, func(s stretch) bool { return s.selected && s.db != next[0] })
	var (
		db         int
		known      bool // a SELECTDB has been seen
		unsure     bool // db is a guess
		left, lost int64
		unfinished = map[int]int64{} // left, for the databases before db
	)
	left, counted = -1, w.hasSizes // left is the keys of db still to come, if that is known
	for i := range w.stretches {
		s := &w.stretches[i]
		lost += s.lost
		if s.selected {
			if left >= 0 {
				unfinished[db] += left
			}
			db, known, unsure, left, lost = s.db, true, false, s.declared, 0
			if rest, returns := unfinished[db]; returns && left < 0 {
				left, unfinished[db] = rest, 0
			}
		}
		overflows, provable := left >= 0 && s.keys > left, ordered && !unsure
		switch {
		case lost == 0 || s.keys == 0 || provable && next[i] == db+1:
		case provable && overflows && next[i] == db+2:
			missing, db, left = missing+left, db+1, -1
		case provable && !overflows && left > lost/max(w.smallest, 1):
			// The rest of the database did not fit into the damage.
		case provable && s.keys == left-1 && s.keys >= fewestToCount && w.endsDatabase(i):
			// The damage took one key, however large.
		default:
			likely := !overflows && (!known || !several && s.familiar) && (!unsure || doubts[len(doubts)-1].Likely)
			doubts, unsure = append(doubts, Doubt{Range: s.Range, Keys: s.keys, Database: db, Likely: likely, stretch: i}), true
		}
		s.db = db
		if left >= s.keys {
			left -= s.keys
		} else {
			missing, left, counted = missing+max(left, 0), -1, counted && s.keys == 0
		}
	}
	for _, rest := range unfinished {
		missing += rest
	}
	return doubts, missing + max(left, 0), counted
}

// fewestToCount is how many keys make it unlikely that those of another database come to just the right number.
const fewestToCount = 32

// endsDatabase reports whether a stretch is followed by a SELECTDB or the end mark, with no damage between.
func (w *walk) endsDatabase(i int) bool {
	if i+1 < len(w.stretches) {
		return w.stretches[i+1].selected
	}
	return w.end > 0
}

// isOrdered reports whether nothing shows that the keys of one database lie in several places.
func (w *walk) isOrdered() bool {
	db, short := -1, false
	for _, s := range w.stretches {
		if s.selected && (s.db <= db || short) {
			return false
		}
		short = s.selected && s.keys < s.declared
		if s.selected {
			db = s.db
		}
	}
	return true
}

// nextSelected returns, for each stretch, the next database that is named after it, or -1.
func (w *walk) nextSelected() []int {
	next, db := make([]int, len(w.stretches)), -1
	for i, s := range slices.Backward(w.stretches) {
		next[i] = db
		if s.selected {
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
	case len(doubts) == 0:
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

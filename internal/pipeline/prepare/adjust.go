package prepare

import (
	"bytes"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
)

// Adjustments change the selected keys on their way.
type Adjustments struct {
	MapDB map[int]int
	// Prefixes are tried in order, and the first that a key starts with is replaced.
	Prefixes []Prefix
	// Shift moves the deadlines of keys and fields, before expiry is judged.
	Shift time.Duration
	// Jitter delays each key's deadline by up to this much, by a hash of its name.
	// Like DropTTL, it comes after expiry is judged, so it revives nothing.
	Jitter  time.Duration
	DropTTL bool
}

// A Prefix is the old and new start of keys.
type Prefix struct{ Old, New []byte }

func (a *Adjustments) renames() bool { return len(a.MapDB)+len(a.Prefixes) > 0 }

// ChangesNothing reports whether there is no adjustment.
func (a *Adjustments) ChangesNothing() bool {
	return !a.renames() && a.Shift == 0 && a.Jitter == 0 && !a.DropTTL
}

// An adjuster selects, adjusts and expires the entries of one worker.
type adjuster struct {
	*Options
	now    int64
	tally  *Tally
	fields selection.FieldEditor
	key    []byte
}

// pick selects a key and gives it its final name.
func (a *adjuster) pick(e *rdb.Entry) (bool, error) {
	if e.Kind != rdb.KindKey {
		return true, nil
	}
	if picked, err := a.Selection.Picks(e, a.now); !picked {
		a.tally.Unselected++
		return false, err
	}
	if a.renames() {
		a.rename(e)
	}
	return true, nil
}

// expire adjusts a key's deadlines, and reports whether anything is left of it.
func (a *adjuster) expire(e *rdb.Entry) (bool, error) {
	if e.Kind != rdb.KindKey {
		return true, nil
	}
	if e.HasExpiry && !a.adjustDeadline(e) {
		a.tally.Expired++
		return false, nil
	}
	if e.Value.Encoding().HasFieldTTLs() {
		left, gone, err := a.fields.Edit(e, a.fieldDeadline)
		if a.tally.ExpiredFields += gone; !left || err != nil {
			a.tally.Expired++
			return false, err
		}
	}
	return true, nil
}

// adjustDeadline reports false if the key is to be left out as expired.
func (a *adjuster) adjustDeadline(e *rdb.Entry) bool {
	e.ExpiresAt = delay(e.ExpiresAt, a.Shift.Milliseconds())
	switch expired := e.Expired(a.now); {
	case expired && !a.KeepExpired:
		return false
	case a.DropTTL:
		e.HasExpiry, e.ExpiresAt = false, 0
	case a.Jitter > 0 && !expired:
		e.ExpiresAt = delay(e.ExpiresAt, int64(xxh3.Hash(e.Key)%uint64(a.Jitter.Milliseconds()+1)))
	}
	return true
}

func (a *adjuster) fieldDeadline(deadline int64) (int64, selection.FieldFate) {
	switch deadline = delay(deadline, a.Shift.Milliseconds()); {
	case deadline < a.now && !a.KeepExpired:
		return 0, selection.FieldGone
	case a.DropTTL:
		return 0, selection.FieldPersists
	}
	return deadline, selection.FieldTimed
}

// delay adds without overflow, and keeps a deadline that it moves above zero.
func delay(deadline, by int64) int64 {
	switch {
	case by == 0:
		return deadline
	case by > 0 && deadline > math.MaxInt64-by:
		return math.MaxInt64
	}
	return max(max(deadline, 0)+by, 1)
}

func (a *adjuster) rename(e *rdb.Entry) {
	if db, mapped := a.MapDB[e.DB]; mapped {
		e.DB = db
	}
	for _, prefix := range a.Prefixes {
		if rest, ok := bytes.CutPrefix(e.Key, prefix.Old); ok {
			a.key = append(append(a.key[:0], prefix.New...), rest...)
			e.Key = a.key
			return
		}
	}
}

package prepare

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
)

// Adjustments change the selected keys on their way.
type Adjustments struct {
	MapDB map[int]int
	// Prefixes are tried in order, and the first that a key starts with is replaced.
	Prefixes []Prefix
	// Shift moves the expiry times of keys and fields, before expiry is judged.
	Shift time.Duration
	// Jitter delays each key's expiry time by up to this much, by a hash of its name.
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
	// origin tells the latest key from the others that get its name: its old database, and then the prefix that was replaced.
	origin uint64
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
		return true, a.rename(e)
	}
	return true, nil
}

// expire adjusts a key's expiry times, and reports whether anything is left of it.
func (a *adjuster) expire(e *rdb.Entry) (bool, error) {
	if e.Kind != rdb.KindKey {
		return true, nil
	}
	if e.HasExpiry && !a.adjustExpiry(e) {
		a.tally.Expired++
		return false, nil
	}
	if e.Value.Encoding().HasFieldTTLs() || len(e.Meta) > 0 {
		left, gone, err := a.fields.Edit(e, a.fieldExpiry)
		a.tally.ExpiredFields += gone
		if !left || err != nil {
			a.tally.Expired++
			return false, err
		}
	}
	return true, nil
}

// adjustExpiry reports false if the key is to be left out as expired.
func (a *adjuster) adjustExpiry(e *rdb.Entry) bool {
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

func (a *adjuster) fieldExpiry(expiresAt int64) (int64, selection.FieldFate) {
	switch expiresAt = delay(expiresAt, a.Shift.Milliseconds()); {
	case expiresAt < a.now && !a.KeepExpired:
		return 0, selection.FieldGone
	case a.DropTTL:
		return 0, selection.FieldPersists
	}
	return expiresAt, selection.FieldTimed
}

// delay adds without overflow, and keeps an expiry time that it moves above zero.
func delay(expiresAt, by int64) int64 {
	switch {
	case by == 0:
		return expiresAt
	case by > 0 && expiresAt > math.MaxInt64-by:
		return math.MaxInt64
	}
	return max(max(expiresAt, 0)+by, 1)
}

func (a *adjuster) rename(e *rdb.Entry) error {
	rule := a.prefixOf(e.Key)
	a.origin = uint64(e.DB)<<32 | uint64(rule+1)
	e.DB, e.Key = a.DB(e.DB), a.replacePrefix(&a.key, e.Key, rule)
	if len(a.Prefixes) == 0 || e.Value.Encoding() != rdb.EncodingModule {
		return nil
	}
	return module.Rename(&e.Value, e.Key, func(linked []byte) []byte { return a.Name(new([]byte), linked) })
}

// DB returns the database to which the keys of db go.
func (a *Adjustments) DB(db int) int {
	if to, mapped := a.MapDB[db]; mapped {
		return to
	}
	return db
}

// Name returns the new name of a key: key itself, or one that it builds in *scratch.
func (a *Adjustments) Name(scratch *[]byte, key []byte) []byte {
	return a.replacePrefix(scratch, key, a.prefixOf(key))
}

// prefixOf returns the index of the first prefix that a key starts with, or -1.
func (a *Adjustments) prefixOf(key []byte) int {
	return slices.IndexFunc(a.Prefixes, func(p Prefix) bool { return bytes.HasPrefix(key, p.Old) })
}

func (a *Adjustments) replacePrefix(scratch *[]byte, key []byte, index int) []byte {
	if index < 0 {
		return key
	}
	prefix := &a.Prefixes[index]
	*scratch = append(append((*scratch)[:0], prefix.New...), key[len(prefix.Old):]...)
	return *scratch
}

package migrate

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
)

// A hold keeps the target from expiring anything by itself, as a replica does not: until the cut-over,
// each expiry time lies later by this many milliseconds, and the source's deletes remove what has expired.
// A held time cannot be taken for a real one, so to release it twice does no harm.
type hold int64

const (
	// heldBelow is in the year 3084. A later time needs no hold.
	heldBelow = 1 << 45

	keyHold hold = 1 << 52
	// fieldHold fits under rdb.MaxRedisFieldExpiry, and keeps the order of times, which GT and LT compare.
	fieldHold hold = heldBelow
)

func (h hold) holds(time int64) bool { return time >= int64(h) && time < int64(h)+heldBelow }

func (h hold) apply(time int64) (int64, error) {
	switch {
	case h.holds(time):
		return 0, inexactf("the expiry time %d lies in the range that sync uses to keep TTLs from running out", time)
	case time < heldBelow:
		return max(time, 1) + int64(h), nil
	}
	return time, nil
}

func (h hold) release(time int64) int64 {
	if h.holds(time) {
		return time - int64(h)
	}
	return time
}

// holdEntry holds the expiry times of a key and of its fields. A value that it changes is lent by fields.
func holdEntry(e *rdb.Entry, fields *selection.FieldEditor) (err error) {
	if e.HasExpiry {
		e.ExpiresAt, err = keyHold.apply(e.ExpiresAt)
	}
	if err == nil && e.Value.Encoding().HasFieldTTLs() {
		err = holdFields(e, fields)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describeKey(e.DB, string(e.Key)), err)
	}
	return nil
}

func holdFields(e *rdb.Entry, fields *selection.FieldEditor) (failure error) {
	_, _, err := fields.Edit(e, func(time int64) (int64, selection.FieldFate) {
		held, err := fieldHold.apply(time)
		if err != nil {
			failure = err
		}
		return held, selection.FieldTimed
	})
	if err != nil {
		return err
	}
	return failure
}

// Package diff compares two sources by content, whatever their encoding or order.
//
// A first pass notes the name, expiry time and a hash of the value of each key. That tells all of
// a key that was added or removed, or has another TTL. Only if values differ does a second pass set
// them aside. The differences are then sorted by name, and described on every core.
package diff

import (
	"context"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Source is one side of a comparison.
type Source struct {
	Name string
	// Now is the Unix millisecond against which its keys are marked as expired.
	Now int64
	// Run sends all the entries to sink. It may be called twice.
	Run func(ctx context.Context, sink pipeline.Sink) error
}

// Verb says what happened on the way from the first source to the second.
type Verb uint8

// The verbs.
const (
	Added Verb = iota
	Removed
	Changed
)

func (v Verb) String() string { return [...]string{"added", "removed", "changed"}[v] }

// Change is a key, function library or module record that differs.
type Change struct {
	Verb Verb
	Kind rdb.Kind
	DB   int
	Name []byte
	// Type and Expired describe it in the second source, or in the first if it was removed.
	Type    string
	Expired bool
	// Details lists how a changed entry differs, and Unlisted counts what the limit left out.
	Details  []Detail
	Unlisted int64
}

// Options says how much to tell.
type Options struct {
	// MostDetails limits the details of one change. Zero lists them all.
	MostDetails int
}

// Totals counts entries by their fate.
type Totals struct{ Added, Removed, Changed, Same int64 }

// Differ reports whether there was any change.
func (t Totals) Differ() bool { return t.Added+t.Removed+t.Changed > 0 }

// RepeatError reports a source that holds a key twice, and so has no one value to compare.
type RepeatError struct {
	Source, Name string
	DB           int
}

func (e *RepeatError) Error() string {
	return fmt.Sprintf("%q holds %.200q twice in database %d", e.Source, e.Name, e.DB)
}

// Is makes it an error about the data.
func (*RepeatError) Is(target error) bool { return target == fault.ErrData }

// The sides of a comparison.
const first, second = 0, 1

type comparison struct {
	sources [2]Source
	options Options
	report  func(*Change) error
	totals  Totals

	// notes has a note of each entry. They go up to the positions in ends.
	notes spill.Grouper
	ends  [2]int64
	// wanted marks the values that must be compared.
	wanted [2]*pipeline.Marks
	// differences has what is known of each entry that differs, under its identity.
	differences spill.Sorter
	large       largeValues
}

// Compare calls report for each change from a to b: keys by database and name, then the rest.
func Compare(ctx context.Context, a, b Source, options Options, report func(*Change) error) (Totals, error) {
	c := &comparison{sources: [2]Source{a, b}, options: options, report: report}
	defer c.notes.Close()
	defer c.differences.Close()
	defer c.large.close()
	for side := range c.sources {
		if err := c.takeNotes(ctx, side); err != nil {
			return Totals{}, err
		}
	}
	valuesDiffer, err := c.match(ctx)
	c.notes.Close()
	for side := first; side <= second && valuesDiffer && err == nil; side++ {
		err = c.setAside(ctx, side)
	}
	if err == nil {
		err = c.describe(ctx)
	}
	return c.totals, err
}

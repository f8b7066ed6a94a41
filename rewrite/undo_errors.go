package rewrite

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// An UndoError says why the AOF does not hold the accident that the options name.
type UndoError struct {
	Reason string
	// Absent is set if the AOF holds nothing of the kind, as after a rewrite.
	Absent bool
	// Losses lists the flushes to choose from.
	Losses []Loss
}

func (e *UndoError) Error() string { return e.Reason + listed(e.Losses) }

// Is makes it an error about the data.
func (*UndoError) Is(target error) bool { return target == fault.ErrData }

// A ConflictError lists the conflicts under the policy [Fail], each with what Merge would do.
type ConflictError struct{ Conflicts []Conflict }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("keys written on both sides: %d%s", len(e.Conflicts), listed(e.Conflicts))
}

// Is makes it an error about the data.
func (*ConflictError) Is(target error) bool { return target == fault.ErrData }

// An UndecidedError lists the keys for which an undo of writes needs the policy [KeepOld] or [KeepNew].
type UndecidedError struct{ Keys []Doubt }

func (e *UndecidedError) Error() string {
	return fmt.Sprintf("keys whose right value the AOF does not show: %d%s", len(e.Keys), listed(e.Keys))
}

// Is makes it an error about the data.
func (*UndecidedError) Is(target error) bool { return target == fault.ErrData }

// A ChoiceError lists old data that cannot come back as things stand. Each kind has its own options, and
// [UndoOptions.AllowLoss], [KeepNew] or [KeepOld] goes on without it.
type ChoiceError struct {
	// Reused needs RenumberIDs, MapDB or RenamePrefixes, and Unread needs Redeliver.
	Reused []Reuse
	Unread []Unread
	// LeftOut has the keys whose old contents OnlyRestored would leave behind.
	LeftOut []Conflict
	// FreeDB is a database that the result would leave empty.
	FreeDB int
}

func (e *ChoiceError) Error() string {
	var parts []string
	if len(e.Reused) > 0 {
		parts = append(parts, "new objects have taken the IDs of old ones:"+listed(e.Reused))
	}
	if len(e.Unread) > 0 {
		parts = append(parts, "old stream entries would never be delivered:"+listed(e.Unread))
	}
	if len(e.LeftOut) > 0 {
		parts = append(parts, fmt.Sprintf("keys that were written again, and whose old contents would be left behind: %d%s", len(e.LeftOut), listed(e.LeftOut)))
	}
	return strings.Join(parts, "\n")
}

// Is makes it an error about the data.
func (*ChoiceError) Is(target error) bool { return target == fault.ErrData }

// refusal returns why the options do not allow this rescue, or nil.
func (r *Rescue) refusal(o *UndoOptions) error {
	switch {
	case o.OnConflict == Fail && len(r.Conflicts) > 0:
		return &ConflictError{r.Conflicts}
	case o.OnConflict == Merge && len(r.Undecided) > 0:
		return &UndecidedError{r.Undecided}
	}
	var e ChoiceError
	if !o.acceptsLoss() {
		e.Reused = slices.DeleteFunc(slices.Clone(r.Reused), func(ids Reuse) bool { return ids.NewIDs != nil })
		if !o.Redeliver {
			e.Unread = r.Unread
		}
	}
	if o.OnlyRestored && !o.AllowLoss {
		e.LeftOut = r.LeftOut()
	}
	if len(e.Reused)+len(e.Unread)+len(e.LeftOut) == 0 {
		return nil
	}
	// The low ones are the most likely to be in use elsewhere.
	for e.FreeDB = 5; slices.ContainsFunc(r.Databases, func(db RescuedDatabase) bool { return db.DB == e.FreeDB }); {
		e.FreeDB++
	}
	return &e
}

// LeftOut returns the conflicts that get old contents back, which the result lacks under OnlyRestored.
func (r *Rescue) LeftOut() []Conflict {
	return slices.DeleteFunc(slices.Clone(r.Conflicts), func(c Conflict) bool { return c.Outcome != Merged && c.Outcome != KeptOld })
}

// A PlacementError says why a lost key rules out the new IDs, names or databases that the options ask for.
type PlacementError struct {
	Key
	Reason string
}

func (e *PlacementError) Error() string { return Doubt(*e).String() }

// Is makes it an error about the data.
func (*PlacementError) Is(target error) bool { return target == fault.ErrData }

func placementError(err error) error {
	if refusal, ok := errors.AsType[*keyspace.PlacementError](err); ok {
		return &PlacementError{Key(refusal.Key), refusal.Reason}
	}
	if refusal, ok := errors.AsType[keyspace.Refusal](err); ok {
		return &UndoError{Reason: refusal.Error()}
	}
	return err
}

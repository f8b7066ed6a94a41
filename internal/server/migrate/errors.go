package migrate

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// The causes for which there is a next step to advise.
var (
	ErrNotEmpty  = fault.Data(errors.New("the target is not empty"))
	ErrOtherSync = fault.Data(errors.New("another sync is writing to the target"))
	// ErrOtherState says that the target is in the middle of a sync that is not this one.
	ErrOtherState = fault.Data(errors.New("the target holds an unfinished sync"))
	// ErrFlush says that the source has lost its data, and that the target keeps it.
	ErrFlush = fault.Data(errors.New("the target keeps its data"))
	// ErrConflict says that the source has written to a key or library which the target has of its own.
	ErrConflict = fault.Data(errors.New("the target has its own"))
	// ErrOtherWriter says that keys of the sync may have been changed.
	ErrOtherWriter = fault.Data(errors.New("another client has written to the target"))
	// ErrInexact says that a write cannot be done on the target as it was on the source.
	ErrInexact = fault.Data(errors.New("that cannot be done exactly"))
	// ErrNoFence says that the source cannot be made to refuse writes.
	ErrNoFence = fault.Data(errors.New("the source cannot be fenced"))
	// ErrStillWritten says that the source took a write during the cut-over.
	ErrStillWritten = fault.Data(errors.New("the source still takes writes"))
	// ErrUnproven says that the target may lack writes from before its last one.
	ErrUnproven = fault.Data(errors.New("the target may hold only a part of the data"))
	// ErrNoSource says that the source does not answer.
	ErrNoSource = errors.New("cannot reach the source")
)

func inexactf(format string, args ...any) error {
	return fmt.Errorf("%s, so %w", fmt.Sprintf(format, args...), ErrInexact)
}

func describeKey(db int, name string) string { return fmt.Sprintf("%.120q in database %d", name, db) }

// A finalError ends the sync, whatever it wraps.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// A passingError is worth another try, whatever it wraps.
type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

// mayPass tells a failure of a server or the network from one of the data, the disk or the login.
func mayPass(err error) bool {
	if fault.Has[finalError](err) {
		return false
	}
	return fault.Has[passingError](err) || !fault.IsData(err) && !fault.Has[*fs.PathError](err) && !fault.Has[*live.RightsError](err) && !errors.Is(err, live.ErrLogin)
}

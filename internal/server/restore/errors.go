package restore

import (
	"fmt"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

const (
	maxExamples  = 5
	maxNameShown = 120
)

// examples are the first few things of a list that may be long.
type examples []string

func (e *examples) add(describe func() string) {
	if len(*e) < maxExamples {
		*e = append(*e, describe())
	}
}

func (e examples) list(total int64) string {
	var text strings.Builder
	for _, example := range e {
		text.WriteString("\n  " + example)
	}
	if more := total - int64(len(e)); more > 0 {
		text.WriteString("\n  and " + display.Number(more) + " more")
	}
	return text.String()
}

func describeKey(db int, name []byte) string {
	if len(name) > maxNameShown {
		return fmt.Sprintf("%q... in database %d", name[:maxNameShown], db)
	}
	return fmt.Sprintf("%q in database %d", name, db)
}

// A beforeWriteError adds to its cause that the server is as it was.
type beforeWriteError struct{ cause error }

func (e beforeWriteError) Error() string { return e.cause.Error() + "\nNothing was written." }
func (e beforeWriteError) Unwrap() error { return e.cause }

// A RefusalError says why a server cannot take the data.
type RefusalError struct {
	Server, Reason string
	// Cause is what the user can change, if that is one of the known things.
	Cause Cause
}

// A Cause is a kind of refusal.
type Cause int

// The causes.
const (
	Other Cause = iota
	NoSuchDatabase
	NoRoom
	UnknownRoom
	NoRestore
	NoFunctions
)

func (e *RefusalError) Error() string { return e.Server + " " + e.Reason }

// Is makes it an error about the data.
func (*RefusalError) Is(target error) bool { return target == fault.ErrData }

// A ConflictError lists what the server has already.
type ConflictError struct {
	Keys, Libraries int64
	examples        examples
}

func (e *ConflictError) Error() string {
	var things []string
	if e.Keys > 0 {
		things = append(things, display.Count(e.Keys, "key"))
	}
	if e.Libraries > 0 {
		things = append(things, "other code for "+display.Count(e.Libraries, "function library"))
	}
	return fmt.Sprintf("the server already has %s:%s", strings.Join(things, " and "), e.examples.list(e.Keys+e.Libraries))
}

// Is makes it an error about the data.
func (*ConflictError) Is(target error) bool { return target == fault.ErrData }

// A WriteError lists the writes that the server refused.
type WriteError struct {
	Refused  int64
	examples examples
}

func (e *WriteError) Error() string {
	return fmt.Sprintf("the server refused %s:%s", display.Count(e.Refused, "write"), e.examples.list(e.Refused))
}

// Is makes it an error about the data.
func (*WriteError) Is(target error) bool { return target == fault.ErrData }

// An EvictionError says that the server threw keys out while it took the data.
type EvictionError struct{ Keys int64 }

func (e *EvictionError) Error() string {
	return fmt.Sprintf("the server evicted %s to stay under maxmemory; they may be restored keys or its own", display.Count(e.Keys, "key"))
}

// Is makes it an error about the data.
func (*EvictionError) Is(target error) bool { return target == fault.ErrData }

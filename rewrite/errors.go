package rewrite

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

// A Place is where a command stands in an AOF.
type Place struct {
	// Number counts the commands of the AOF from 1.
	Number int64
	File   string
	Offset int64
	DB     int
	// Time is zero if no timestamp precedes the command.
	Time time.Time
}

func (p Place) String() string {
	return fmt.Sprintf("%q: offset %d: command %d", p.File, p.Offset, p.Number)
}

// A CommandError names a command that replay cannot apply. [Options.AllowLoss] goes on past it.
type CommandError struct {
	Place
	Name string
	// Key is the first key that the command names, or nil.
	Key []byte
	Err error
}

func (e *CommandError) Error() string {
	if e.Key == nil {
		return fmt.Sprintf("%v: cannot replay %q: %v", e.Place, e.Name, e.Err)
	}
	return fmt.Sprintf("%v: cannot replay %q on key %.200q: %v", e.Place, e.Name, e.Key, e.Err)
}

// Is makes it an error about the data.
func (*CommandError) Is(target error) bool { return target == fault.ErrData }

func (e *CommandError) Unwrap() error { return e.Err }

// Causes of a [CommandError] that an option can remove.
var (
	// ErrTooLarge is for a command that would take the data past [Options.MaxData].
	ErrTooLarge error
	// ErrScriptLimit is for a script that passes [Options.ScriptLimit].
	ErrScriptLimit error
	// ErrUnknownCommand is for a name that no server has, and that [Options.Renames] may explain.
	ErrUnknownCommand error
	// ErrRejected is for a command that fails, such as on a key of the wrong type. A server writes only
	// commands that worked, so either the replayed data is no longer what that server had, or the
	// AOF was edited or written by hand. A loading server passes over the command without a word.
	ErrRejected = errors.New("it fails")
)

// A MemoryError says that a part of the data which cannot be divided exceeds [Options.MaxMemory].
type MemoryError struct {
	Limit int64
	// Key is the largest key of that part. It has no name if no key is to blame.
	Key Key

	what tooLarge
	// isCrowded is set if more partitions may help.
	isCrowded bool
}

type tooLarge uint8

const (
	tooLargeRest tooLarge = iota
	tooLargeKey
	tooLargeGroup
	tooLargeReport
	tooLargeBackup
)

func (e *MemoryError) Error() string {
	limit := "the memory limit of " + display.Size(e.Limit)
	switch e.what {
	case tooLargeKey:
		return fmt.Sprintf("the key %.200q (db %d) does not fit %s", e.Key.Name, e.Key.DB, limit)
	case tooLargeGroup:
		return fmt.Sprintf("the keys that must be replayed together with %.200q (db %d) do not fit %s", e.Key.Name, e.Key.DB, limit)
	case tooLargeReport:
		return "the list of the keys that were written on both sides does not fit " + limit
	case tooLargeBackup:
		return fmt.Sprintf("the data exceeds %s, and the backup cannot be read a second time to replay it in parts", limit)
	default:
		return "even a small part of the data does not fit " + limit
	}
}

// Is makes it an error about the data.
func (*MemoryError) Is(target error) bool { return target == fault.ErrData }

// A CutError says why an AOF cannot be cut where the options ask.
type CutError struct {
	Reason string
	// Flushes lists the candidates if the cut was to be before the flush, and there are several.
	Flushes []Flush
}

// mostListed keeps an error readable however many things it could name.
const mostListed = 20

func (e *CutError) Error() string { return e.Reason + listed(e.Flushes) }

// Is makes it an error about the data.
func (*CutError) Is(target error) bool { return target == fault.ErrData }

// A ModuleError says that part of the data is known only to a server with the right modules.
type ModuleError struct{ Work *ModuleWork }

func (e *ModuleError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "only a server can replay the module commands %s", strings.Join(e.Work.Commands, ", "))
	keys, separator := e.Work.Keys, ", which decide the value of "
	for _, key := range keys[:min(len(keys), mostListed)] {
		fmt.Fprintf(&text, "%s%.200q (db %d)", separator, key.Name, key.DB)
		separator = ", "
	}
	if more := len(keys) - mostListed; more > 0 {
		fmt.Fprintf(&text, " and %d more keys", more)
	}
	if e.Work.Cause != nil {
		fmt.Fprintf(&text, " (%v)", e.Work.Cause)
	}
	return text.String()
}

// Unwrap returns the cause, which may be nil.
func (e *ModuleError) Unwrap() error { return e.Work.Cause }

// Is makes it an error about the data.
func (*ModuleError) Is(target error) bool { return target == fault.ErrData }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func init() {
	ErrTooLarge, ErrScriptLimit, ErrUnknownCommand = keyspace.ErrTooLarge, script.ErrLimit, keyspace.ErrUnknown
}

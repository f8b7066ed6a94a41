package rewrite

import (
	"errors"
	"time"

	"github.com/rdbtool/rdbtool/rdb"
)

// UndoOptions say what [Undo] takes back. Set Flush, Deletes or both, or else Writes.
type UndoOptions struct {
	Flush FlushChoice
	// Deletes, if set, undoes each DEL and UNLINK in a span of the AOF.
	Deletes *Span
	// Writes, if set, takes back chosen commands, and keeps the effect that all others really had.
	Writes *Writes
	// From, if set, is a backup that stands in for the data before the flush. If the AOF holds
	// no flush, all of the AOF is taken to come after one.
	From rdb.Source
	// FromAgain starts another pass over the backup. Without it, the backup must fit MaxMemory whole.
	FromAgain func() (rdb.Source, error)
	// Counters has the keys in the base file of such an AOF whose numbers are known to count on from zero.
	Counters []Key

	OnConflict ConflictPolicy
	// RenumberIDs has glob patterns. A lost counter starts again, and gives out IDs that old objects have:
	// in the keys that match, those move up past both runs, in names and in lists, sets and sorted sets of IDs.
	RenumberIDs [][]byte
	// MapDB and RenamePrefixes bring lost keys back whole, in another database or under other names.
	MapDB          map[int]int
	RenamePrefixes []Prefix
	// Redeliver appends, under new IDs, the old entries of a stream that a consumer group has passed unread.
	Redeliver bool
	// OnlyRestored limits the result to the keys that come back untouched, which the server lacks.
	OnlyRestored bool
	// Select, if set, limits what comes back. It sees each key as it was when it was lost, and is not
	// asked about any other key. Sources of the result may call it from any goroutine.
	Select func(*rdb.Entry) (bool, error)

	// Renumber, if set, turns a command's position in the AOF into the number that the options and the
	// result know it by, such as the one that it had before the AOF was repaired. It must not descend.
	Renumber func(int64) int64

	// Now is the moment against which old expiry times are judged. The default is the present.
	Now time.Time
	// Renames, MaxData, MaxMemory and ScriptLimit are as in [Options].
	Renames                         map[string]string
	MaxData, MaxMemory, ScriptLimit int64
	// Modules is as in [Options].
	Modules ModuleOptions
	// AllowLoss is as in [Options], and also goes on where old data cannot come back. The rescue counts it.
	AllowLoss bool

	// live, if set, makes the rescue one for the running server.
	live *live
}

// A Prefix is the old and new start of keys.
type Prefix struct{ Old, New []byte }

// span returns that of the deletes or writes, or nil.
func (o *UndoOptions) span() *Span {
	if o.Writes != nil {
		return &o.Writes.Span
	}
	return o.Deletes
}

// movesKeys reports whether lost keys may come back in other places than their own.
func (o *UndoOptions) movesKeys() bool {
	return len(o.RenumberIDs)+len(o.MapDB)+len(o.RenamePrefixes) > 0
}

// acceptsLoss reports whether the options say what to do where old data cannot come back beside the new.
func (o *UndoOptions) acceptsLoss() bool {
	return o.AllowLoss || o.OnConflict == KeepNew || o.OnConflict == KeepOld
}

func (o *UndoOptions) check() error {
	switch {
	case o.Flush < EarlierFlush || (o.Flush == NoFlush && o.Deletes == nil) == (o.Writes == nil):
		return errors.New("the options must name a flush or deletes to undo, or else writes")
	case o.From == nil && o.Flush == EarlierFlush:
		return errors.New("only a backup can undo a flush that lies before the AOF")
	case o.From != nil && o.Flush == NoFlush:
		return errors.New("a backup can only stand in for the data before a flush")
	case o.Writes != nil && (o.movesKeys() || o.OnlyRestored):
		return errors.New("an undo of writes changes keys where they are")
	case len(o.RenumberIDs) > 0 && (o.OnConflict == KeepNew || o.OnConflict == KeepOld):
		return errors.New("renumbered objects need their counter and lists merged")
	}
	return nil
}

// Writes chooses commands from a span. An empty list sets no limit.
type Writes struct {
	Span
	// Commands has names such as "expire". Each also picks what a server logs for it.
	Commands []string
	// Fields has hash fields, or members of sets and sorted sets.
	Fields [][]byte
}

// A FlushChoice is the number of the command that holds a flush, or one of the constants.
type FlushChoice int64

// The choices that need no number.
const (
	NoFlush    FlushChoice = 0
	OnlyFlush  FlushChoice = -1 // fails if there are several
	LastFlush  FlushChoice = -2
	AllFlushes FlushChoice = -3
	// EarlierFlush is one that a rewrite has removed from the AOF. It needs a backup, and leaves the AOF's own flushes alone.
	EarlierFlush FlushChoice = -4
)

// A Span is the commands from Since up to Until, and from the number First up to before the number
// Before. A zero field sets no limit.
type Span struct {
	Since, Until  time.Time
	First, Before int64
}

func (s *Span) holds(number, unixSeconds int64) bool {
	return s != nil && number >= s.First && (s.Before == 0 || number < s.Before) &&
		(s.Since.IsZero() || unixSeconds >= s.Since.Unix()) && (s.Until.IsZero() || unixSeconds <= s.Until.Unix())
}

// A ConflictPolicy says what becomes of a key that was written both before and after it was lost.
type ConflictPolicy uint8

// The policies.
const (
	// Merge lets later commands keep the effect that they really had, and brings back whatever they did
	// not add, change or remove.
	Merge ConflictPolicy = iota
	// KeepNew leaves the key as the server had it at the end of the AOF.
	KeepNew
	// KeepOld puts back the old version, unless it has expired or module commands have written the key.
	KeepOld
	// Fail returns a [*ConflictError].
	Fail
)

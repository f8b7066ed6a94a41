package private

import (
	"context"
	"iter"
	"time"
)

// Replays answers questions about the commands of an AOF.
type Replays[Log, Options, Place, Flush, Summary, Target any] interface {
	// FindTime returns the number of the first command that ran in the second of t or later, or that after
	// the last if there is none. A span of time is so turned into one of commands. It is a *rewrite.CutError if a
	// follower was away then, or if commands without a timestamp may lie on either side.
	FindTime(ctx context.Context, log *Log, t time.Time) (int64, error)
	// FindCut returns the first command that the options leave out of an AOF, or nil if they keep it all.
	FindCut(ctx context.Context, log *Log, options Options) (*Place, error)
	// Refusal says why t would refuse the AOF's layout or a command's name, or would pass over a command for
	// an option or payload that it lacks. It returns "" if t takes them all. It does not judge the base.
	Refusal(s *Summary, t Target) string
	// ScriptFlushes returns the flushes that scripts make, by the number of the command that runs the script.
	// A scan cannot see them: this takes a replay, which goes on past commands that it cannot run.
	// It ignores the cuts of the options. With an error, it returns what it found before that.
	ScriptFlushes(ctx context.Context, log *Log, options Options) (map[int64][]Flush, error)
}

// Live is what a running server shows, and its AOF may not.
type Live[Key, Counter any] struct {
	// Markers has the value, in each database, of the key in which earlier undos recorded their work.
	Markers [][]byte
	// Again has lost keys that exist again, and Restarts the counters that may have named them.
	Again    []Key
	Restarts []Counter
}

// LiveUndos makes an undo one for the running server.
type LiveUndos[Options, Rescue, Key, Counter, Entry any] interface {
	// SetLive also implies OnlyRestored.
	SetLive(o *Options, live *Live[Key, Counter])
	// Changes yields the keys that the server does not simply lack. The source of the rescue has the others.
	Changes(r *Rescue, yield func(key Key, had, result *Entry))
	// Restarts returns the counters that an earlier undo on the server has added to.
	Restarts(r *Rescue) []Counter
	// AppendMarks appends what to add to the server's marker, atomically, when a key is written. Any goroutine may call it.
	AppendMarks(r *Rescue, dst []byte, db int, key []byte) []byte
	// FinalMark returns what to add to the marker once all keys are written, or nil.
	FinalMark(r *Rescue) []byte
}

// Stores is for a program that leaves aof.StoreOptions.State unset, and chooses the moment of a rewrite itself.
type Stores[Store, StateFunc, Batch any] interface {
	// RewriteDue reports whether the AOF has grown enough, by RewritePercentage and RewriteMinSize.
	RewriteDue(s *Store) bool
	RewriteFrom(ctx context.Context, s *Store, state StateFunc) error
	// Commands yields the database and the arguments, which are lent, of each command that has been added to a batch.
	Commands(b *Batch) iter.Seq2[int, [][]byte]
}

package private

import "context"

// Scripts looks inside the Lua scripts of an AOF.
type Scripts[Log, Options, Flush any] interface {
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

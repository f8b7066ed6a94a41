package keyspace

import (
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/rdb"
)

// Policy says what becomes of a key that was written both before and after it was lost.
type Policy uint8

// The policies.
const (
	MergeBoth Policy = iota
	PreferNew
	PreferOld
)

// UndoRules hold for a whole undo.
type UndoRules struct {
	// Now is the moment, in Unix milliseconds, against which old expiry times are judged.
	Now    int64
	Policy Policy
	// Wanted limits what comes back. Nil wants everything.
	Wanted func(*rdb.Entry) (bool, error)
	// Target is the server for which values are built to show them to Wanted.
	Target rdb.Target
	// Writes is set for an undo of writes, which undoes no flush and no deletes beside them.
	Writes *WriteChoice
	// Renumber has the patterns of the keys whose reused IDs are replaced by new ones.
	Renumber [][]byte
	Moves    Moves
	// Redeliver appends the old entries of a stream that a group has passed unread.
	Redeliver bool
	// AllowLoss gives up an old object whose ID was reused, in place of merging the two.
	AllowLoss bool
	// Earlier has what undos on the live server have done, and Renamed is the kind of record that these rules would write.
	Earlier *marker.History
	Renamed marker.Kind
	// Widened has what an earlier replay of the same undo has returned from [Undo.Widened].
	Widened map[marker.Subject]int64
	// Live is set if the result is for the running server.
	Live *LiveRules
}

// UndoStep says how to take one logged command.
type UndoStep struct {
	Number int64
	DB     int
	// Order ascends with each command. AfterLoss is set from the first that may have lost a key. Only partitions need them.
	Order     int64
	AfterLoss bool
	// Flushes and Deletes are set if the flushes, or the DELs and UNLINKs, of the command are to be undone.
	Flushes, Deletes bool
	// Writes is set if the command lies in the span from which UndoRules.Writes chooses.
	Writes bool
	// ByUndo is set for a write of an earlier undo on the live server.
	ByUndo bool
	// Time is the timestamp before the command, in Unix seconds, or 0.
	Time int64
	// Restated is set for a command that a rewrite made up, which tells a key's value and not its history.
	Restated bool
}

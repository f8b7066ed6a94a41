package apply

import (
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

var undos = private.Take[private.LiveUndos[rewrite.UndoOptions, rewrite.Rescue, rewrite.Key, rewrite.Counter, rdb.Entry]]()

// Shown is what the running server shows, and the AOF may not.
type Shown = private.Live[rewrite.Key, rewrite.Counter]

// ForServer returns the options of an undo into a server. If shown is nil, they stay those of an undo into a file.
func ForServer(options rewrite.UndoOptions, shown *Shown) rewrite.UndoOptions {
	undos.SetLive(&options, shown)
	return options
}

// A Plan is what a replay says should be done.
type Plan struct {
	*rewrite.Rescue
	// Missing has the keys that the server lacks, as far as the AOF shows, fitted to its release.
	Missing  restore.Data
	Accident Accident

	changes []Change
}

// A Change is a key as the AOF leaves it, and as the undo wants it. Either may be nil, and they are the same
// pointer if nothing changes. For a stream that a flush or a delete destroyed, Result is the old one alone.
type Change struct {
	rewrite.Key
	Had, Result *rdb.Entry
}

package rewrite

import (
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// DefaultScriptLimit is 100 million steps: a few seconds of work, or 400 MB.
const DefaultScriptLimit = 100_000_000

// LeastMemory is the lowest [Options.MaxMemory]. It leaves room for the buffers that a replay needs whatever its data.
const LeastMemory int64 = 48 << 20

// Options say how to read an AOF. The zero value reads all of it.
//
// Until, Before and BeforeFlush each cut the AOF, and the earliest cut counts. A cut that falls inside
// a transaction moves to before its MULTI.
type Options struct {
	// Until leaves out the commands that the AOF dates after this second. A second in which a
	// follower was away, and missed commands, is a [*CutError].
	Until time.Time
	// Before leaves out the command with this number, and all that follow.
	Before int64
	// BeforeFlush leaves out the AOF's only FLUSHALL or FLUSHDB and all that follows.
	BeforeFlush bool

	// Renames maps the new name of each command that the server renamed to its standard name.
	Renames map[string]string
	// Now is the moment from which relative TTLs count where the AOF has no timestamp.
	// The default is the date of the AOF's newest file for those that a server may have logged, and LoadedAt for the others.
	Now time.Time
	// LoadedAt stands for the present, so that several replays can agree.
	LoadedAt time.Time
	// MaxData is about the most memory, in bytes, that commands which pad or copy values may make the
	// data take. The default is 520 MiB, which holds a server's longest string, and 32 times the AOF's size.
	MaxData int64
	// MaxMemory is the most memory, in bytes, that the whole process may take. Data that needs more is replayed
	// in partitions, through temporary files, and its keys then come in another order. What cannot be divided
	// far enough is a [*MemoryError]. The default is what the process has, and four fifths of what is free.
	MaxMemory int64
	// Keys, unless it is empty, limits the result to keys with these names, in any database. Commands
	// that provably cannot affect them are then skipped.
	Keys [][]byte
	// ScriptLimit is the most steps that one Lua script may take, a step being about one instruction or
	// 4 bytes allocated. A script that needs more stops the replay. Zero means [DefaultScriptLimit].
	ScriptLimit int64
	// AllowLoss goes on past a command that replay cannot run. The result counts such commands.
	AllowLoss bool
	// Modules says what the AOF does not show of its server's modules.
	Modules ModuleOptions

	// seen is nil, or is shown each command just before it is applied.
	seen func(*aof.Command, *keyspace.Command)
}

func (o *Options) cuts() bool { return !o.Until.IsZero() || o.Before != 0 || o.BeforeFlush }

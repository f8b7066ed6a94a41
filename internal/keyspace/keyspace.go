// Package keyspace holds data in memory and applies logged commands to it as a loading server does.
// It has a function for each row of the command table that replay can run.
//
// Nothing here reads the clock and nothing expires, because a server logs each expiry as a delete.
//
// A file's name starts with its role: type_ for a data type and its commands, commands_ for those on
// any type, call_ for arguments and replies, store_ for where keys lie, container_ for what values are
// made of, module_ for keys that modules own, and merge and revert for the undo.
package keyspace

import (
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
)

// Keyspace is a set of numbered databases. It is not safe for concurrent use.
type Keyspace struct {
	// Now is the moment, in Unix milliseconds, from which relative times count.
	Now int64
	// Writer is the server that wrote the commands, whose behaviour they expect. It may be unknown.
	Writer release.Line
	// RandomHashOrder is set if it is known to count HGETALL as random, as those from Redis 5 on do.
	RandomHashOrder bool
	// Modules says how its modules behave.
	Modules modulecmd.Server
	// UsedDefaults counts the keys that were created with a module's standard settings.
	UsedDefaults int64
	// DroppedIndexes is set once a flush has taken away the search indexes and dictionaries of the base.
	DroppedIndexes bool
	// ScriptLimit is the most steps that one script may take. Zero means script.DefaultLimit.
	ScriptLimit int64
	// MaxSize is about the most memory, in bytes, that commands may make the data take. Zero is no limit.
	MaxSize int64
	// SizeElsewhere is what other partitions have taken of that.
	SizeElsewhere int64
	// Fits, if it is set, reports whether the process has room for so many more bytes. See [ErrOverBudget].
	Fits func(more int64) bool

	table     *Table
	databases map[int]*database
	scratch   scratch
	// used has every database that may hold keys, so that FLUSHALL need not visit the others.
	used       []*database
	flushedAll bool
	// headroom is what may be reserved before the keyspace is measured again.
	headroom int64
	// unasked is about how much may be added before Fits is called again.
	unasked int64
	// unforeseen is what the variable of that name was at the last Afford.
	unforeseen int64
	share      share
	aside      aside
	// libraries has the source of each function library, by name.
	libraries dict[string]
	scripts   scripts
	// handWritten is set once an XADD has added an entry without giving its ID, which no server logs.
	handWritten bool
	// undo is nil, or must see every command that is applied.
	undo *Undo
	// logged is reused for each command of the AOF, and remembers the selected database.
	logged call
	// hasMemberTTLs is set once a key may have those of KeyDB.
	hasMemberTTLs bool
}

// New returns an empty keyspace with database 0 selected.
func New(table *Table) *Keyspace {
	ks := &Keyspace{table: table, databases: map[int]*database{}}
	ks.logged = call{ks: ks, db: ks.database(0)}
	return ks
}

func (ks *Keyspace) database(number int) *database {
	db := ks.databases[number]
	if db == nil {
		db = &database{number: number, origin: number, keys: &keyTable{scratch: &ks.scratch}}
		ks.databases[number] = db
	}
	if !db.used {
		ks.used, db.used = append(ks.used, db), true
	}
	return db
}

// Apply runs a command in database db; command is what the table's Lookup returns for args, which
// are not kept. A Failure means that a server would reject the command and go on. After any other
// error, such as Unsupported, the keyspace is no longer what a server would hold.
func (ks *Keyspace) Apply(db int, command *Command, args [][]byte) error {
	c := &ks.logged
	if c.db.number != db {
		c.db = ks.database(db)
	}
	err := c.run(command, args)
	ks.scratch.clear()
	if err == nil && ks.unforeseen != unforeseen.Load() {
		return ks.Afford(0)
	}
	return err
}

// call is one command being applied.
type call struct {
	ks   *Keyspace
	db   *database
	args [][]byte

	wantsReply bool
	replies    []reply
}

func (c *call) run(command *Command, args [][]byte) error {
	switch {
	case command == nil:
		return ErrUnknown
	case !command.Accepts(len(args)):
		return errArity
	case command.Is(ReadOnly) && !c.wantsReply:
		if command.Name == "SELECT" { // If it fails, the next writes go to the wrong database.
			_, err := parseDatabaseNumber(args[1])
			return err
		}
		return nil
	case command.Is(Module) && (c.wantsReply || c.ks.table.functions[command.ID].apply == nil):
		return errModule
	case c.ks.table.functions[command.ID].apply == nil:
		return errNoReplay
	}
	c.args = args
	if c.ks.undo != nil {
		return c.ks.undo.run(c, command)
	}
	return c.apply(command)
}

// apply runs a command's own function, which an undo does not see.
func (c *call) apply(command *Command) error { return c.ks.table.functions[command.ID].apply(c) }

// nested returns a call through which a script runs commands with ask. It starts in c's database,
// and a SELECT in it leaves c alone.
func (c *call) nested() *call { return &call{ks: c.ks, db: c.db, wantsReply: true} }

// ask runs a command and returns its reply, which lasts until the next ask.
func (c *call) ask(command *Command, args [][]byte) ([]reply, error) {
	c.replies = c.replies[:0]
	size := keyOverhead
	for _, arg := range args {
		size += elementOverhead + len(arg)
	}
	if err := c.ks.reserve(int64(size)); err != nil {
		return nil, err
	}
	err := c.run(command, args)
	return c.replies, err
}

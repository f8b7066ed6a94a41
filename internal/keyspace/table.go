package keyspace

import (
	"maps"

	"github.com/rdbtool/rdbtool/internal/command"
)

// handlers maps the names of commands to the functions that apply them. Each must check everything
// before it changes anything, and must copy any argument that it keeps.
type handlers map[string]func(*call) error

var allHandlers = []handlers{
	keyCommands, restoreCommands, databaseCommands, expiryCommands, stringCommands, counterCommands, listCommands, setCommands,
	hashCommands, fieldExpiryCommands, zsetCommands, zsetRangeCommands, zsetAlgebraCommands,
	bitmapCommands, hyperLogLogCommands, geoCommands, sortCommands,
	streamCommands, streamGroupCommands, streamDeliveryCommands, idempotencyCommands, arrayCommands, functionCommands, scriptCommands,
	serverCommands,
}

// Command is a row of the command table, with the function that applies it.
type Command struct {
	command.Spec
	// apply is nil for a command that replay cannot run.
	apply func(*call) error
}

// Table is the command table for a replay. It is safe for concurrent use.
type Table struct {
	*command.Table
	commands []*Command // by ID
}

// NewTable is [command.NewTable] for a replay.
func NewTable(renames map[string]string) (*Table, error) {
	specs, err := command.NewTable(renames)
	if err != nil {
		return nil, err
	}
	all := handlers{}
	for _, some := range allHandlers {
		maps.Copy(all, some)
	}
	t := &Table{Table: specs}
	for id := range specs.Len() {
		spec := specs.ByID(id)
		t.commands = append(t.commands, &Command{Spec: *spec, apply: all[spec.Name]})
	}
	return t, nil
}

// Lookup returns the command that args start with, or nil.
func (t *Table) Lookup(args [][]byte) *Command {
	if spec := t.Table.Lookup(args); spec != nil {
		return t.commands[spec.ID]
	}
	return nil
}

// ByID returns the command with the given ID.
func (t *Table) ByID(id int) *Command { return t.commands[id] }

// Unlisted reports whether a result of Lookup has no row of its own.
func (t *Table) Unlisted(c *Command) bool { return c == nil || t.Table.Unlisted(&c.Spec) }

// The flags that replay asks for most.
const (
	ReadOnly = command.ReadOnly
	Flush    = command.Flush
	Module   = command.Module
)

// OnFlush has seen called for each FLUSHALL and FLUSHDB that is applied by this table, inside a script too.
// Call it before the table is used.
func (t *Table) OnFlush(seen func(db int, all bool)) {
	for _, command := range t.commands {
		if apply := command.apply; command.Is(Flush) {
			command.apply = func(c *call) error {
				if command.Flushes(c.args) {
					seen(c.db.number, command.Name == "FLUSHALL")
				}
				return apply(c)
			}
		}
	}
}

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
	serverCommands, moduleCommands, keyDBCommands,
}

// Command is a row of the command table.
type Command = command.Spec

// Table is the command table with the functions that apply its rows. It is safe for concurrent use.
type Table struct {
	*command.Table
	// handlers is by ID, and has nil for a command that replay cannot run.
	handlers []func(*call) error
	onFlush  func(db int, all bool)
}

// NewTable is [command.NewTable] for a replay.
func NewTable(renames map[string]string) (*Table, error) {
	rows, err := command.NewTable(renames)
	if err != nil {
		return nil, err
	}
	return withHandlers(rows), nil
}

func withHandlers(rows *command.Table) *Table {
	all := handlers{}
	for _, some := range allHandlers {
		maps.Copy(all, some)
	}
	t := &Table{Table: rows}
	for id := range rows.Len() {
		t.handlers = append(t.handlers, all[rows.ByID(id).Name])
	}
	return t
}

// OnFlush has seen called for each FLUSHALL and FLUSHDB that is applied by this table, inside a script too.
// Call it before the table is used.
func (t *Table) OnFlush(seen func(db int, all bool)) { t.onFlush = seen }

// The flags that replay asks for most.
const (
	ReadOnly   = command.ReadOnly
	Flush      = command.Flush
	Module     = command.Module
	RunsScript = command.RunsScript
)

package keyspace

import (
	"strings"

	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
)

// functions are what replay and the undos do with one command.
type functions struct {
	// apply is nil if replay cannot run it. It must check everything before it changes anything, and must copy any argument that it keeps.
	apply func(*call) error
	// watch traces it on a key that a flush or a delete has destroyed.
	watch *watcher
	// undo is for an undo of writes. If it is not set, the command's flags choose a rule.
	undo writeRule
	// logged is what servers log in its place.
	logged forms
}

// Command is a row of the command table.
type Command = command.Spec

// Table is the command table with the functions that apply its rows. It is safe for concurrent use.
type Table struct {
	*command.Table
	functions []functions // by ID
	onFlush   func(db int, all bool)
}

// NewTable is [command.NewTable] for a replay.
func NewTable(renames map[string]string) (*Table, error) {
	rows, err := command.NewTable(renames)
	if err != nil {
		return nil, err
	}
	return withFunctions(rows), nil
}

func withFunctions(rows *command.Table) *Table {
	byName := map[string]functions{}
	for names, row := range functionRows {
		for name := range strings.SplitSeq(names, ",") {
			byName[name] = row
		}
	}
	t := &Table{Table: rows}
	for id := range rows.Len() {
		row := byName[rows.ByID(id).Name]
		if apply := modulecmd.Commands[rows.ByID(id).Name]; apply != nil {
			row.apply = inModule(apply)
		}
		t.functions = append(t.functions, row)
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

package keyspace

import (
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/internal/command"
)

func TestEveryWriteHasOneFunction(t *testing.T) {
	// No server logs these, and replay stops at them.
	notReplayed := []string{"MIGRATE", "DEBUG", "DISCARD", "FCALL"}
	unused := map[string]bool{}
	for _, some := range allHandlers {
		for name := range some {
			if unused[name] {
				t.Errorf("%s has two functions", name)
			}
			unused[name] = true
		}
	}
	table := command.Standard()
	for id, apply := range withHandlers(table).handlers {
		c := table.ByID(id)
		if c.Is(command.ByField) != (elementNotes[c.Name] != nil) {
			t.Errorf("%s: its row and elementNotes disagree on whether it works by field", c.Name)
		}
		delete(unused, c.Name)
		if want := (!c.Is(Module) || moduleCommands[c.Name] != nil) && !slices.Contains(notReplayed, c.Name); !c.Is(ReadOnly) && want != (apply != nil) {
			t.Errorf("%s has a function: %t, want %t", c.Name, apply != nil, want)
		}
	}
	for name := range unused {
		t.Errorf("%s has a function and no row", name)
	}
}

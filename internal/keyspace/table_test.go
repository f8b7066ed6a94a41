package keyspace

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
)

func TestEveryRowOfFunctionsIsComplete(t *testing.T) {
	// No server logs these, and replay stops at them.
	notReplayed := []string{"MIGRATE", "DEBUG", "DISCARD", "FCALL"}
	table := withFunctions(command.Standard())
	rowOf := func(name string) *Command {
		c := table.Lookup(bytes.Fields([]byte(name)))
		if c == nil || c.Name != name {
			t.Fatalf("%s is not in the command table", name)
		}
		return c
	}
	seen := map[*Command]bool{}
	for names := range functionRows {
		for name := range strings.SplitSeq(names, ",") {
			if seen[rowOf(name)] {
				t.Errorf("%s has two rows", name)
			}
			seen[rowOf(name)] = true
		}
	}
	for name := range modulecmd.Commands {
		rowOf(name)
	}
	sameFunction := func(a, b func(*write, *writtenKey, *shadow) error) bool {
		return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
	}
	for id, row := range table.functions {
		c := table.ByID(id)
		if want := (!c.Is(Module) || modulecmd.Commands[c.Name] != nil) && !slices.Contains(notReplayed, c.Name); !c.Is(ReadOnly) && want != (row.apply != nil) {
			t.Errorf("%s has a function: %t, want %t", c.Name, row.apply != nil, want)
		}
		if c.Is(command.ByField) != (sameFunction(row.undo.follow, followElements) && row.undo.note != nil) {
			t.Errorf("%s: its flags and its undo disagree on whether it works by field", c.Name)
		}
		if row.undo.follow != nil && c.Is(Module|command.TTLOnly) || row.undo.follow == nil && row.undo.note != nil {
			t.Errorf("%s has an undo that is unfinished, or that hides the one for its flags", c.Name)
		}
		if (sameFunction(row.undo.follow, followElements) || sameFunction(row.undo.follow, followList)) && c.Is(command.Removes|command.Replaces) {
			t.Errorf("%s acts on whole keys, and has an undo for elements", c.Name)
		}
		if c.Is(ReadOnly) && (row.watch != nil || row.logged != nil) {
			t.Errorf("%s only reads, and has columns for a write", c.Name)
		}
		for names := range row.logged {
			for name := range strings.SplitSeq(names, ",") {
				if table.functions[rowOf(name).ID].apply == nil {
					t.Errorf("%s is logged as %s, which replay cannot run", c.Name, name)
				}
			}
		}
	}
}

package keyspace

import (
	"slices"
	"testing"
)

func standardTable(t testing.TB) *Table {
	t.Helper()
	table, err := NewTable(nil)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func byteArgs(words []string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}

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
	for _, c := range standardTable(t).commands {
		delete(unused, c.Name)
		if want := !c.Is(Module) && !slices.Contains(notReplayed, c.Name); !c.Is(ReadOnly) && want != (c.apply != nil) {
			t.Errorf("%s has a function: %t, want %t", c.Name, c.apply != nil, want)
		}
	}
	for name := range unused {
		t.Errorf("%s has a function and no row", name)
	}
}

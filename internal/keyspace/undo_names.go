package keyspace

import "github.com/rdbtool/rdbtool/internal/base/release"

// This file has the names by which the undo reads the tables of commands and releases.

type undoColumns struct {
	keys        func(dst, args [][]byte) [][]byte
	subcommands []*Command
}

func (t *Table) fillUndoColumns() {
	for _, c := range t.commands {
		if c.HasKeys() {
			c.keys = c.AppendKeys
		}
		for _, sub := range c.Subcommands {
			c.subcommands = append(c.subcommands, t.commands[sub.ID])
		}
	}
}

type undoWriter struct {
	Valkey bool
	// Release is major*100+minor of a known Redis, or zero.
	Release int
}

// SetWriter says which server wrote the next commands.
func (ks *Keyspace) SetWriter(l release.Line) {
	ks.Writer, ks.undoWriter = l, undoWriter{Valkey: l.Has(release.ValkeyAPI)}
	if !ks.Valkey {
		ks.Release = l.Row().Major*100 + l.Row().Minor
	}
}

func (ks *Keyspace) olderThan(release int) bool { return ks.Release != 0 && ks.Release < release }

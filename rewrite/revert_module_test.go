package rewrite

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// Commands 2 and 3 are chosen. Only a server can work out a key that a module's command names.
func TestUndoWritesRefusesKeysOfModuleCommands(t *testing.T) {
	const add = "VADD v VALUES 2 1 2 element"
	for _, c := range []struct {
		lines, commands, prefix string
		refused                 bool
	}{
		{lines: "SET a 1\nSET a 2\n" + add, refused: true},
		{lines: add + "\nSET a 2\nDEL v", refused: true},
		{lines: add + "\nSET a 2\nPEXPIREAT v 4102444800000", refused: true},
		{lines: "SET v 1\nSET a 2\nDEL v\n" + add, refused: true},
		{lines: "SET a 1\nSET a 2\n" + add, commands: "set"},
		{lines: "SET a 1\nSET a 2\n" + add, prefix: "a"},
		{lines: add + "\nSET a 2\nDEL v", prefix: "a"},
		{lines: add + "\nSET a 2\nSET a 3\n" + add},
	} {
		writes := &Writes{Span: Span{First: 2, Before: 4}, Commands: strings.Fields(c.commands)}
		rescue, err := undoEachWay(t, aofOfLines(t, c.lines), UndoOptions{Writes: writes, Select: keysStarting(c.prefix)})
		if errors.As(err, new(keyspace.Unsupported)) != c.refused || !c.refused && (err != nil || !slices.Equal(conflictNames(rescue), []string{"a"})) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

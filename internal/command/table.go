package command

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// rows holds every command that a supported server knows.
var rows = slices.Concat(dataCommands, keyDBCommands, serverCommands(), moduleCommands())

// tableSlots is a power of two, and several times the number of commands so that probes are short.
const tableSlots = 4096

// Table finds commands by name. It is safe for concurrent use.
type Table struct {
	commands []*Spec
	slots    [tableSlots]tableSlot
	// otherModule stands for any name with a dot that the table lacks.
	otherModule *Spec
}

type tableSlot struct {
	name    string
	command *Spec
	// short is the fold of a name of up to eight letters, which one comparison then matches. Otherwise it is zero.
	short uint64
}

func newSlot(name string, command *Spec) tableSlot {
	slot := tableSlot{name: name, command: command}
	if len(name) <= 8 && !strings.ContainsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		slot.short = fold([]byte(name))
	}
	return slot
}

// fold packs the last eight bytes of a name, with letters in lower case.
func fold(name []byte) (word uint64) {
	for _, b := range name {
		word = word<<8 | uint64(b|0x20)
	}
	return word
}

// Standard returns the table of a server that has renamed no command.
func Standard() *Table {
	t := &Table{}
	for _, command := range rows {
		t.add(command)
	}
	t.otherModule = t.number(Spec{Name: "module command", Arity: -1, Flags: Module, unnamed: always})
	return t
}

// NewTable returns the command table. Renames maps the new name of each renamed command to its
// standard name; both are then accepted, since one AOF can hold both.
func NewTable(renames map[string]string) (*Table, error) {
	if len(renames) > tableSlots/4 {
		return nil, fmt.Errorf("%d renamed commands are more than a server has", len(renames))
	}
	t := Standard()

	// Resolve all standard names first, because two commands may have traded names.
	var aliases []tableSlot
	for _, name := range slices.Sorted(maps.Keys(renames)) {
		command := t.slot([]byte(renames[name])).command
		if command == nil {
			return nil, fmt.Errorf("cannot rename %q: no server has such a command", renames[name])
		}
		aliases = append(aliases, newSlot(name, command))
	}
	for _, alias := range aliases {
		name := []byte(alias.name)
		for i, b := range name {
			name[i] = Upper(b)
		}
		*t.slot(name) = newSlot(string(name), alias.command)
	}
	return t, nil
}

func (t *Table) number(command Spec) *Spec {
	command.ID = len(t.commands)
	t.commands = append(t.commands, &command)
	return &command
}

// add files a command. A container needs a row of its own only if it is valid with no subcommand.
func (t *Table) add(command Spec) {
	name, _, isSubcommand := strings.Cut(command.Name, " ")
	slot := t.slot([]byte(name))
	if !isSubcommand {
		*slot = newSlot(name, t.number(command))
		return
	}
	if slot.command == nil {
		*slot = newSlot(name, t.number(Spec{Name: name, Arity: -2, Flags: ReadOnly}))
	}
	slot.command.Subcommands = append(slot.command.Subcommands, t.number(command))
}

// slot returns the slot that holds name, or the empty one where it belongs.
func (t *Table) slot(name []byte) *tableSlot {
	word := fold(name)
	for i := word * 0x9E3779B97F4A7C15 >> 52; ; i++ {
		slot := &t.slots[i%tableSlots]
		if slot.command == nil || slot.short == word && len(name) == len(slot.name) || IsWord(name, slot.name) {
			return slot
		}
	}
}

// Lookup returns the command or subcommand that args start with, in any letter case, or nil if no
// server knows it. An unlisted name with a dot is taken for some module's command, with unknown keys.
func (t *Table) Lookup(args [][]byte) *Spec {
	if len(args) == 0 {
		return nil
	}
	command := t.slot(args[0]).command
	if command == nil {
		if bytes.IndexByte(args[0], '.') > 0 {
			return t.otherModule
		}
		return nil
	}
	if command.Subcommands == nil || len(args) == 1 {
		return command
	}
	for _, sub := range command.Subcommands {
		if IsWord(args[1], sub.Name[len(command.Name)+1:]) {
			return sub
		}
	}
	return nil
}

// Name returns the standard name of the command in args. For one that the table lacks it returns the
// name as given, in capitals and cut to a readable length; that text comes from the AOF and needs quoting.
func (t *Table) Name(args [][]byte) string {
	if len(args) == 0 {
		return ""
	}
	command := t.Lookup(args)
	if command != nil && command != t.otherModule {
		return command.Name
	}
	const longest = 64
	format := func(word []byte) string { return strings.ToUpper(string(word[:min(len(word), longest)])) }
	if container := t.slot(args[0]).command; container != nil {
		return container.Name + " " + format(args[1])
	}
	return format(args[0])
}

// Unlisted reports whether a result of Lookup has no row of its own: it is nil, or stands for some module's command.
func (t *Table) Unlisted(command *Spec) bool { return command == nil || command.ID == t.otherModule.ID }

// Len returns the number of commands, which is above every ID.
func (t *Table) Len() int { return len(t.commands) }

// ByID returns the command with the given ID.
func (t *Table) ByID(id int) *Spec { return t.commands[id] }

package keyspace

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// WriteChoice picks the writes to take back, among the commands of a span. An empty list sets no limit.
type WriteChoice struct {
	// Commands has names as an operator knows them, in any letter case. Each also picks what a server logs for it.
	Commands []string
	// Fields has hash fields, or members of sets and sorted sets.
	Fields [][]byte
}

// Check refuses a choice that can pick nothing, such as the name of a command that only reads.
func (w *WriteChoice) Check(table *Table) error {
	for _, name := range w.Commands {
		if _, err := writesNamed(table, name); err != nil {
			return err
		}
	}
	return nil
}

// writesNamed returns the command of a name or, for one such as XGROUP, its subcommands.
func writesNamed(table *Table, name string) ([]*Command, error) {
	words := bytes.Fields([]byte(strings.ReplaceAll(name, "|", " ")))
	command := table.Lookup(words)
	if table.Unlisted(command) || len(words) != 1+strings.Count(command.Name, " ") {
		return nil, fmt.Errorf("no supported server has the command %.64q", name)
	}
	writes := slices.DeleteFunc(slices.Concat(command.Subcommands, []*Command{command}), func(c *Command) bool { return c.Is(ReadOnly) })
	switch {
	case len(writes) == 0:
		return nil, fmt.Errorf("%s changes no data, so there is nothing to take back", command.Name)
	case command.Is(Flush):
		return nil, fmt.Errorf("%s must be undone as a flush", command.Name)
	case command.Is(RunsScript):
		return nil, fmt.Errorf("the AOF holds the writes of a script, and not %s: name those instead", command.Name)
	case command.Is(Module) && table.functions[command.ID].apply == nil || !writes[0].HasKeys():
		return nil, fmt.Errorf("%s cannot be taken back", command.Name)
	}
	return writes, nil
}

// An aofTest looks at a logged command before it is applied.
type aofTest func(*call, *Command) bool

// forms has the commands that servers log in place of a typed one, as lists parted by commas. Each has a test for as far as
// that can be told from its other uses, or nil.
type forms map[string]aofTest

func isSetWithExpiry(c *call, _ *Command) bool {
	return len(c.args) == 5 && string(c.args[3]) == "PXAT"
}

func isFloatSum(c *call, _ *Command) bool { return len(c.args) == 4 && isLoggedSum(c) }

func isAnySum(c *call, _ *Command) bool { return isLoggedSum(c) }

func addsPlace(c *call, _ *Command) bool { return isGeoScore(c.args[len(c.args)-2]) }

func isIntegerFieldSum(c *call, command *Command) bool {
	return len(c.args) == 8 && isLoggedFieldSum(c, command) && !bytes.ContainsRune(c.args[7], '.')
}

func isDelivery(c *call, _ *Command) bool { return !claimsPending(c) }

func isClaim(c *call, _ *Command) bool { return claimsPending(c) }

// mayBeRewritten reports whether a server may have made up a command, which it does in capitals and under the standard name.
func mayBeRewritten(command *Command, args [][]byte) bool {
	name, _, _ := strings.Cut(command.Name, " ")
	return string(args[0]) == name || string(args[0]) == "zadd" // for a GEOADD on Redis
}

func hasWords(n int) aofTest { return func(c *call, _ *Command) bool { return len(c.args) == n } }

func isAbout(kind rdb.Type, words int) aofTest {
	return func(c *call, _ *Command) bool {
		r := c.db.find(c.args[1])
		return len(c.args) == words && r != nil && r.value.kind() == kind
	}
}

func isGeoScore(text []byte) bool {
	n, err := parseInt(text)
	return err == nil && n >= 0 && n < 1<<54
}

// isLoggedSum reports whether a SET has a form in which a server logs an increment.
func isLoggedSum(c *call) bool {
	args := c.args
	return string(args[0]) == "SET" && (len(args) == 3 || len(args) == 4 && string(args[3]) == "KEEPTTL" || len(args) == 5 && string(args[3]) == "PXAT") &&
		sumText.Match(args[2])
}

// isLoggedFieldSum is isLoggedSum for a write to a hash.
func isLoggedFieldSum(c *call, command *Command) bool {
	args := c.args
	switch name := command.Name; {
	case string(args[0]) != name:
		return false
	case name == "HSET":
		// Redis 8.6 and later use HSETEX. An unknown writer may be any.
		return len(args) == 4 && !c.ks.Writer.Has(release.FieldSumsAsHSETEX) && sumText.Match(args[3])
	case name != "HSETEX":
		return false
	case len(args) == 8 && string(args[2]) == "PXAT":
		// Valkey repeats the TTL that the field has.
		h, _ := lookup[*hash](c, args[1])
		f, _ := h.field(args[6])
		return string(args[3]) == strconv.FormatInt(f.expiresAt, 10) && sumText.Match(args[7])
	}
	return len(args) == 7 && string(args[2]) == "KEEPTTL" && sumText.Match(args[6])
}

// claimsPending tells a claim from a first delivery, which is logged as an XCLAIM too.
func claimsPending(c *call) bool {
	_, g, _ := lookupGroup(c, c.args[1], c.args[2])
	id, _ := parseID(c.args[5])
	return g != nil && g.pending.has(id)
}

func movesGroupOn(c *call, _ *Command) bool {
	_, g, _ := lookupGroup(c, c.args[2], c.args[3])
	id, err := parseID(c.args[4])
	return g != nil && err == nil && !before(id, g.lastID)
}

// chooser applies a WriteChoice and the selection of keys.
type chooser struct {
	undo *Undo
	// picked is by command ID, and nil if no names limit the choice.
	picked   []pickedCommand
	fields   [][]byte
	fieldSet dict[struct{}]
	verdicts map[*database]*dict[verdict]
}

type pickedCommand struct {
	named bool
	// forms has the tests of which a rewritten command must pass one. Nil passes all.
	forms []aofTest
}

func newChooser(u *Undo) *chooser {
	choice, table := u.rules.Writes, u.ks.table
	ch := &chooser{undo: u, fields: choice.Fields, verdicts: map[*database]*dict[verdict]{}}
	for _, name := range choice.Fields {
		ch.fieldSet.insert(name)
	}
	if len(choice.Commands) == 0 {
		return ch
	}
	// named has the IDs of the chosen commands, and meant those that an operator means by them.
	named, meant := map[int]bool{}, map[string]bool{}
	for _, name := range choice.Commands {
		writes, _ := writesNamed(table, name) // Check has seen it
		for _, command := range writes {
			named[command.ID], meant[cmp.Or(command.SameAs, command.Name)] = true, true
		}
	}
	ch.picked = make([]pickedCommand, table.Len())
	for id := range ch.picked {
		command := table.ByID(id)
		ch.picked[id].named = meant[cmp.Or(command.SameAs, command.Name)]
	}
	for typed := range named {
		for names, test := range table.functions[typed].logged {
			for name := range strings.SplitSeq(names, ",") {
				p := &ch.picked[table.Lookup(bytes.Fields([]byte(name))).ID]
				p.forms = append(p.forms, test)
			}
		}
	}
	return ch
}

// picks reports whether a command passes the choice of names.
func (ch *chooser) picks(c *call, command *Command) bool {
	if ch.picked == nil {
		return true
	}
	p := &ch.picked[command.ID]
	if c.wantsReply || !mayBeRewritten(command, c.args) {
		return p.named
	}
	// A server rewrites even an XCLAIM, and most of those in an AOF stand for reads.
	return p.named && command.Name != "XCLAIM" || slices.ContainsFunc(p.forms, func(test aofTest) bool { return test == nil || test(c, command) })
}

func (ch *chooser) takesAllKeys() bool { return ch.undo.rules.Wanted == nil && len(ch.fields) == 0 }

func (ch *chooser) hasField(name []byte) bool {
	return len(ch.fields) == 0 || ch.fieldSet.find(name) != nil
}

// holdsField reports whether a key, which may be nil, has one of the chosen fields or members.
func (ch *chooser) holdsField(r *record) bool {
	value := withElements(r)
	return slices.ContainsFunc(ch.fields, func(name []byte) bool { return elementOf(value, name).present })
}

// A verdict remembers what the selection said of a large key, because asking again costs as much as a copy of the key.
// It is used for one command per bytesPerVerdict of the key's size, or until the key is replaced.
type verdict struct {
	value           object
	db              int
	expires, wanted bool
	uses            int64
}

const bytesPerVerdict = 1024

func (ch *chooser) wants(db *database, key []byte, r *record) (bool, error) {
	if ch.undo.rules.Wanted == nil {
		return true, nil
	}
	if ch.verdicts[db] == nil {
		ch.verdicts[db] = &dict[verdict]{}
	}
	if v := ch.verdicts[db].find(key); v != nil && v.uses > 0 && v.value == r.value && v.db == db.number && v.expires == r.expires() {
		v.uses--
		return v.wanted, nil
	}
	wanted, err := ch.undo.isWanted(db, key, r)
	if _, flat := flatten(r.value); flat == nil {
		v, _ := ch.verdicts[db].insert(key)
		*v = verdict{r.value, db.number, r.expires(), wanted, sizeOf(r.value) / bytesPerVerdict}
	}
	return wanted, err
}

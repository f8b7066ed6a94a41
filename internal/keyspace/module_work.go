package keyspace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
	"github.com/rdbtool/rdbtool/rdb"
)

// ModuleWork is what SetAside has left for a server to do.
type ModuleWork struct {
	// Keys are those that may exist after the steps, by database and name.
	Keys []Key
	// Commands are the names of the module commands among the steps, sorted.
	Commands []string
	// Keyless are those of them that change a search index and no key.
	Keyless []string
	// Steps are in the order in which they must run.
	Steps []Step
	// Cause is nil, or says why the first of them that replay has a function for was not applied.
	Cause error
	// StartIsAssumed is set if the steps start from a value whose assumed size can decide what they do.
	StartIsAssumed bool

	starts []*database
}

// Key names a key.
type Key struct {
	DB   int
	Name []byte
}

// Step is one command that a server must run.
type Step struct{ held heldStep }

// ModuleWork returns what is set aside, or nil if nothing is.
func (ks *Keyspace) ModuleWork() *ModuleWork {
	if len(ks.aside.groups) == 0 {
		return nil
	}
	work := &ModuleWork{starts: ks.aside.starts()}
	for _, key := range ks.aside.sortedKeys() {
		work.StartIsAssumed = work.StartIsAssumed || hasAssumedSize(key.start)
		if !key.gone {
			work.Keys = append(work.Keys, Key{key.db.number, []byte(key.name)})
		}
	}
	names, keyless := map[string]bool{}, map[string]bool{}
	for group := range ks.aside.groups {
		for _, step := range group.steps {
			work.Steps = append(work.Steps, Step{step})
			if step.deletes == nil && (step.command.Is(Module) || step.doubt != "") {
				names[step.command.Name] = true
			}
			if len(group.keys) == 0 {
				keyless[step.command.Name] = true
			}
		}
	}
	work.Commands, work.Keyless = slices.Sorted(maps.Keys(names)), slices.Sorted(maps.Keys(keyless))
	slices.SortFunc(work.Steps, func(a, b Step) int {
		if order := cmp.Or(cmp.Compare(a.Number(), b.Number()), cmp.Compare(a.held.phase, b.held.phase)); order != 0 || a.held.deletes == nil {
			return order
		}
		return compareHeld(a.held.deletes, b.held.deletes)
	})
	if i := slices.IndexFunc(work.Steps, func(s Step) bool { return s.held.doubt != "" }); i >= 0 {
		step := work.Steps[i].held
		work.Cause = fmt.Errorf("command %d, %s: %w", step.number, step.command.Name, step.doubt)
	}
	return work
}

func hasAssumedSize(r *record) bool {
	if r == nil {
		return false
	}
	value, opened := r.value.(*moduleValue)
	return opened && modulecmd.HasAssumedSize(value.content)
}

// Start returns a cursor on the values that the steps start from.
func (w *ModuleWork) Start(target rdb.Target) *Cursor {
	return newCursor(slices.Clone(w.starts), target)
}

// Number is that of the logged command that the step comes from.
func (s Step) Number() int64 { return s.held.number }

// Spell returns the step's database and arguments, given those of the logged command.
func (s Step) Spell(logged [][]byte) (db int, args [][]byte) {
	step := s.held
	if step.deletes != nil {
		return step.db.number, [][]byte{[]byte("DEL"), []byte(step.deletes.name)}
	}
	args = slices.Clone(logged)
	name, _, _ := strings.Cut(step.command.Name, " ")
	args[0] = []byte(name)
	for i := 2; i < len(args) && step.other != nil; i++ {
		if name == "MOVE" || i > 3 && isWord(args[i-1], "DB") {
			args[i] = strconv.AppendInt(nil, int64(step.other.number), 10)
		}
	}
	return step.db.number, args
}

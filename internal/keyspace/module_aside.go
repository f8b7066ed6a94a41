package keyspace

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
)

// Where replay cannot run a module's command, a server can. So the keys that one names are set aside
// with the value that they had, and from then on every command that names them is noted instead of
// applied, which sets its other keys aside too. Running the noted commands on the noted values, after
// all other data, then gives the right state. Two things need care. SWAPDB is never noted: commands go
// to the number that their database ends up with. A flush is noted as a DEL of the keys set aside.

const errMayReachAside Unsupported = "it may reach keys that a module's commands have changed"

type aside struct {
	groups map[*heldGroup]struct{}
	keys   [][]byte // scratch
	// doubt is why ApplyModule has passed on the present command, if it has a function for it.
	doubt modulecmd.Unsure
}

// heldGroup is a set of keys whose histories are entangled. It is forgotten once all are deleted.
type heldGroup struct {
	keys  []*heldKey
	steps []heldStep
	live  int
	// lasting is set if the commands have effects beyond the keys, which only a flush undoes.
	lasting bool
}

type heldKey struct {
	db    *database
	name  string
	start *record // nil if the key did not exist
	group *heldGroup
	gone  bool
}

type heldStep struct {
	number  int64
	command *Command
	// other is where a MOVE or COPY leads.
	db, other *database
	// deletes is set for a step that is a DEL of one key, whatever command caused it.
	deletes *heldKey
	// phase orders the steps that come from one logged command.
	phase int8
	// doubt is set for the step that replay could have run in another case.
	doubt modulecmd.Unsure
}

// SetAside must see each command before Apply does. It reports true if it has taken the command,
// which must then not be applied. The number identifies the command in the steps of ModuleWork.
func (ks *Keyspace) SetAside(number int64, db int, command *Command, args [][]byte) (bool, error) {
	if command == nil || len(ks.aside.groups) == 0 && !command.Is(Module) && !mayFollowRules(command) {
		return false, nil
	}
	if command.Is(ReadOnly) || !command.Accepts(len(args)) {
		return false, nil
	}
	a, step := &ks.aside, heldStep{number: number, command: command, db: ks.database(db)}
	a.keys = command.AppendKeys(a.keys[:0], args)
	step.doubt, a.doubt = a.doubt, ""
	switch {
	case command.ReachesUnnamed(args) && command.Is(Module):
		return false, Unsupported("it needs a server module, and which keys it changes is not known")
	case command.ReachesUnnamed(args):
		for group := range a.groups {
			if len(group.keys) > 0 {
				return false, errMayReachAside
			}
		}
		return false, nil
	case command.Flushes(args):
		a.flush(number, step.db, command.Name == "FLUSHALL")
		return false, nil
	case command.Name == "DEL" || command.Name == "UNLINK":
		for _, name := range a.keys {
			a.delete(number, step.db.held[string(name)])
		}
		return false, nil
	}
	if to, leaves := command.Destination(args); leaves {
		step.other = ks.database(to)
	}
	if mayFollowRules(command) {
		if linked, hasRules := ks.linkedKeys(step.db, a.keys); hasRules {
			a.keys, step.doubt = append(a.keys, linked...), modulecmd.ErrRules
		}
	}
	taken := a.note(step)
	if taken {
		ks.share.claimSetAside(a.keys)
	}
	return taken, nil
}

// note takes a command if it is a module's or names a key that is set aside.
func (a *aside) note(step heldStep) bool {
	if step.command.Name == "MOVE" {
		a.keys = append(a.keys, a.keys[0])
	}
	home := func(i int) *database {
		if i == 1 && step.other != nil {
			return step.other
		}
		return step.db
	}
	concerned := step.command.Is(Module) || step.doubt != ""
	for i, name := range a.keys {
		concerned = concerned || home(i).held[string(name)] != nil
	}
	if !concerned {
		return false
	}
	var group *heldGroup
	for i, name := range a.keys {
		key := a.hold(home(i), name)
		key.setGone(false)
		group = a.merge(group, key.group)
	}
	if group == nil {
		group = a.newGroup()
	}
	group.steps = append(group.steps, step)
	// A search index has no key, and a time series feeds others through its compaction rules.
	group.lasting = group.lasting || len(a.keys) == 0 || WritesSeries(step.command)
	if step.command.Name == "RENAME" && !bytes.Equal(a.keys[0], a.keys[1]) {
		step.db.held[string(a.keys[0])].setGone(true)
	}
	return true
}

func (a *aside) newGroup() *heldGroup {
	if a.groups == nil {
		a.groups = map[*heldGroup]struct{}{}
	}
	group := &heldGroup{}
	a.groups[group] = struct{}{}
	return group
}

func (a *aside) hold(db *database, name []byte) *heldKey {
	if key := db.held[string(name)]; key != nil {
		return key
	}
	key := &heldKey{db: db, name: string(name), group: a.newGroup(), gone: true}
	key.start = db.keys.take(name)
	key.group.keys = []*heldKey{key}
	if db.held == nil {
		db.held = map[string]*heldKey{}
	}
	db.held[key.name] = key
	return key
}

func (k *heldKey) setGone(gone bool) {
	if k.gone && !gone {
		k.group.live++
	} else if !k.gone && gone {
		k.group.live--
	}
	k.gone = gone
}

// merge moves the smaller group into the larger. The first may be nil.
func (a *aside) merge(into, from *heldGroup) *heldGroup {
	if into == nil || into == from {
		return from
	}
	if len(into.keys)+len(into.steps) < len(from.keys)+len(from.steps) {
		into, from = from, into
	}
	for _, key := range from.keys {
		key.group = into
	}
	into.keys, into.steps = append(into.keys, from.keys...), append(into.steps, from.steps...)
	into.live, into.lasting = into.live+from.live, into.lasting || from.lasting
	delete(a.groups, from)
	return into
}

func (a *aside) forget(group *heldGroup) {
	for _, key := range group.keys {
		delete(key.db.held, key.name)
	}
	delete(a.groups, group)
}

func (a *aside) delete(number int64, key *heldKey) {
	if key == nil || key.gone {
		return
	}
	key.setGone(true)
	if group := key.group; group.live == 0 && !group.lasting {
		a.forget(group)
	} else {
		group.steps = append(group.steps, heldStep{number: number, db: key.db, deletes: key})
	}
}

func (a *aside) flush(number int64, db *database, all bool) {
	for group := range a.groups {
		elsewhere := func(step heldStep) bool { return step.db != db || step.other != nil }
		if all || !slices.ContainsFunc(group.steps, elsewhere) {
			a.forget(group)
		}
	}
	for _, key := range db.held {
		a.delete(number, key)
	}
}

// dropIndexes does what RediSearch does at a flush of any database. The indexes of valkey-search each belong to one.
func (ks *Keyspace) dropIndexes() {
	ks.DroppedIndexes = true
	for group := range ks.aside.groups {
		if len(group.keys) == 0 && !ks.Modules.IsValkey {
			ks.aside.forget(group)
		}
	}
}

// sortedKeys returns the keys set aside, by database and name.
func (a *aside) sortedKeys() []*heldKey {
	var keys []*heldKey
	for group := range a.groups {
		keys = append(keys, group.keys...)
	}
	slices.SortFunc(keys, compareHeld)
	return keys
}

func compareHeld(a, b *heldKey) int {
	return cmp.Or(a.db.number-b.db.number, strings.Compare(a.name, b.name))
}

// starts returns databases that hold the keys set aside as they were at that moment.
func (a *aside) starts() []*database {
	var databases []*database
	for _, key := range a.sortedKeys() {
		if n := len(databases); n == 0 || databases[n-1].number != key.db.number {
			databases = append(databases, &database{number: key.db.number, keys: &keyTable{}})
		}
		if key.start != nil {
			databases[len(databases)-1].attach([]byte(key.name), key.start)
		}
	}
	return databases
}

package keyspace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
	"github.com/rdbtool/rdbtool/rdb"
)

const undecidedModule = "a later command changed the same module value, which can only be taken back as a whole"

// followModule never joins two module values. A later write leaves the key undecided, unless it replaces the value, or only the TTLs differ.
func followModule(e *write, k *writtenKey, s *shadow) error {
	actual := k.real()
	fromShadow := slices.ContainsFunc(e.keys, func(other writtenKey) bool { return other.source && e.shadowOf(&other) != nil })
	switch {
	case k.chosen:
		s.parted = true
	case !k.existed && actual == nil:
		s.suspect(undecidedMissed)
	case modulecmd.SetsWholeDocument(e.command.Name, e.args, k.name):
		e.followWholeDocument(k, s, actual)
	case fromShadow:
		s.parted = true
		s.suspect(undecidedDerived)
	case s.parted:
		s.suspect(undecidedModule)
	default:
		fits, err := e.repeat(k, s, e.command, e.args)
		if _, unsure := errors.AsType[modulecmd.Unsure](err); !unsure && (fits || err != nil) {
			return err
		}
		s.suspect(undecidedModule)
	}
	return nil
}

// followWholeDocument is for a JSON command that has replaced or removed a document. RedisJSON keeps the key's TTL.
func (e *write) followWholeDocument(k *writtenKey, s *shadow, actual *record) {
	switch json := e.undo.ks.Modules.JSON; {
	case !s.absent() && s.value.kind() != rdb.TypeModule, json == "" && actual != nil && s.expires():
		s.suspect(undecidedMisfit)
	case actual == nil || s.absent() || json == modulecmd.ValkeyJSON || s.expiry == actual.expiry && s.doubt != undecidedExpiry:
		e.setShadow(k, nil)
	default:
		s.value, s.parted = actual.value.clone(), false
		if s.doubt == undecidedModule {
			s.doubt = ""
		}
	}
}

// guard must see each command before it can be set aside for a module. Only a server can work out such
// keys, so it refuses a command on them that is chosen, or that meets a key with a shadow.
func (w *writeUndo) guard(command *Command, args [][]byte) (err error) {
	u := w.undo
	if command == nil || command.Is(ReadOnly) || len(u.ks.aside.groups) == 0 && !command.Is(Module) && !mayFollowRules(command) {
		return nil
	}
	c := &call{ks: u.ks, db: u.ks.database(u.step.DB), args: args}
	var keys []writtenKey
	u.eachKey(c.db, command, args, func(db *database, name []byte, _ int) { keys = append(keys, writtenKey{db: db, name: name}) })
	var hasRules bool
	if mayFollowRules(command) {
		var linked [][]byte
		linked, hasRules = u.ks.linkedKeys(c.db, command.AppendKeys(nil, args))
		for _, name := range linked {
			keys = append(keys, writtenKey{db: c.db, name: name})
		}
	}
	held := func(k writtenKey) bool { return k.db.held[string(k.name)] != nil }
	if !command.Is(Module) && !hasRules && !slices.ContainsFunc(keys, held) {
		return nil
	}
	picked := u.step.Writes && command.Accepts(len(args)) && w.chooser.picks(c, command) && (len(w.chooser.fields) == 0 || !command.Is(Module))
	if picked && len(keys) == 0 && w.chooser.takesAllKeys() {
		return w.refuse(command, errCannotRevert)
	}
	for _, k := range keys {
		if command.Deletes() && !held(k) {
			continue // A DEL is applied to the others as usual.
		}
		concerned := w.shadowOf(&k) != nil
		if picked && !concerned {
			if concerned, err = w.wantsModuleKey(&k); err != nil {
				return err
			}
		}
		if concerned {
			const advice = "writes to a key that only a module can work out cannot be taken back: narrow the choice so that it leaves out this key"
			if doubt := u.ks.aside.doubt; doubt != "" {
				u.ks.aside.doubt = ""
				return w.refuse(command, Unsupported(fmt.Sprintf("%v, and %s", doubt, advice)))
			}
			return w.refuse(command, advice)
		}
	}
	return nil
}

func (w *writeUndo) wantsModuleKey(k *writtenKey) (bool, error) {
	if r := k.real(); r != nil {
		return w.chooser.wants(k.db, k.name, r)
	}
	blank, err := blankModuleValue()
	if err != nil {
		return false, err
	}
	return w.undo.isWanted(k.db, k.name, blank)
}

package keyspace

import (
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// A key that module commands have changed is set aside for a server to work out, so it cannot be moved
// to the lost keys. To keep it, the command that destroyed it is left out of the server's steps. If a later
// command names it, it is deleted just before that one after all: module values are never merged.

// The moments at which a step can stand among those of one logged command.
const (
	beforeCommand int8 = iota - 1
	duringCommand
	afterCommand
)

func (u *Undo) isLost(key *heldKey) bool {
	_, found := u.lostHeld[key]
	return found
}

// liveHeld returns the keys set aside that the real server had at this point.
func (u *Undo) liveHeld(db *database) []*heldKey {
	var keys []*heldKey
	for _, key := range db.held {
		if !key.gone && !u.isLost(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// blankModuleValue is what the selection is shown in place of a value that replay does not have.
func blankModuleValue() (*record, error) {
	blank, err := rdb.NewValue(rdb.EncodingModule, []byte{0, 0})
	if err != nil {
		return nil, err
	}
	packed, err := values.Pack(&blank, nil)
	return &record{value: &encoded{packed}}, err
}

// keepLostHeld keeps a lost key if it is wanted back, or else drops it.
func (u *Undo) keepLostHeld(key *heldKey) error {
	blank, err := blankModuleValue()
	if err != nil {
		return err
	}
	wanted, err := u.wants(key.db, []byte(key.name), blank)
	if wanted {
		u.lostHeld[key] = struct{}{}
	} else {
		u.dropHeld(key, duringCommand)
	}
	return err
}

func (u *Undo) dropHeld(key *heldKey, phase int8) {
	had := len(key.group.steps)
	u.ks.aside.delete(u.step.Number, key)
	if steps := key.group.steps; len(steps) > had {
		steps[had].phase = phase
	}
}

// guardHeld keeps a command from the lost keys that are set aside. It reports true if SetAside must
// not see the command, because it would forget them.
func (u *Undo) guardHeld(command *Command, args [][]byte) (guarded bool, err error) {
	if len(u.ks.aside.groups) == 0 || command == nil || command.Is(ReadOnly) {
		return false, nil
	}
	u.eachKey(u.ks.database(u.step.DB), command, args, func(db *database, name []byte, _ int) {
		switch key := db.held[string(name)]; {
		case key == nil || key.gone:
		case !command.Deletes():
			if u.isLost(key) {
				delete(u.lostHeld, key)
				u.dropHeld(key, beforeCommand)
				u.noteClash(u.lostKeys(db), name, nil, Replaced, doubtUnstored)
			}
		case u.isLost(key):
		case !u.step.Deletes:
			u.dropHeld(key, duringCommand)
		case err == nil:
			err = u.keepLostHeld(key)
			if u.isLost(key) {
				u.Deleted++
			}
		}
	})
	return command.Deletes() || command.Flushes(args), err
}

// yieldToModule gives up the lost keys that a command names which was set aside.
func (u *Undo) yieldToModule(command *Command, args [][]byte) {
	u.eachKey(u.ks.database(u.step.DB), command, args, func(db *database, name []byte, _ int) { u.lostKeys(db).yield(name) })
}

// yieldToHeld gives up the lost keys on whose names the server's steps would act.
func (u *Undo) yieldToHeld(g *lostKeys) {
	for _, name := range slices.Sorted(maps.Keys(g.db.held)) {
		g.yield([]byte(name))
	}
}

func (g *lostKeys) yield(name []byte) {
	if g.lost.has(name) {
		t := g.trace(name)
		t.written, t.byModule = true, true
	}
}

// keepOnlyLostHeld leaves the server no work but that which makes lost keys.
func (u *Undo) keepOnlyLostHeld() {
	for _, db := range u.ks.databases {
		for _, key := range u.liveHeld(db) {
			u.dropHeld(key, afterCommand)
		}
	}
	for group := range u.ks.aside.groups {
		if group.live == 0 {
			u.ks.aside.forget(group)
		}
	}
}

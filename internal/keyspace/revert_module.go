package keyspace

import (
	"slices"

	"github.com/rdbtool/rdbtool/rdb"
)

// guard must see each command before it can be set aside for a module. Only a server can work out such
// keys, so it refuses a command on them that is chosen, or that meets a key with a shadow.
func (w *writeUndo) guard(command *Command, args [][]byte) (err error) {
	u := w.undo
	if command == nil || command.Is(ReadOnly) || len(u.ks.aside.groups) == 0 && !command.Is(Module) {
		return nil
	}
	c := &call{ks: u.ks, db: u.ks.database(u.step.DB), args: args}
	var keys []writtenKey
	u.eachKey(c.db, command, args, func(db *database, name []byte, _ int) { keys = append(keys, writtenKey{db: db, name: name}) })
	held := func(k writtenKey) bool { return k.db.held[string(k.name)] != nil }
	if !command.Is(Module) && !slices.ContainsFunc(keys, held) {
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
			return w.refuse(command, "writes to a key that a module's commands change cannot be taken back: narrow the choice so that it leaves out this key")
		}
	}
	return nil
}

// wantsModuleKey shows the selection an empty module value in place of one that replay does not have.
func (w *writeUndo) wantsModuleKey(k *writtenKey) (bool, error) {
	if r := k.real(); r != nil {
		return w.chooser.wants(k.db, k.name, r)
	}
	blank, err := rdb.NewValue(rdb.EncodingModule, []byte{0, 0})
	if err != nil {
		return false, err
	}
	packed, err := values.Pack(&blank, nil)
	if err != nil {
		return false, err
	}
	return w.undo.isWanted(k.db, k.name, &record{value: &encoded{packed}})
}

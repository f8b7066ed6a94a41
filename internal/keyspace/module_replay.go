package keyspace

import (
	"errors"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
	"github.com/rdbtool/rdbtool/rdb"
)

func inModule(apply func(*modulecmd.Call) error) func(*call) error {
	return func(c *call) error {
		mc := &modulecmd.Call{Keys: moduleKeys{c}, Server: c.ks.Modules, Args: c.args}
		err := apply(mc)
		if err == nil && mc.UsedDefaults {
			c.ks.UsedDefaults++
		}
		return err
	}
}

// ApplyModule must see each command before SetAside does. It applies a module's command whose effect is
// certain, and then reports true.
func (ks *Keyspace) ApplyModule(db int, command *Command, args [][]byte) (bool, error) {
	if command == nil || !command.Is(Module) || ks.table.functions[command.ID].apply == nil || !command.Accepts(len(args)) {
		return false, nil
	}
	if held := ks.database(db).held; len(held) > 0 {
		ks.aside.keys = command.AppendKeys(ks.aside.keys[:0], args)
		if slices.ContainsFunc(ks.aside.keys, func(key []byte) bool { return held[string(key)] != nil }) {
			return false, nil
		}
	}
	err := ks.Apply(db, command, args)
	if doubt, unsure := errors.AsType[modulecmd.Unsure](err); unsure {
		ks.aside.doubt = doubt
		return false, nil
	}
	return true, err
}

// moduleValue is a module's value that a command has opened.
type moduleValue struct {
	content module.Editable
	// stored is the value as it was read, until a command changes it.
	stored *encoded
}

func (*moduleValue) kind() rdb.Type { return rdb.TypeModule }

func (m *moduleValue) clone() object { return &moduleValue{m.content.Clone(), m.stored} }

func (m *moduleValue) encode(*rdb.Builder, rdb.Target) (rdb.Value, error) {
	if m.stored != nil {
		return *m.stored.value(), nil
	}
	return m.content.Encode()
}

func sameModuleValue(a, b object) (bool, error) {
	x, errA := a.encode(nil, rdb.Target{})
	y, errB := b.encode(nil, rdb.Target{})
	if err := errors.Join(errA, errB); err != nil {
		return false, err
	}
	return module.Same(&x, &y)
}

// moduleKeys is modulecmd.Keys for the selected database.
type moduleKeys struct{ *call }

func (k moduleKeys) Find(key []byte) (module.Editable, error) {
	r := k.db.find(key)
	if r == nil {
		return nil, nil
	}
	if stored, ok := r.value.(*encoded); ok {
		content, err := module.Decode(stored.value())
		if editable, ok := content.(module.Editable); ok {
			r.value = countUnforeseen(&moduleValue{editable, stored.clone().(*encoded)})
			stored.packed = nil // The record may share its allocation with stored.
		} else if err != nil && !errors.Is(err, module.ErrOpaque) {
			return nil, err
		}
	}
	if m, ok := r.value.(*moduleValue); ok {
		return m.content, nil
	}
	return nil, modulecmd.ErrValue
}

func (k moduleKeys) Changed(key []byte) { k.db.find(key).value.(*moduleValue).stored = nil }

func (k moduleKeys) Put(key []byte, content module.Editable, keepTTL bool) {
	if r := k.db.find(key); r != nil && keepTTL {
		r.value = &moduleValue{content: content}
	} else {
		k.db.put(key, &moduleValue{content: content})
	}
}

func (k moduleKeys) Remove(key []byte)         { k.db.remove(key) }
func (k moduleKeys) Reserve(bytes int64) error { return k.ks.reserve(bytes) }

func (k moduleKeys) HasTTL(key []byte) bool {
	r := k.db.find(key)
	return r != nil && r.expires()
}

// WritesSeries reports whether a command is a write of RedisTimeSeries, which a rule may carry to keys that it does not name.
func WritesSeries(command *Command) bool {
	return command.Is(Module) && !command.Is(ReadOnly) && strings.HasPrefix(command.Name, "TS.")
}

// mayFollowRules is WritesSeries, or true for a rename, which changes the rules that name its key.
func mayFollowRules(command *Command) bool {
	return command.Name == "RENAME" || command.Name == "RENAMENX" || WritesSeries(command)
}

// linkedKeys returns the other keys that compaction rules tie to these, and whether there is any such rule.
func (ks *Keyspace) linkedKeys(db *database, keys [][]byte) (linked [][]byte, hasRules bool) {
	var seen Names
	visit := func(key []byte) {
		var stored *encoded
		if r := db.keys.peek(key); r != nil && r.value.kind() == rdb.TypeModule {
			if stored, _ = r.value.(*encoded); stored == nil {
				stored = r.value.(*moduleValue).stored // Replay changes no series that has rules.
			}
		}
		if stored == nil {
			return
		}
		names, _ := module.LinkedKeys(stored.value()) // Damage shows when the value is written out.
		ks.share.claimSetAside(names)
		if len(names) > 0 && !hasRules {
			hasRules = true
			for _, key := range keys {
				seen.Add(key)
			}
		}
		for _, name := range names {
			if !seen.Has(name) && db.keys.has(name) {
				seen.Add(name)
				linked = append(linked, name)
			}
		}
	}
	for _, key := range keys {
		visit(key)
	}
	for i := 0; i < len(linked); i++ {
		visit(linked[i])
	}
	return linked, hasRules
}

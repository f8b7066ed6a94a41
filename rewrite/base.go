package rewrite

import (
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// findNeeded returns the names of the keys that replay must load from the base, or nil for all.
func (r *replay) findNeeded(ctx context.Context) (*namedKeys, error) {
	names, all, seen := newNamedKeys(), false, 0
	if r.only != nil {
		if err := r.checkIndependence(ctx); err != nil {
			return nil, err
		}
	}
	if r.skipOthers {
		for key := range r.only.All() {
			names.add(key)
		}
		return names.settle(), nil
	}
	// After a SWAPDB a number means another database, and after a flush or a bad write an undo wants the old values.
	inPlace := r.undo == nil || r.undo.options.Writes == nil
	_, err := r.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		const commandsPerQuestion = 4096
		seen++
		switch {
		case seen%commandsPerQuestion == 0 && !r.strategy.fits(names.growth()):
			return keyspace.ErrOverBudget
		case command == nil || command.Is(keyspace.ReadOnly):
			return nil
		case command.ReachesUnnamed(logged.Args):
			all = true
			return errStop
		case command.Is(keyspace.Flush) || command.Name == "SWAPDB":
			inPlace = false
		case inPlace && command.Overwrites(logged.Args):
			names.addOverwritten(logged.DB, logged.Args[1])
			return nil
		}
		r.writesSeries = r.writesSeries || keyspace.WritesSeries(command)
		r.keys = command.AppendKeys(r.keys[:0], logged.Args)
		for _, key := range r.keys {
			names.add(key)
		}
		return nil
	})
	if all {
		return nil, err
	}
	return names.settle(), err
}

// checkIndependence sets skipOthers if what happens to the wanted keys depends on no other key.
func (r *replay) checkIndependence(ctx context.Context) error {
	r.skipOthers = true
	_, err := r.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		if command == nil || command.Is(keyspace.ReadOnly) {
			return nil
		}
		r.keys = command.AppendKeys(r.keys[:0], logged.Args)
		eachAlone := len(r.keys) < 2 || command.Name == "DEL" || command.Name == "UNLINK" || command.Name == "MSET"
		if command.ReachesUnnamed(logged.Args) || !eachAlone && namesAny(r.only, r.keys) || r.base != nil && keyspace.WritesSeries(command) {
			r.skipOthers = false
			return errStop
		}
		return nil
	})
	return err
}

func namesAny(wanted *keyspace.Names, keys [][]byte) bool {
	return slices.ContainsFunc(keys, wanted.Has)
}

// loadBase reads the base to its checksum, and loads the needed keys, or all if needed is nil.
func (r *replay) loadBase(ctx context.Context, needed *namedKeys) error {
	baseRDB, err := r.log.RDB()
	if baseRDB == nil {
		return err
	}
	err = pipeline.Run(ctx, baseRDB, pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		return &baseLoader{replay: r, needed: needed}
	}))
	if err != nil && ctx.Err() == nil {
		return r.inBase(err)
	}
	return err
}

// A baseLoader looks names up beside the other workers, and loads keys in its turn.
type baseLoader struct {
	*replay
	needed *namedKeys
	held   []heldEntry
	// judged counts the entries of held that have been looked up.
	judged int
	place  []byte // scratch
}

type heldEntry struct {
	*rdb.Entry
	name fingerprint
	// needed is set for a key to load, and overwritten if its name will do.
	needed, overwritten bool
}

func (l *baseLoader) Put(e *rdb.Entry) error {
	held := heldEntry{Entry: e}
	if l.needed != nil {
		held.name = l.needed.expect(e.Key)
	}
	if l.writesSeries && e.Kind == rdb.KindKey {
		linked, err := module.LinkedKeys(&e.Value)
		if err != nil {
			return err
		}
		held.needed = len(linked) > 0
	}
	l.held = append(l.held, held)
	l.judge(len(l.held) - lookAhead)
	return nil
}

func (l *baseLoader) judge(end int) {
	for ; l.judged < end; l.judged++ {
		e := &l.held[l.judged]
		e.needed = e.Kind == rdb.KindKey && (e.needed || l.needed == nil || l.needed.has(e.name))
		e.overwritten = e.needed && l.needed != nil && l.isOverwritten(e.Entry)
	}
}

func (l *baseLoader) isOverwritten(e *rdb.Entry) bool {
	l.place = appendPlace(l.place[:0], e.DB, e.Key)
	return l.needed.overwritten.Has(l.place)
}

func (l *baseLoader) Commit() error {
	l.judge(len(l.held))
	for i := range l.held {
		if err := l.load(&l.held[i]); err != nil {
			return err
		}
	}
	l.held, l.judged = l.held[:0], 0
	return nil
}

// eachEntry reads a source to its end.
func eachEntry(ctx context.Context, src rdb.Source, visit func(*rdb.Entry) error) error {
	for e, err := range rdb.Entries(ctx, src) {
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) load(e *heldEntry) error {
	r.baseHasKeys = r.baseHasKeys || e.Kind == rdb.KindKey
	switch {
	case e.Kind == rdb.KindFunction:
		return r.ks.LoadLibrary(e.Entry)
	case isScript(e.Entry):
		source, err := e.Value.AppendString(nil)
		r.ks.LoadScript(source)
		return err
	case e.overwritten:
		return r.loader(e.Entry).LoadName(e.Entry)
	case e.needed || e.Kind == rdb.KindKey && r.undo != nil && r.undo.claims(e.Entry):
		return r.loader(e.Entry).Load(e.Entry)
	}
	return nil
}

func isScript(e *rdb.Entry) bool { return e.Kind == rdb.KindAux && string(e.Key) == "lua" }

// loader notes that a key of the base is loaded, and returns the keyspace that takes it.
func (r *replay) loader(e *rdb.Entry) *keyspace.Keyspace {
	r.loaded = append(r.loaded, e.Offset)
	ks := r.holder(e.Key).ks
	ks.SetOrder(e.Offset)
	return ks
}

// loadedTest returns a function that tells whether a key of the base was loaded. It must be given all, in order.
func (r *replay) loadedTest() func(*rdb.Entry) bool {
	if r.strategy.plan != nil {
		return r.isDealt
	}
	loaded := r.loaded
	return func(e *rdb.Entry) bool {
		if len(loaded) == 0 || loaded[0] != e.Offset {
			return false
		}
		loaded = loaded[1:]
		return true
	}
}

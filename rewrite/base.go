package rewrite

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// findNeeded returns the names of the keys that replay must load from the base, or nil for all.
func (r *replay) findNeeded(ctx context.Context) (*keyspace.Names, error) {
	if r.only != nil {
		if err := r.checkIndependence(ctx); err != nil || r.skipOthers {
			return r.only, err
		}
	}
	names := &keyspace.Names{}
	_, err := r.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		if command == nil || command.Is(keyspace.ReadOnly) {
			return nil
		}
		if command.ReachesUnnamed(logged.Args) {
			names = nil
			return errStop
		}
		r.keys = command.AppendKeys(r.keys[:0], logged.Args)
		for _, key := range r.keys {
			names.Add(key)
		}
		return nil
	})
	return names, err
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
		if command.ReachesUnnamed(logged.Args) || !eachAlone && r.namesAny(r.keys) {
			r.skipOthers = false
			return errStop
		}
		return nil
	})
	return err
}

// namesAny reports whether one of the keys is wanted.
func (r *replay) namesAny(keys [][]byte) bool { return slices.ContainsFunc(keys, r.only.Has) }

// loadBase reads the base to its checksum, and loads the needed keys, or all if needed is nil.
func (r *replay) loadBase(ctx context.Context, needed *keyspace.Names) error {
	snapshot, err := r.log.Snapshot()
	if snapshot == nil {
		return err
	}
	err = pipeline.Run(ctx, snapshot, pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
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
	needed *keyspace.Names
	held   []heldEntry
}

type heldEntry struct {
	*rdb.Entry
	isNeeded bool
}

func (l *baseLoader) Put(e *rdb.Entry) error {
	isNeeded := e.Kind != rdb.KindKey || l.needed == nil || l.needed.Has(e.Key)
	if isNeeded || l.undo != nil {
		l.held = append(l.held, heldEntry{e, isNeeded})
	}
	return nil
}

func (l *baseLoader) Commit() error {
	for _, e := range l.held {
		if err := l.load(e.Entry, e.isNeeded); err != nil {
			return err
		}
	}
	l.held = l.held[:0]
	return nil
}

// eachEntry reads a source to its end.
func eachEntry(ctx context.Context, src rdb.Source, visit func(*rdb.Entry) error) error {
	var batch rdb.Batch
	defer batch.Reset()
	for ctx.Err() == nil {
		err := src.ReadBatch(&batch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i := 0; i < len(batch.Entries) && err == nil; i++ {
			err = visit(&batch.Entries[i])
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *replay) load(e *rdb.Entry, isNeeded bool) error {
	if e.Kind == rdb.KindFunction {
		return r.ks.LoadLibrary(e)
	}
	if e.Kind == rdb.KindAux && string(e.Key) == "lua" {
		source, err := e.Value.AppendString(nil)
		r.ks.LoadScript(source)
		return err
	}
	if e.Kind == rdb.KindKey && (isNeeded || r.undo.claims(e)) {
		r.loaded = append(r.loaded, e.Offset)
		return r.ks.Load(e)
	}
	return nil
}

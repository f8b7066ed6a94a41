package rewrite

import (
	"context"
	"errors"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

func (access) ScriptFlushes(ctx context.Context, log *aof.Log, options Options) (map[int64][]Flush, error) {
	options = Options{Renames: options.Renames, Now: options.Now, MaxData: options.MaxData, ScriptLimit: options.ScriptLimit}
	w, err := newWalker(ctx, log, &options)
	if err != nil {
		return nil, err
	}
	var script *aof.Command
	found := map[int64][]Flush{}
	w.table.OnFlush(func(db int, all bool) {
		if script != nil {
			flush := Flush{w.place(script), all}
			flush.DB = db
			found[flush.Number] = append(found[flush.Number], flush)
		}
	})
	r := newReplay(w, &options)
	needed, _ := r.findNeeded(ctx) // after damage it is enough for the commands before, and the next pass meets that too
	if err := r.loadBase(ctx, needed); err != nil {
		return nil, err
	}
	_, err = w.walk(ctx, func(logged *aof.Command, command *keyspace.Command) error {
		script = nil
		if command != nil && command.MayHideFlush() {
			script = logged
		}
		err := r.apply(logged, command)
		if _, passedOver := errors.AsType[*CommandError](err); passedOver {
			return nil
		}
		return err
	})
	return found, err
}

package rewrite

import (
	"cmp"
	"context"
	"errors"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

func (access) ScriptFlushes(ctx context.Context, log *aof.Log, options Options) (map[int64][]Flush, error) {
	options = Options{Renames: options.Renames, Now: options.Now, MaxData: options.MaxData, ScriptLimit: options.ScriptLimit,
		MaxMemory: options.MaxMemory, AllowLoss: true}
	var s strategy
	if err := s.prepare(options.MaxMemory); err != nil {
		return nil, err
	}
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
	options.seen = func(logged *aof.Command, command *keyspace.Command) {
		script = nil
		if command != nil && command.MayHideFlush() {
			script = logged
		}
	}
	_, err = attempt(&s, w, func() (*Summary, error) {
		clear(found)
		r := newReplay(w, &options, &s)
		if s.plan != nil {
			return r.runPartitions(ctx)
		}
		return r.runUpToDamage(ctx)
	})
	s.data.reset()
	if err != nil && s.plan != nil {
		return nil, err // Not all partitions have run.
	}
	return found, err
}

// runUpToDamage passes over every command that it cannot apply.
func (r *replay) runUpToDamage(ctx context.Context) (*Summary, error) {
	needed, err := r.findNeeded(ctx) // after damage it is enough for the commands before, and the next pass meets that too
	if errors.Is(err, keyspace.ErrOverBudget) {
		return nil, err
	}
	if err := r.loadBase(ctx, needed); err != nil {
		return nil, err
	}
	return r.readCommands(ctx, func(logged *aof.Command, command *keyspace.Command, f facts) error {
		err := cmp.Or(r.ks.Afford(int64(len(logged.Raw))), r.apply(logged, command, f))
		if _, passedOver := errors.AsType[*CommandError](err); passedOver && !errors.Is(err, keyspace.ErrOverBudget) {
			return nil
		}
		return err
	})
}

package rewrite

import (
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// ModuleWork is the part of an AOF that only a server with the right modules can replay: the module
// commands whose effect is not known for certain, and every later command that shares a key with them.
//
// To keep it, write an AOF that holds the entries of Rest, then those of Start, then the commands of
// Each. To do without it, use Rest alone.
type ModuleWork struct {
	// Keys are the keys that Rest lacks, by database and name.
	Keys []Key
	// Commands are the names of the module commands, sorted.
	Commands []string
	// Keyless are those of them that change a search index and no key. The indexes in Rest are those of the base.
	Keyless []string
	// Cause is nil, or says why replay left out a command of a kind that it can run.
	Cause error
	// StartIsAssumed is set if a value of Start has a size that replay has assumed, and that can decide what the
	// commands do. To keep them, replay again with [ModuleOptions.Defaults] or [ModuleOptions.NoDefaults].
	StartIsAssumed bool

	result *Result
	steps  moduleSteps
}

// moduleSteps is an interface for the same reason as replayed.
type moduleSteps interface {
	start() rdb.Source
	each(ctx context.Context, yield func(db int, args [][]byte) error) error
}

type setAside struct {
	replay *replay
	work   *keyspace.ModuleWork
}

// A Key names a key.
type Key struct {
	DB   int
	Name []byte
}

func (r *replay) moduleWork(result *Result) *ModuleWork {
	work := r.ks.ModuleWork()
	if work == nil {
		return nil
	}
	m := &ModuleWork{Commands: work.Commands, Keyless: work.Keyless, Cause: work.Cause, StartIsAssumed: work.StartIsAssumed, result: result, steps: setAside{r, work}}
	only := r.only
	for _, key := range work.Keys {
		m.Keys = append(m.Keys, Key(key))
	}
	if only != nil {
		if m.Keys = slices.DeleteFunc(m.Keys, func(key Key) bool { return !only.Has(key.Name) }); len(m.Keys) == 0 {
			return nil
		}
	}
	return m
}

// Rest starts a pass over all the data that does not depend on modules' commands.
func (m *ModuleWork) Rest() (rdb.Source, error) { return m.result.source() }

// Start starts a pass over the values that the commands begin from. Those whose expiry time has passed
// must be written too, since a later command may extend it.
func (m *ModuleWork) Start() rdb.Source { return m.steps.start() }

func (s setAside) start() rdb.Source { return s.replay.keySource(s.work.Start(s.replay.format.Target)) }

// Each calls yield for each command in order, with the database to select for it. The arguments are
// lent until yield returns. None is a SELECT, MULTI, SWAPDB or flush, and none touches a key of Rest.
func (m *ModuleWork) Each(ctx context.Context, yield func(db int, args [][]byte) error) error {
	return m.steps.each(ctx, yield)
}

func (s setAside) each(ctx context.Context, yield func(db int, args [][]byte) error) error {
	steps := s.work.Steps
	_, err := s.replay.walk(ctx, func(logged *aof.Command, _ *keyspace.Command) error {
		for ; len(steps) > 0 && steps[0].Number() == logged.Number; steps = steps[1:] {
			if err := yield(steps[0].Spell(logged.Args)); err != nil {
				return err
			}
		}
		if len(steps) == 0 {
			return errStop
		}
		return nil
	})
	return err
}

package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Result is the data that an AOF holds. It reads the AOF again whenever it is asked for a source, so
// the AOF must stay open. It is safe for concurrent use.
type Result struct {
	Summary
	// Version is that of the base, raised if the data needs it. With no base it is the oldest from
	// REDIS0009 up that holds the data.
	Version rdb.Version
	// Failed lists the scripts that raised an error after they had written. An old server logs those
	// too, and keeps their writes, so nothing is lost. Each name comes once, in order of first failure.
	Failed []Finding
	// Skipped lists what [Options.AllowLoss] went on past, in the same way. A script keeps the writes
	// that it had made by then.
	Skipped []Skip
	// ModuleWork is nil unless module commands that replay cannot run decide part of the data.
	ModuleWork *ModuleWork
	// ModuleDefaults counts the keys that were created with a module's standard settings: see [ModuleOptions].
	ModuleDefaults int64

	replay *replay
}

// A Skip counts the commands of one name that replay could not apply.
type Skip struct {
	Finding
	// Cause is the error that the first would have stopped the replay with.
	Cause *CommandError
}

// replay is the state of one replay, and afterwards what its sources read.
type replay struct {
	*walker
	ks *keyspace.Keyspace
	// only is nil, or the keys to which the result is limited.
	only *keyspace.Names
	// skipOthers is set if no command can carry anything from other keys to those.
	skipOthers bool
	// writesSeries is set if a command writes a time series, whose rules may feed keys that no command names.
	writesSeries bool
	// loaded has the offsets, ascending, of the base's keys that are in ks.
	loaded []int64
	format keyspace.Format
	// undo is nil in a plain replay.
	undo *undoing

	undated undatedClock
	part    int
	failed  findings
	keys    [][]byte // scratch

	allowLoss bool
	skipped   findings
	// skipCauses has the first error of each finding in skipped.
	skipCauses []*CommandError
}

// smallBase is the size up to which loading a whole base is cheaper than a pass to see what is needed.
const smallBase = 1 << 20

// Replay applies the commands of an AOF to its base. A torn tail is left out and reported in the
// result. A cut that cannot be made is a [*CutError], and a command that cannot be applied a
// [*CommandError]; damage is an [*aof.FormatError] or an [*rdb.FormatError].
//
// Unlike a loading server, it does not pass over a command that fails: see [ErrRejected].
func Replay(ctx context.Context, log *aof.Log, options Options) (*Result, error) {
	return replayAOF(ctx, log, &options, smallBase)
}

func replayAOF(ctx context.Context, log *aof.Log, options *Options, loadWhole int64) (*Result, error) {
	w, err := newWalker(ctx, log, options)
	if err != nil {
		return nil, err
	}
	r := newReplay(w, options)
	summary, err := r.run(ctx, loadWhole)
	if err != nil {
		return nil, err
	}
	return r.result(summary)
}

// run loads what is needed of the base, and applies the commands.
func (r *replay) run(ctx context.Context, loadWhole int64) (*Summary, error) {
	baseSize, err := r.log.SnapshotSize()
	if err != nil {
		return nil, err
	}
	var needed *namedKeys
	if baseSize > loadWhole || r.only != nil {
		if needed, err = r.findNeeded(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.loadBase(ctx, needed); err != nil {
		return nil, err
	}
	return r.applyAll(ctx)
}

func newReplay(w *walker, options *Options) *replay {
	r := &replay{walker: w, ks: keyspace.New(w.table), allowLoss: options.AllowLoss}
	r.ks.Writer, r.ks.Modules = w.writerOf(0), options.Modules.server(w.base)
	r.ks.MaxSize = cmp.Or(options.MaxData, 520<<20+32*w.log.Size())
	r.ks.ScriptLimit = cmp.Or(options.ScriptLimit, DefaultScriptLimit)
	r.undated = newUndatedClock(w, options)
	if len(options.Keys) > 0 {
		r.only = &keyspace.Names{}
		for _, key := range options.Keys {
			r.only.Add(key)
		}
	}
	return r
}

func (r *replay) apply(logged *aof.Command, command *keyspace.Command) error {
	if r.skipOthers && command != nil {
		if r.keys = command.AppendKeys(r.keys[:0], logged.Args); len(r.keys) > 0 && !r.namesAny(r.keys) {
			return nil
		}
	}
	if logged.Part != r.part {
		r.part = logged.Part
		r.ks.Writer = r.writerOf(logged.Part)
	}
	// A lone file is taken for an old server's until it shows otherwise.
	if r.base == nil && r.ks.Writer != release.Unknown && (logged.Time != 0 || command != nil && r.ks.Writer.Lacks(command.Need(logged.Args).Feature)) {
		r.ks.Writer = release.Unknown
	}
	r.ks.Now = logged.Time * 1000
	if logged.Time == 0 {
		r.ks.Now = r.undated.at(command)
	}
	if err := r.execute(logged, command); err != nil {
		return r.judge(logged, command, err)
	}
	return nil
}

func (r *replay) execute(logged *aof.Command, command *keyspace.Command) error {
	if r.undo != nil {
		return r.undo.apply(logged, command)
	}
	if done, err := r.ks.ApplyModule(logged.DB, command, logged.Args); done {
		return err
	}
	if taken, err := r.ks.SetAside(logged.Number, logged.DB, command, logged.Args); taken || err != nil {
		return err
	}
	return r.ks.Apply(logged.DB, command, logged.Args)
}

// judge returns the error with which a command stops the replay, or counts the command and returns nil.
func (r *replay) judge(logged *aof.Command, command *keyspace.Command, err error) error {
	name := r.table.Name(logged.Args)
	if _, asLogged := errors.AsType[keyspace.LateScriptError](err); asLogged {
		r.failed.add(name, r.place(logged))
		return nil
	}
	mayGoOn := r.allowLoss && keyspace.IsCommandFault(err)
	if _, rejected := errors.AsType[keyspace.Failure](err); rejected {
		err = fmt.Errorf("%w (%w), and no server writes a command that failed", ErrRejected, err)
	} else if _, damaged := errors.AsType[*rdb.FormatError](err); damaged {
		err = r.inBase(err)
	}
	stop := &CommandError{Place: r.place(logged), Name: name, Err: err}
	if command != nil {
		if keys := command.AppendKeys(nil, logged.Args); len(keys) > 0 {
			stop.Key = append([]byte{}, keys[0]...)
		}
	}
	if !mayGoOn {
		return stop
	}
	r.skipped.add(name, stop.Place)
	if len(r.skipCauses) < len(r.skipped.list) {
		r.skipCauses = append(r.skipCauses, stop)
	}
	return nil
}

func (r *replay) result(summary *Summary) (*Result, error) {
	counters := summary.Target.Has(rdb.FeatureStreamCounters)
	var err error
	if r.format, err = r.ks.Fit(r.formats(summary.Target, counters && r.ks.Holds(rdb.TypeStream))); err != nil {
		return nil, err
	}
	result := &Result{Summary: *summary, Version: r.format.Version, Failed: r.failed.list, ModuleDefaults: r.ks.UsedDefaults, replay: r}
	for i, finding := range r.skipped.list {
		result.Skipped = append(result.Skipped, Skip{finding, r.skipCauses[i]})
	}
	if !result.Target.Loads(result.Version) {
		result.Target = r.format.Target
	}
	result.ModuleWork = newModuleWork(result)
	return result, nil
}

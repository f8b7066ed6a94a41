package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/aof"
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

	replay replayed
}

// replayed is a finished *replay. Were its type in reach of an exported one, each package that imports this
// would compile the generic code of package keyspace again.
type replayed interface {
	source(*Result) (rdb.Source, error)
	close()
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
	options  *Options
	strategy *strategy
	ks       *keyspace.Keyspace
	// beside has the other lanes, and isLane is set while there are several.
	beside []*replay
	isLane bool
	// index is that of the partition, and spilled is nil until its keys have left ks.
	index   int
	spilled *spill
	// only is nil, or the keys to which the result is limited.
	only *keyspace.Names
	// skipOthers is set if no command can carry anything from other keys to those.
	skipOthers bool
	// writesSeries is set if a command writes a time series, whose rules may feed keys that no command names.
	writesSeries bool
	// loaded has the offsets, ascending, of the base's keys that are in ks. In partitions, named tells them.
	loaded      []int64
	named       nameFilter
	baseHasKeys bool
	format      keyspace.Format
	// undo is nil in a plain replay.
	undo *undoing

	undated undatedClock
	// order is that of the last command.
	order  int64
	failed findings
	keys   [][]byte // scratch

	skipped findings
	// skipCauses has the first error of each finding in skipped, by name.
	skipCauses map[string]*CommandError
}

// Replay applies the commands of an AOF to its base. A torn tail is left out and reported in the
// result. A cut that cannot be made is a [*CutError], and a command that cannot be applied a
// [*CommandError]; damage is an [*aof.FormatError] or an [*rdb.FormatError].
//
// Unlike a loading server, it does not pass over a command that fails: see [ErrRejected].
func Replay(ctx context.Context, log *aof.Log, options Options) (*Result, error) {
	return replayAOF(ctx, log, &options, strategy{loadWhole: smallBase})
}

func replayAOF(ctx context.Context, log *aof.Log, options *Options, s strategy) (*Result, error) {
	if err := s.prepare(options.MaxMemory); err != nil {
		return nil, err
	}
	w, err := newWalker(ctx, log, options)
	if err != nil {
		return nil, err
	}
	return attempt(&s, w, func() (*Result, error) {
		r := newReplay(w, options, &s)
		summary, err := r.run(ctx)
		if err != nil {
			return nil, err
		}
		result, err := r.result(summary)
		return result, r.explainBudget(err)
	})
}

// run loads what is needed of the base, and applies the commands.
func (r *replay) run(ctx context.Context) (summary *Summary, err error) {
	if r.strategy.plan != nil {
		return r.runPartitions(ctx)
	}
	baseSize, err := r.log.RDBSize()
	if err != nil {
		return nil, err
	}
	var needed *namedKeys
	if baseSize > r.strategy.loadWhole || r.only != nil {
		if needed, err = r.findNeeded(ctx); err != nil {
			return nil, err
		}
	}
	r.addLanes(r.log.Size() - baseSize)
	if err := r.loadBase(ctx, needed); err != nil {
		return nil, err
	}
	err = r.applyAll(ctx, func(sink commandSink) (err error) {
		summary, err = r.readCommands(ctx, sink)
		return err
	})
	return summary, err
}

func newReplay(w *walker, options *Options, s *strategy) *replay {
	r := &replay{walker: w, options: options, strategy: s, ks: keyspace.New(w.table), skipCauses: map[string]*CommandError{}}
	r.ks.Writer, r.ks.Modules = w.writerOf(0), options.Modules.server(w.base)
	r.ks.RandomHashOrder = w.base != nil && w.base.Version.Number >= rdb.Targets()[0].Version().Number
	r.ks.MaxSize, r.ks.Fits = r.maxData(), s.fits
	r.ks.ScriptLimit = cmp.Or(options.ScriptLimit, DefaultScriptLimit)
	r.undated = newUndatedClock(w, options, s.now)
	if len(options.Keys) > 0 {
		r.only = &keyspace.Names{}
		for _, key := range options.Keys {
			r.only.Add(key)
		}
	}
	return r
}

func (r *replay) maxData() int64 { return cmp.Or(r.options.MaxData, 520<<20+32*r.log.Size()) }

// sibling returns an empty replay of the same kind.
func (r *replay) sibling() *replay {
	other := newReplay(r.walker, r.options, r.strategy)
	if u := r.undo; u != nil {
		(&undoing{undoPlan: u.undoPlan, rules: u.rules, total: u.total}).attach(other)
	}
	return other
}

func (r *replay) apply(logged *aof.Command, command *keyspace.Command, f facts) error {
	r.order, r.ks.Writer = f.order, f.writer
	if r.isLane {
		r.ks.SetOrder(f.order)
	}
	r.ks.Now = logged.Time * 1000
	if logged.Time == 0 {
		r.ks.Now = r.undated.at(command)
	}
	if r.options.seen != nil {
		r.options.seen(logged, command)
	}
	err := r.execute(logged, command, f)
	if err == nil || f.has(isCopy) && keyspace.IsCommandFault(err) {
		return nil
	}
	return r.judge(logged, command, err)
}

func (r *replay) execute(logged *aof.Command, command *keyspace.Command, f facts) error {
	if r.undo != nil {
		return r.undo.apply(logged, command, f)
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
	if r.isLane && errors.Is(err, ErrTooLarge) {
		return errLaneLimit
	}
	name := r.table.Name(logged.Args)
	if _, asLogged := errors.AsType[keyspace.LateScriptError](err); asLogged {
		r.failed.add(name, r.place(logged))
		return nil
	}
	mayGoOn := r.options.AllowLoss && keyspace.IsCommandFault(err)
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
	r.addCause(stop)
	return nil
}

func (r *replay) addCause(cause *CommandError) {
	if first := r.skipCauses[cause.Name]; first == nil || cause.Number < first.Number {
		r.skipCauses[cause.Name] = cause
	}
}

// addFindings takes those of another partition.
func (r *replay) addFindings(other *replay) {
	for _, finding := range other.failed.list {
		r.failed.merge(finding)
	}
	for _, finding := range other.skipped.list {
		r.skipped.merge(finding)
		r.addCause(other.skipCauses[finding.Name])
	}
	r.ks.UsedDefaults += other.ks.UsedDefaults
}

func (r *replay) result(summary *Summary) (*Result, error) {
	if err := r.fit(summary, &r.strategy.data); err != nil {
		return nil, err
	}
	result := &Result{Summary: *summary, Version: r.format.Version, Failed: r.failed.inOrder(), ModuleDefaults: r.ks.UsedDefaults, replay: r}
	for _, finding := range r.skipped.inOrder() {
		result.Skipped = append(result.Skipped, Skip{finding, r.skipCauses[finding.Name]})
	}
	if !result.Target.Loads(result.Version) {
		result.Target = r.format.Target
	}
	result.ModuleWork = r.moduleWork(result)
	return result, nil
}

package rewrite

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/rdb"
)

// Undo replays an AOF, and brings back the keys that a flush or a run of deletes destroyed.
//
// The commands after the accident run as they really ran, without those keys, which is not what
// happens if the flush is cut out of the file. Only then does each lost key meet its newer version.
// Keys of the base that no command names are not loaded.
//
// An accident that the AOF does not hold is an [*UndoError]. Old data that cannot come back without a
// choice is a [*ChoiceError] or an [*UndecidedError], and a choice that does not work a [*PlacementError]. The other errors are those of [Replay].
func Undo(ctx context.Context, log *aof.Log, options UndoOptions) (*Rescue, error) {
	return undoAOF(ctx, log, &options, smallBase)
}

func undoAOF(ctx context.Context, log *aof.Log, options *UndoOptions, loadWhole int64) (*Rescue, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	w, err := newWalker(ctx, log, &Options{Renames: options.Renames})
	if err != nil {
		return nil, err
	}
	w.renumber = options.Renumber
	plan := undoPlan{options: options, flush: options.Flush, loadWhole: loadWhole}
	if err := plan.prepare(ctx, w); err != nil {
		return nil, err
	}
	for {
		u := &undoing{undoPlan: plan}
		summary, err := u.run(ctx, w)
		if err != nil {
			return nil, err
		}
		if again, err := plan.revise(ctx, w, u); err != nil {
			return nil, err
		} else if again {
			continue
		}
		rescue, err := u.finish(ctx, summary)
		// To give up an object takes all of its keys, and all the lists that it is in.
		if err != nil || len(rescue.Reused) == 0 || !options.acceptsLoss() || u.streamed == 0 {
			return rescue, err
		}
		plan.loadWhole = math.MaxInt64
	}
}

// An undoPlan is what must be known before the replay. Some of it shows only in a first one.
type undoPlan struct {
	options *UndoOptions
	flush   FlushChoice
	// startsAfter is set if the flush lies before the whole AOF.
	startsAfter bool
	loadWhole   int64
	// earlier is nil, or has what undos on the live server have done. It is looked for once.
	earlier     *marker.History
	readMarkers bool
	widened     map[marker.Subject]int64
}

func (p *undoPlan) prepare(ctx context.Context, w *walker) error {
	o := p.options
	if o.Flush == LastFlush || o.From != nil {
		summary, err := w.scan(ctx, nil)
		if err != nil {
			return err
		}
		if n := len(summary.Flushes); n == 0 || o.Flush == EarlierFlush {
			p.startsAfter = o.From != nil && o.Flush < NoFlush
		} else if o.Flush == LastFlush {
			p.flush = FlushChoice(summary.Flushes[n-1].Number)
		}
	}
	// A backup can be read only once, so nothing may call for a second replay.
	if o.movesKeys() || o.From != nil && o.acceptsLoss() || o.live != nil && len(o.live.Again) > 0 {
		p.loadWhole = math.MaxInt64
	}
	if o.From != nil || o.live != nil {
		return p.findEarlierUndos(ctx, w)
	}
	return nil
}

// revise reports whether a replay has shown that another is needed.
func (p *undoPlan) revise(ctx context.Context, w *walker, u *undoing) (again bool, err error) {
	// Only a replay finds the flushes of logged scripts.
	if n := len(u.losses); p.options.Flush == LastFlush && p.options.From == nil && n > 0 && !u.losses[n-1].Undone {
		again, p.flush = p.flush != FlushChoice(u.losses[n-1].Number), FlushChoice(u.losses[n-1].Number)
	}
	if u.sawMarker && !p.readMarkers {
		err = p.findEarlierUndos(ctx, w)
		again = again || p.earlier != nil
	}
	if widened := u.Widened(); len(widened) > 0 && p.widened == nil {
		again, p.widened = true, widened
	}
	return again, err
}

// undoing is the state of one undo, and the part of its replay that differs from a plain one.
type undoing struct {
	*keyspace.Undo
	undoPlan
	replay *replay

	losses []Loss
	// chosen counts the commands in the span that are of the kind to undo, and undated those that no timestamp precedes.
	chosen, undated int64
	// streamed counts the keys of the base that were not loaded.
	streamed int64
	// byUndo is set among the writes of an earlier undo on the live server.
	byUndo, sawMarker bool
	// checks has, for the live server, the hash of each command that is undone.
	checks map[int64]uint32
}

func (u *undoing) run(ctx context.Context, w *walker) (*Summary, error) {
	o := u.options
	r := newReplay(w, &Options{MaxData: o.MaxData, ScriptLimit: o.ScriptLimit, AllowLoss: o.AllowLoss, Modules: o.Modules})
	rules := keyspace.UndoRules{
		Now: cmp.Or(o.Now, time.Now()).UnixMilli(), Wanted: o.Select, Target: w.newestTarget(),
		Policy:   map[ConflictPolicy]keyspace.Policy{KeepNew: keyspace.PreferNew, KeepOld: keyspace.PreferOld}[o.OnConflict],
		Renumber: o.RenumberIDs, Moves: keyspace.Moves{DBs: o.MapDB}, Redeliver: o.Redeliver, AllowLoss: o.AllowLoss,
		Earlier: u.earlier, Widened: u.widened, Renamed: o.renamed(), Live: liveRules(o.live),
	}
	for _, prefix := range o.RenamePrefixes {
		rules.Moves.Prefixes = append(rules.Moves.Prefixes, keyspace.Prefix(prefix))
	}
	if o.Writes != nil {
		rules.Writes = &keyspace.WriteChoice{Commands: o.Writes.Commands, Fields: o.Writes.Fields}
		if err := rules.Writes.Check(w.table); err != nil {
			return nil, err
		}
	}
	u.Undo, u.replay, u.checks, r.undo = keyspace.NewUndo(r.ks, rules), r, map[int64]uint32{}, u
	if err := u.loadBackup(ctx); err != nil {
		return nil, err
	}
	summary, err := r.run(ctx, u.loadWhole)
	return summary, placementError(err)
}

// newestTarget returns the newest server of the AOF's fork, which holds whatever the AOF does.
func (w *walker) newestTarget() rdb.Target {
	fork := rdb.Redis
	if w.base != nil {
		fork = w.base.Target().Fork()
	}
	targets := slices.DeleteFunc(rdb.Targets(), func(t rdb.Target) bool { return t.Fork() != fork })
	return targets[len(targets)-1]
}

func (u *undoing) loadBackup(ctx context.Context) error {
	if u.options.From == nil {
		return nil
	}
	u.UseBackup()
	for _, key := range u.options.Counters {
		u.AddCounter(keyspace.Key(key))
	}
	empty := true
	err := eachEntry(ctx, u.options.From, func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey {
			return nil
		}
		empty = false
		return u.LoadBackup(e)
	})
	switch {
	case err != nil:
		return fmt.Errorf("the backup: %w", err)
	case empty:
		return &UndoError{Reason: "the backup holds no keys; FLUSHALL saves an empty RDB, so use an older one"}
	case u.startsAfter:
		return u.KeepBackupAsLost()
	}
	return nil
}

// claims is asked about each key of the base that no command names. It reports whether the key has to be
// loaded all the same, and otherwise counts it.
func (u *undoing) claims(e *rdb.Entry) bool {
	if u.HasLost(e.DB, e.Key) || marker.IsKey(e.Key) {
		return true
	}
	u.streamed++
	u.CountStreamed(e)
	return false
}

func (u *undoing) apply(logged *aof.Command, command *keyspace.Command) error {
	r, seen, deleted := u.replay, len(u.Flushes), u.Deleted
	step := keyspace.UndoStep{
		Number: logged.Number, DB: logged.DB, Time: logged.Time, ByUndo: u.isByUndo(command, logged.Args),
		Flushes:  !u.startsAfter && (u.flush == OnlyFlush || u.flush == AllFlushes || u.flush == FlushChoice(logged.Number)),
		Restated: u.startsAfter && r.log.ManifestPath != "" && r.log.Parts[logged.Part].Type == aof.Base,
	}
	if span := u.options.span(); span != nil && !step.ByUndo {
		inSpan := span.holds(logged.Number, logged.Time)
		step.Deletes, step.Writes = inSpan && u.options.Deletes != nil, inSpan && u.options.Writes != nil
		if command != nil && (command.Deletes() || u.options.Writes != nil && !command.Is(keyspace.ReadOnly)) {
			if inSpan {
				u.chosen++
			}
			if logged.Time == 0 {
				u.undated++
			}
		}
	}
	err := u.Apply(step, command, logged.Args)
	if u.options.live != nil && (len(u.Flushes) > seen || u.Deleted > deleted || step.Writes || u.widened != nil) {
		u.checks[logged.Number] = marker.Check(logged.Args)
	}
	for _, flush := range u.Flushes[seen:] {
		place := r.place(logged)
		place.DB = flush.DB
		u.losses = append(u.losses, Loss{Flush{place, flush.All}, flush.Keys, flush.Undone})
	}
	return err
}

func (u *undoing) checkFlush(uncovered int64) error {
	choice, n := u.options.Flush, len(u.losses)
	switch {
	case choice == NoFlush || u.startsAfter:
		return nil
	case n == 0:
		return &UndoError{Reason: "the AOF holds no flush; if there was one, the AOF has been rewritten since and the data is gone from it", Absent: true}
	case choice == OnlyFlush && u.losses[0].Number != u.losses[n-1].Number:
		return &UndoError{Reason: fmt.Sprintf("the AOF holds %d flushes, and none was chosen", n), Losses: u.losses}
	case choice == OnlyFlush && uncovered > 0:
		return &UndoError{Losses: u.losses, Reason: fmt.Sprintf(
			"the AOF's flush does not cover %d of the backup's keys, so the accident may lie before this AOF", uncovered)}
	case !slices.ContainsFunc(u.losses, func(l Loss) bool { return l.Undone }):
		return &UndoError{Reason: fmt.Sprintf("command %d is not a flush; the AOF holds these", choice), Losses: u.losses}
	}
	return nil
}

func (u *undoing) checkSpan(summary *Summary, applied int64) error {
	span, what := u.options.span(), "DEL or UNLINK"
	if span == nil {
		return nil
	} else if u.options.Writes != nil {
		what = "write"
	}
	timed, first := !span.Since.IsZero() || !span.Until.IsZero(), summary.FirstTime
	switch {
	case timed && first.IsZero() && summary.Commands > 0:
		return &UndoError{Reason: "the AOF has no timestamps (the server's aof-timestamp-enabled was off): give a command's number instead"}
	case timed && u.undated > 0 && first.After(cmp.Or(span.Since, span.Until)):
		return &UndoError{Reason: fmt.Sprintf("the AOF's timestamps begin at %s, and it holds a %s from before: give a command's number instead", formatTime(first), what)}
	case u.chosen == 0 && u.Deleted+u.Reverted == 0:
		return &UndoError{Reason: "the AOF holds no " + what + " from then on; if there were some, it has been rewritten since and the data is gone from it", Absent: true}
	case u.startsAfterSpan(span, summary) && !u.options.AllowLoss:
		return &UndoError{Reason: fmt.Sprintf("the AOF was rewritten at %s, and has lost the commands before that: to undo only those that it holds, start the span at command %d",
			formatTime(summary.Base.WrittenAt), u.replay.log.FirstNumber())}
	case u.options.Writes != nil && u.Reverted+applied == 0:
		return &UndoError{Reason: "no write in that span has the command, field and key that were chosen"}
	}
	return nil
}

// startsAfterSpan reports whether a rewrite has removed the first commands of a span. The empty base of a new server has removed none.
func (u *undoing) startsAfterSpan(span *Span, summary *Summary) bool {
	isNew := u.replay.log.Parts[0].Seq <= 1 && u.streamed+int64(len(u.replay.loaded)) == 0
	return summary.Base != nil && !isNew && !span.Since.IsZero() && span.Since.Unix() < summary.Base.WrittenAt.Unix()
}

func (u *undoing) finish(ctx context.Context, summary *Summary) (*Rescue, error) {
	r, o := u.replay, u.options
	uncovered, err := u.UnusedBackupKeys()
	if err := cmp.Or(err, u.checkFlush(uncovered)); err != nil {
		return nil, err
	}
	if err := u.countUnselected(ctx); err != nil {
		return nil, err
	}
	report, err := u.Finish(u.onlyRestored())
	if err != nil {
		return nil, cmp.Or(u.checkSpan(summary, 1), placementError(err))
	}
	if err := u.checkSpan(summary, report.Applied); err != nil {
		return nil, err
	}
	rescue := &Rescue{
		Losses: u.losses, Deleted: u.Deleted, Reverted: u.Reverted, Uncovered: uncovered,
		saved: &replay{walker: r.walker, ks: report.Saved}, undoing: u,
	}
	rescue.take(report)
	if err := rescue.refusal(o); err != nil {
		return nil, err
	}
	if _, err := rescue.saved.result(summary); err != nil {
		return nil, err
	}
	if rescue.Result, err = r.result(summary); err != nil {
		return nil, err
	}
	return rescue, nil
}

func (u *undoing) onlyRestored() bool { return u.options.OnlyRestored || u.options.live != nil }

// countUnselected needs a pass of its own, since only the commands tell which keys of the base were lost.
func (u *undoing) countUnselected(ctx context.Context) error {
	if u.options.Select == nil || len(u.losses) == 0 {
		return nil
	}
	base, err := u.replay.log.Snapshot()
	if base == nil {
		return err
	}
	count, loaded := u.CountUnwanted(), u.replay.loaded
	return eachEntry(ctx, base, func(e *rdb.Entry) error {
		switch {
		case e.Kind != rdb.KindKey:
		case len(loaded) > 0 && loaded[0] == e.Offset:
			loaded = loaded[1:]
		default:
			return count(e)
		}
		return nil
	})
}

// keeps reports whether an entry of the base that passes a plain replay is part of the rescue.
func (u *undoing) keeps(e *rdb.Entry) bool {
	if e.Kind != rdb.KindKey {
		return e.Kind == rdb.KindAux || !u.onlyRestored()
	}
	return u.options.Select == nil || u.WantsStreamed(e)
}

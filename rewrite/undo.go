package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// Undo replays a log, and brings back the keys that a flush or a run of deletes destroyed.
//
// The commands after the accident run as they really ran, without those keys, which is not what
// happens if the flush is cut out of the file. Only then does each lost key meet its newer version.
// Keys of the base that no command names are not loaded.
//
// An accident that the log does not hold is an [*UndoError]. The other errors are those of [Replay].
func Undo(ctx context.Context, log *aof.Log, options UndoOptions) (*Rescue, error) {
	return undoLog(ctx, log, &options, smallBase)
}

func undoLog(ctx context.Context, log *aof.Log, options *UndoOptions, loadWhole int64) (*Rescue, error) {
	switch {
	case options.Flush < EarlierFlush || (options.Flush == NoFlush && options.Deletes == nil) == (options.Writes == nil):
		return nil, errors.New("the options must name a flush or deletes to undo, or else writes")
	case options.From == nil && options.Flush == EarlierFlush:
		return nil, errors.New("only a backup can undo a flush that lies before the log")
	case options.From != nil && options.Flush == NoFlush:
		return nil, errors.New("a backup can only stand in for the data before a flush")
	}
	w, err := newWalker(ctx, log, &Options{Renames: options.Renames})
	if err != nil {
		return nil, err
	}
	w.renumber = options.Renumber
	u := &undoing{options: options, flush: options.Flush}
	if options.Flush == LastFlush || options.From != nil {
		summary, err := w.scan(ctx, nil)
		if err != nil {
			return nil, err
		}
		if n := len(summary.Flushes); n == 0 || options.Flush == EarlierFlush {
			u.startsAfter = options.From != nil && options.Flush < NoFlush
		} else if options.Flush == LastFlush {
			u.flush = FlushChoice(summary.Flushes[n-1].Number)
		}
	}
	summary, err := u.run(ctx, w, loadWhole)
	// Only a replay finds the flushes of logged scripts.
	if n := len(u.losses); err == nil && options.Flush == LastFlush && options.From == nil && n > 0 && !u.losses[n-1].Undone {
		u = &undoing{options: options, flush: FlushChoice(u.losses[n-1].Number)}
		summary, err = u.run(ctx, w, loadWhole)
	}
	if err != nil {
		return nil, err
	}
	if u.uncovered, err = u.UnusedBackupKeys(); err != nil {
		return nil, err
	}
	if err := cmp.Or(u.checkFlush(), u.checkDeletes(summary)); err != nil {
		return nil, err
	}
	return u.finish(ctx, summary)
}

// undoing is the state of one undo, and the part of its replay that differs from a plain one.
type undoing struct {
	*keyspace.Undo
	replay  *replay
	options *UndoOptions
	flush   FlushChoice
	// startsAfter is set if the flush lies before the whole log.
	startsAfter bool

	losses []Loss
	// deletes counts the DELs and UNLINKs in the span, and undated those that no timestamp precedes.
	deletes, undated int64
	// uncovered is Rescue.Uncovered.
	uncovered int64
}

func (u *undoing) run(ctx context.Context, w *walker, loadWhole int64) (*Summary, error) {
	r := newReplay(w, &Options{MaxData: u.options.MaxData, ScriptLimit: u.options.ScriptLimit, AllowLoss: u.options.AllowLoss})
	rules := keyspace.UndoRules{Now: cmp.Or(u.options.Now, time.Now()).UnixMilli(), Wanted: u.options.Select, Target: w.newestTarget()}
	switch u.options.OnConflict {
	case KeepNew:
		rules.Policy = keyspace.PreferNew
	case KeepOld:
		rules.Policy = keyspace.PreferOld
	case Merge, Fail:
	}
	if writes := u.options.Writes; writes != nil {
		rules.Writes = &keyspace.WriteChoice{Commands: writes.Commands, Fields: writes.Fields}
		if err := rules.Writes.Check(w.table); err != nil {
			return nil, err
		}
	}
	u.Undo, u.replay, r.undo = keyspace.NewUndo(r.ks, rules), r, u
	if err := u.loadBackup(ctx); err != nil {
		return nil, err
	}
	return r.run(ctx, loadWhole)
}

// newestTarget returns the newest server of the log's fork, which holds whatever the log does.
func (w *walker) newestTarget() rdb.Target {
	fork := rdb.Redis
	if w.base != nil {
		fork = w.base.Fork
	}
	targets := slices.DeleteFunc(rdb.Targets(), func(t rdb.Target) bool { return t.Fork() != fork })
	return targets[len(targets)-1]
}

func (u *undoing) loadBackup(ctx context.Context) error {
	if u.options.From == nil {
		return nil
	}
	u.UseBackup()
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
		return &UndoError{Reason: "the backup holds no keys; FLUSHALL saves an empty snapshot, so use an older one"}
	case u.startsAfter:
		return u.BuryBackup()
	}
	return nil
}

// claims is asked about each key of the base that no command names. It reports whether the key has to be
// loaded all the same, and otherwise counts it.
func (u *undoing) claims(e *rdb.Entry) bool {
	if u.HasLost(e.DB, e.Key) {
		return true
	}
	u.CountStreamed(e)
	return false
}

func (u *undoing) apply(logged *aof.Command, command *keyspace.Command) error {
	r, seen := u.replay, len(u.Flushes)
	step := keyspace.UndoStep{
		Number: logged.Number, DB: logged.DB, Time: logged.Time,
		Writes: u.options.Writes != nil && u.options.Writes.holds(logged.Number, logged.Time),
		Flushes:  !u.startsAfter && (u.flush == OnlyFlush || u.flush == AllFlushes || u.flush == FlushChoice(logged.Number)),
		Deletes:  u.options.Deletes.holds(logged.Number, logged.Time),
		Restated: u.startsAfter && r.log.ManifestPath != "" && r.log.Parts[logged.Part].Type == aof.Base,
	}
	if u.options.Deletes != nil && command != nil && command.Deletes() {
		if step.Deletes {
			u.deletes++
		}
		if logged.Time == 0 {
			u.undated++
		}
	}
	err := u.Apply(step, command, logged.Args)
	for _, flush := range u.Flushes[seen:] {
		place := r.place(logged)
		place.DB = flush.DB
		u.losses = append(u.losses, Loss{Flush{place, flush.All}, flush.Keys, flush.Undone})
	}
	return err
}

func (u *undoing) checkFlush() error {
	choice, n := u.options.Flush, len(u.losses)
	switch {
	case choice == NoFlush || u.startsAfter:
		return nil
	case n == 0:
		return &UndoError{Reason: "the log holds no flush; if there was one, the log has been rewritten since and the data is gone from it", Absent: true}
	case choice == OnlyFlush && u.losses[0].Number != u.losses[n-1].Number:
		return &UndoError{Reason: fmt.Sprintf("the log holds %d flushes, and none was chosen", n), Losses: u.losses}
	case choice == OnlyFlush && u.uncovered > 0:
		return &UndoError{Losses: u.losses, Reason: fmt.Sprintf(
			"the log's flush does not cover %d of the backup's keys, so the accident may lie before this log", u.uncovered)}
	case !slices.ContainsFunc(u.losses, func(l Loss) bool { return l.Undone }):
		return &UndoError{Reason: fmt.Sprintf("command %d is not a flush; the log holds these", choice), Losses: u.losses}
	}
	return nil
}

func (u *undoing) checkDeletes(summary *Summary) error {
	span := u.options.Deletes
	if span == nil {
		return nil
	}
	timed, first := !span.Since.IsZero() || !span.Until.IsZero(), summary.FirstTime
	switch {
	case timed && first.IsZero() && summary.Commands > 0:
		return &UndoError{Reason: "the log has no timestamps (the server's aof-timestamp-enabled was off): give a command's number instead"}
	case timed && u.undated > 0 && first.After(cmp.Or(span.Since, span.Until)):
		return &UndoError{Reason: fmt.Sprintf("the log's timestamps begin at %s, and it holds deletes from before: give a command's number instead", formatTime(first))}
	case u.deletes == 0 && u.Deleted == 0:
		return &UndoError{Reason: "the log holds no DEL or UNLINK from then on; if there were some, the log has been rewritten since and the data is gone from it", Absent: true}
	}
	return nil
}

func (u *undoing) finish(ctx context.Context, summary *Summary) (*Rescue, error) {
	r := u.replay
	if err := u.countUnselected(ctx); err != nil {
		return nil, err
	}
	report, err := u.Finish(u.options.OnlyRestored)
	if err != nil {
		return nil, err
	}
	rescue := &Rescue{Losses: u.losses, Deleted: u.Deleted, Reverted: u.Reverted, Uncovered: u.uncovered, saved: &replay{walker: r.walker, ks: report.Saved}}
	if rescue.take(report); u.options.OnConflict == Fail && len(rescue.Conflicts) > 0 {
		return nil, &ConflictError{rescue.Conflicts}
	}
	if len(rescue.Undecided) > 0 && u.options.OnConflict == Merge {
		return nil, &UndecidedError{rescue.Undecided}
	}
	rescue.saved.ks.Release = r.ks.Release
	if _, err := rescue.saved.result(summary); err != nil {
		return nil, err
	}
	if rescue.Result, err = r.result(summary); err != nil {
		return nil, err
	}
	return rescue, nil
}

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
		return e.Kind == rdb.KindAux || !u.options.OnlyRestored
	}
	return u.options.Select == nil || u.WantsStreamed(e)
}

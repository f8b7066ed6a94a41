package rewrite

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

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
	return undoAOF(ctx, log, &options, strategy{loadWhole: smallBase})
}

func undoAOF(ctx context.Context, log *aof.Log, options *UndoOptions, s strategy) (*Rescue, error) {
	if err := cmp.Or(options.check(), s.prepare(options.MaxMemory)); err != nil {
		return nil, err
	}
	w, err := newWalker(ctx, log, &Options{Renames: options.Renames})
	if err != nil {
		return nil, err
	}
	w.renumber = options.Renumber
	plan := &undoPlan{options: options, flush: options.Flush, strategy: &s, backup: options.From}
	if err := plan.prepare(ctx, w); err != nil {
		return nil, err
	}
	return attempt(&s, w, func() (*Rescue, error) {
		u := &undoing{undoPlan: plan, total: newUndoTotal()}
		summary, err := u.run(ctx, w)
		if err != nil {
			return nil, err
		}
		if again, err := plan.revise(ctx, w, u); err != nil {
			return nil, err
		} else if again {
			return nil, errAgain
		}
		rescue, err := u.finish(ctx, summary)
		// To give up an object takes all of its keys, and all the lists that it is in.
		if err != nil || len(rescue.Reused) == 0 || !options.acceptsLoss() || u.streamed == 0 {
			return rescue, u.replay.explainBudget(err)
		}
		s.loadWhole = math.MaxInt64
		return nil, errAgain
	})
}

// An undoPlan is what must be known before the replay. Some of it shows only in a first one.
type undoPlan struct {
	options *UndoOptions
	flush   FlushChoice
	// startsAfter is set if the flush lies before the whole AOF.
	startsAfter bool
	strategy    *strategy
	// backup is nil once it has been read.
	backup rdb.Source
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
	// A backup may be readable only once, so nothing may call for a second replay.
	if o.movesKeys() || o.From != nil && o.acceptsLoss() || o.live != nil && len(o.live.Again) > 0 {
		p.strategy.loadWhole = math.MaxInt64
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
	if u.tracked.sawMarker && !p.readMarkers {
		err = p.findEarlierUndos(ctx, w)
		again = again || p.earlier != nil
	}
	maps.Copy(u.total.widened, u.Widened())
	if len(u.total.widened) > 0 && p.widened == nil {
		again, p.widened = true, u.total.widened
	}
	return again, err
}

// undoing is the state of one undo, and the part of its replay that differs from a plain one.
type undoing struct {
	*keyspace.Undo
	*undoPlan
	replay *replay
	rules  keyspace.UndoRules
	// total is shared by all partitions, and tracked is set in the lead.
	total   *undoTotal
	tracked *undoTracker

	losses []Loss
	// streamed counts the keys of the base that were not loaded.
	streamed int64
}

func (u *undoing) run(ctx context.Context, w *walker) (*Summary, error) {
	o := u.options
	r := newReplay(w, &Options{MaxData: o.MaxData, ScriptLimit: o.ScriptLimit, AllowLoss: o.AllowLoss, Modules: o.Modules}, u.strategy)
	rules := keyspace.UndoRules{
		Now: cmp.Or(o.Now, u.strategy.now).UnixMilli(), Wanted: o.Select, Target: w.newestTarget(),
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
	u.rules = rules
	u.attach(r)
	if plan := u.strategy.plan; plan != nil {
		// A key and its new name must lie together.
		for _, prefix := range o.RenamePrefixes {
			plan.TiePrefix(prefix.Old)
			plan.TiePrefix(prefix.New)
		}
	} else if err := u.loadBackup(func(load func(*rdb.Entry) error) error { return u.readBackup(ctx, load) }); err != nil {
		return nil, err
	}
	summary, err := r.run(ctx)
	return summary, placementError(err)
}

func (u *undoing) attach(r *replay) {
	u.Undo, u.replay, r.undo = keyspace.NewUndo(r.ks, u.rules), r, u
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

// loadBackup takes the keys that read gives it.
func (u *undoing) loadBackup(read func(load func(*rdb.Entry) error) error) error {
	if u.options.From == nil {
		return nil
	}
	u.UseBackup()
	for _, key := range u.options.Counters {
		if plan := u.strategy.plan; plan == nil || plan.Of(key.Name) == u.replay.index {
			u.AddCounter(keyspace.Key(key))
		}
	}
	if err := read(u.LoadBackup); err != nil || !u.startsAfter {
		return err
	}
	return u.KeepBackupAsLost()
}

// readBackup makes a pass over the keys of the backup, if there is one.
func (p *undoPlan) readBackup(ctx context.Context, visit func(*rdb.Entry) error) (err error) {
	backup := p.backup
	p.backup = nil
	switch {
	case p.options.From == nil:
		return nil
	case backup == nil && p.options.FromAgain == nil:
		return &MemoryError{Limit: int64(p.strategy.budget), what: tooLargeBackup}
	case backup == nil:
		backup, err = p.options.FromAgain()
	}
	empty := true
	if err == nil {
		err = eachEntry(ctx, backup, func(e *rdb.Entry) error {
			if e.Kind != rdb.KindKey {
				return nil
			}
			empty = false
			return visit(e)
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("the backup: %w", err)
	case empty:
		return &UndoError{Reason: "the backup holds no keys; FLUSHALL saves an empty RDB, so use an older one"}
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

func (u *undoing) apply(logged *aof.Command, command *keyspace.Command, f facts) error {
	r, total, seen, deleted, reverted := u.replay, u.total, len(u.Flushes), u.Deleted, u.Reverted
	step := keyspace.UndoStep{
		Number: logged.Number, DB: logged.DB, Time: logged.Time, Order: f.order, ByUndo: f.has(byUndo), AfterLoss: f.has(afterLoss),
		Flushes:  !u.startsAfter && (u.flush == OnlyFlush || u.flush == AllFlushes || u.flush == FlushChoice(logged.Number)),
		Restated: u.startsAfter && r.log.ManifestPath != "" && r.log.Parts[logged.Part].Type == aof.Base,
	}
	if span := u.options.span(); span != nil && !step.ByUndo {
		inSpan := span.holds(logged.Number, logged.Time)
		step.Deletes, step.Writes = inSpan && u.options.Deletes != nil, inSpan && u.options.Writes != nil
	}
	err := u.Apply(step, command, logged.Args)
	if u.options.live != nil && (len(u.Flushes) > seen || u.Deleted > deleted || step.Writes || u.widened != nil) {
		if f.has(isPiece) {
			total.checks[logged.Number] = f.check
		} else if !f.has(isCopy) {
			total.checks[logged.Number] = marker.Check(logged.Args)
		}
	}
	if f.has(isPiece) && u.Reverted > reverted {
		if total.reverted[f.order] {
			u.Reverted--
		}
		total.reverted[f.order] = true
	}
	for _, flush := range u.Flushes[seen:] {
		if f.has(isCopy) {
			total.flushed[f.order] += flush.Keys
			continue
		}
		place := r.place(logged)
		place.DB = flush.DB
		u.losses = append(u.losses, Loss{Flush{place, flush.All}, flush.Keys + total.flushed[f.order], flush.Undone})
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
	case timed && u.tracked.undated > 0 && first.After(cmp.Or(span.Since, span.Until)):
		return &UndoError{Reason: fmt.Sprintf("the AOF's timestamps begin at %s, and it holds a %s from before: give a command's number instead", formatTime(first), what)}
	case u.tracked.chosen == 0 && u.total.Deleted+u.total.Reverted == 0:
		return &UndoError{Reason: "the AOF holds no " + what + " from then on; if there were some, it has been rewritten since and the data is gone from it", Absent: true}
	case u.startsAfterSpan(span, summary) && !u.options.AllowLoss:
		return &UndoError{Reason: fmt.Sprintf("the AOF was rewritten at %s, and has lost the commands before that: to undo only those that it holds, start the span at command %d",
			formatTime(summary.Base.WrittenAt), u.replay.log.FirstNumber())}
	case u.options.Writes != nil && u.total.Reverted+applied == 0:
		return &UndoError{Reason: "no write in that span has the command, field and key that were chosen"}
	}
	return nil
}

// startsAfterSpan reports whether a rewrite has removed the first commands of a span. The empty base of a new server has removed none.
func (u *undoing) startsAfterSpan(span *Span, summary *Summary) bool {
	isNew := u.replay.log.Parts[0].Seq <= 1 && !u.replay.baseHasKeys
	return summary.Base != nil && !isNew && !span.Since.IsZero() && span.Since.Unix() < summary.Base.WrittenAt.Unix()
}

func (u *undoing) finish(ctx context.Context, summary *Summary) (*Rescue, error) {
	if err := u.addCounts(); err != nil {
		return nil, err
	}
	if err := u.checkFlush(u.total.Uncovered); err != nil {
		return nil, err
	}
	if err := u.countUnselected(ctx); err != nil {
		return nil, err
	}
	saved, err := u.addReport()
	if err := cmp.Or(u.total.refusal, err); err != nil {
		return nil, cmp.Or(u.checkSpan(summary, 1), err)
	}
	rescue := &u.total.Rescue
	if err := u.checkSpan(summary, rescue.Applied); err != nil {
		return nil, err
	}
	rescue.Losses, rescue.marker = u.losses, u
	rescue.saved = func() rdb.Source { return saved.keySource(saved.keyCursor()) }
	rescue.sortLists()
	if err := rescue.refusal(u.options); err != nil {
		return nil, err
	}
	if err := saved.fit(summary, &u.strategy.saved); err != nil {
		return nil, err
	}
	if rescue.Result, err = u.replay.result(summary); err != nil {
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
	base, err := u.replay.log.RDB()
	if base == nil {
		return err
	}
	count, isLoaded := u.CountUnwanted(), u.replay.loadedTest()
	return eachEntry(ctx, base, func(e *rdb.Entry) error {
		if e.Kind != rdb.KindKey || isLoaded(e) {
			return nil
		}
		return count(e)
	})
}

// keeps reports whether an entry of the base that passes a plain replay is part of the rescue.
func (u *undoing) keeps(e *rdb.Entry) bool {
	if e.Kind != rdb.KindKey {
		return e.Kind == rdb.KindAux || !u.onlyRestored()
	}
	return u.options.Select == nil || u.WantsStreamed(e)
}

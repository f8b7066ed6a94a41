package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/convert"
	"github.com/rdbtool/rdbtool/internal/dest"
	"github.com/rdbtool/rdbtool/internal/fault"
	"github.com/rdbtool/rdbtool/internal/mend"
	"github.com/rdbtool/rdbtool/internal/repair"
	"github.com/rdbtool/rdbtool/internal/selection"
	"github.com/rdbtool/rdbtool/internal/source"
	"github.com/rdbtool/rdbtool/internal/term"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// run undoes what was asked for. A log is mended first only if it proves damaged, which saves a pass over a sound one.
func (f *undoFlags) run(ctx context.Context, path string) error {
	if err := f.checkOutput(path); err != nil {
		return err
	}
	if f.choice.OnDamage != "" {
		return f.undoMended(ctx, path)
	}
	all, err := f.app.open(ctx, []string{path}, source.Options{NeedWhole: true, AsLog: true})
	if err == nil {
		defer all.close()
		if all[0].Unlisted != nil {
			return f.undoMended(ctx, path)
		}
		err = f.undo(ctx, all[0], nil)
	}
	if isLogDamage(err) && path != source.Stdin {
		return f.undoMended(ctx, path)
	}
	return err
}

func (f *undoFlags) undoMended(ctx context.Context, path string) error {
	job, err := f.open(ctx, path)
	if err != nil {
		return err
	}
	defer job.Close()
	mending, err := job.Decide(f.choice)
	if err != nil {
		return cmp.Or[error](f.print(job.Report()), fault.Dataf("%w. Nothing was undone: add your choice to this command", err))
	}
	if f.inPlace && !job.Healthy() {
		return fault.Dataf("%q needs mending too. Use -o DEST, or first mend it with --in-place alone", job.Path)
	}
	src, err := job.Source(ctx, mending)
	if err != nil {
		return err
	}
	f.options.Renumber = mending.PlanNumber
	return f.undo(ctx, src, &mended{job, mending})
}

// mended is what was done to a log before the undo.
type mended struct {
	job     *repair.Job
	mending *mend.Mending
}

func (f *undoFlags) undo(ctx context.Context, src *source.Source, m *mended) error {
	all := sources{src}
	if f.from != "" {
		backup, err := f.app.open(ctx, []string{f.from}, source.Options{NeedWhole: true})
		if err != nil {
			return err
		}
		defer backup.close()
		all = append(all, backup...)
	}
	out, err := f.newDest(all)
	if err != nil {
		return err
	}
	plan, err := f.plan(ctx, all)
	if refusal, ok := errors.AsType[*rewrite.UndoError](err); ok && refusal.Absent && m != nil && m.mending.Lost > 0 {
		return fault.Dataf("%q: the log as mended holds nothing to undo, but mending drops %s. Nothing was written.\nTo see what they are: %s",
			src.Path, term.Count(m.mending.Lost, "readable command"), f.commandFor(src.Path))
	} else if err != nil {
		return f.explain(src, err)
	}
	if m != nil && !m.job.Healthy() {
		plan.Mending = m.job.Report()
	}
	switch {
	case out == nil:
		plan.Next = f.app.commandLine("-o", suggestedDest(src, f.options.OnlyRestored))
	case plan.Mending != nil:
		plan.Mending.Result, err = m.job.Publish(ctx, m.mending, out.Path(), func(saveDropped func() error) error {
			if err := saveDropped(); err != nil {
				return err
			}
			return f.write(ctx, out, all, plan)
		})
		plan.summary = append(plan.Mending.Result.Losses(), plan.summary...)
	default:
		err = f.write(ctx, out, all, plan)
	}
	if err != nil {
		return about(src, err)
	}
	if err := plan.print(f.app.stdout, f.asJSON); err != nil {
		return err
	}
	f.app.say(plan.summary...)
	if out == nil && (plan.rescue.Torn != nil || plan.Mending != nil) {
		return errReported
	}
	return nil
}

func (f *undoFlags) checkOutput(path string) error {
	switch {
	case f.inPlace && f.options.OnlyRestored:
		return usagef("--only-restored would leave the log without its other keys: use -o DEST")
	case f.options.Flush == rewrite.EarlierFlush && f.from == "":
		return usagef("--undo-flush=earlier needs --from and a snapshot")
	case path == source.Stdin && f.from == source.Stdin:
		return usagef("standard input can be given only once")
	case f.out.Path == dest.Stdout:
		return usagef("a rescue is read back before it is published, so DEST cannot be standard output")
	}
	return nil
}

// newDest returns nil if only the plan is wanted.
func (f *undoFlags) newDest(all sources) (*dest.Dest, error) {
	f.out.ReadBack = true
	switch log := all[0].Log; {
	case f.inPlace:
		if log.HasSnapshot() {
			f.out.Base = dest.SnapshotBase
		}
		return dest.InPlace(all[0], f.out.Options)
	case f.out.Path != "":
		return f.out.newDest(all)
	}
	return nil, nil // no output is no error
}

// plan replays the log, which is the first source. The second, if there is one, is the backup.
func (f *undoFlags) plan(ctx context.Context, all sources) (*undoPlan, error) {
	src, options, replay := all[0], f.options, f.read.replay
	options.Renames, options.MaxData, options.ScriptLimit = replay.Renames, replay.MaxData, replay.ScriptLimit
	var err error
	if options.Now, err = f.now(ctx, src); err != nil {
		return nil, err
	}
	if selected := &f.read.selection; !selected.IsZero() {
		now := options.Now.UnixMilli()
		options.Select = func(e *rdb.Entry) (bool, error) { return selected.Picks(e, now) }
	}
	if f.deletes {
		options.Deletes = &f.span
	}
	var backup *source.Data
	if len(all) > 1 {
		if backup, err = all[1].Load(ctx, rewrite.Options{}); err != nil {
			return nil, err
		}
		if options.From, err = backup.Entries(ctx); err != nil {
			return nil, err
		}
	}
	end := src.BeginReplay()
	rescue, err := rewrite.Undo(ctx, src.Log, options)
	if end(); err != nil {
		return nil, err
	}
	return newUndoPlan(src, backup, &options, rescue), nil
}

func (f *undoFlags) now(ctx context.Context, src *source.Source) (time.Time, error) {
	var writtenAt time.Time
	if f.read.nowIsSource {
		summary, err := rewrite.Scan(ctx, src.Log, f.read.replay)
		if err != nil {
			return writtenAt, err
		}
		writtenAt = cmp.Or(summary.Reached, summary.WrittenAt)
	}
	return f.read.nowFor(src.Path, writtenAt)
}

// write publishes the old versions of the conflicts first, so that DEST never stands without them.
func (f *undoFlags) write(ctx context.Context, out *dest.Dest, all sources, plan *undoPlan) error {
	if len(plan.Conflicts) > 0 {
		var err error
		if plan.ConflictsFile, err = f.saveConflicts(ctx, out.Path(), all, plan.rescue); err != nil {
			return err
		}
	}
	options := f.changes.with(f.read)
	options.Selection = selection.Selection{} // it has limited what comes back, and must remove nothing else
	plan.data.Now = plan.options.Now.UnixMilli()
	stream, err := out.Convert(ctx, []*source.Data{plan.data}, options)
	if err != nil {
		if plan.ConflictsFile != "" {
			err = errors.Join(err, os.Remove(plan.ConflictsFile))
		}
		return err
	}
	plan.Output, plan.Original, plan.summary = out.Path(), out.Written().Original, out.Summary(stream)
	if f.options.OnlyRestored {
		// The usual advice would put these few keys in the place of all.
		plan.summary = append(plan.summary[:1+len(stream.Tally.Notes())],
			"It holds only the keys that come back. To add them to the running primary:",
			"  rdbtool restore "+term.Path(out.Path())+" redis://HOST:PORT --on-conflict skip")
	} else {
		plan.summary = append(plan.summary, "Start it as the primary, with failovers off: a rescued node that rejoins an empty primary is wiped again.")
	}
	return nil
}

func (f *undoFlags) saveConflicts(ctx context.Context, beside string, all sources, rescue *rewrite.Rescue) (string, error) {
	path, err := dest.FreeName(beside, ".conflicts.rdb")
	if err != nil {
		return "", err
	}
	out, err := dest.New(dest.Options{Place: dest.Place{Path: path, Sources: all.files()}, ReadBack: true})
	if err != nil {
		return "", err
	}
	version := rescue.Saved().Version()
	saved := all[0].With(rdb.Header{Version: version, Fork: version.Fork}, func(context.Context) (rdb.Source, error) { return rescue.Saved(), nil })
	_, err = out.Convert(ctx, []*source.Data{saved}, convert.Options{KeepExpired: true})
	return path, err
}

func suggestedDest(src *source.Source, onlyRestored bool) string {
	switch {
	case onlyRestored:
		return "restored.rdb"
	case src.Log.ManifestPath == "":
		return "rescued.aof"
	}
	return "rescued"
}

// explain adds to a refusal what to do about it, and gives it as JSON too if that is wanted.
func (f *undoFlags) explain(src *source.Source, err error) error {
	var report undoRefusal
	var advice []string
	if refusal, ok := errors.AsType[*rewrite.UndoError](err); ok {
		report.Flushes = flushesJSON(refusal.Losses)
		switch {
		case refusal.Absent:
			report.Nearby = src.Nearby()
			advice = f.whereElse(report.Nearby, src.IsFollowed())
		case len(refusal.Losses) > 0:
			advice = []string{"Choose with --undo-flush=N, --undo-flush=last or --undo-flush=all."}
			if f.from != "" {
				advice = append(advice, "For a flush that a rewrite has removed from the log, give --undo-flush=earlier.")
			}
		}
	} else if conflict, ok := errors.AsType[*rewrite.ConflictError](err); ok {
		report.Conflicts = conflictsJSON(conflict.Conflicts)
		advice = []string{"To go on, give --on-conflict merge, new or old. The old versions are then saved beside DEST."}
	} else {
		return about(src, err)
	}
	if report.Error = err.Error(); f.asJSON {
		if err := printJSON(f.app.stdout, report); err != nil {
			return err
		}
	}
	return fmt.Errorf("%q: %w\n%s", src.Path, err, strings.Join(slices.Insert(advice, 0, "Nothing was written."), "\n"))
}

// whereElse says what may hold the data that a rewrite has removed from the log.
func (f *undoFlags) whereElse(nearby []source.Neighbour, areGenerations bool) []string {
	lines := []string{"What might still hold it:"}
	for _, file := range nearby {
		lines = append(lines, fmt.Sprintf("  %q: %s, %s, written %s", file.Path, file.What, term.Size(file.Size), term.Time(file.ModTime)))
	}
	if areGenerations && len(nearby) > 0 {
		return append(lines, "Run this again on the generation that holds the flush: rdbtool aof repair GENERATION lists those of each.",
			"Rename that generation first, so that the follower does not remove it.")
	}
	lines = append(lines,
		"  a replica's log: stop its rewrites now (CONFIG SET auto-aof-rewrite-percentage 0), and copy it",
		"  a backup")
	if f.options.Flush != rewrite.NoFlush {
		return append(lines, "To take the old data from a snapshot and keep what was written since, add --from SNAPSHOT.")
	}
	return append(lines, "To put back keys from a snapshot, use rdbtool restore with --match.")
}

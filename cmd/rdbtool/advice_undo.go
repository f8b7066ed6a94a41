package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/repair/rescue/plan"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rewrite"
)

// undoAdvice collects what to do about a refusal.
type undoAdvice struct {
	*undoFlags
	outcome *rescue.Outcome
	src     *source.Source
	report  *plan.Refusal
	lines   []string
}

func (a *undoAdvice) say(text string) { a.lines = append(a.lines, plan.Wrap(text, "", "")...) }

// offer gives a command, after what it does.
func (a *undoAdvice) offer(text, command string) {
	a.say(text)
	command = live.Redact(command, a.app.args)
	a.lines, a.report.Next = append(a.lines, "  "+command), append(a.report.Next, command)
}

// offerFlags offers this command with more flags, and with an output if it has none.
func (a *undoAdvice) offerFlags(text string, flags ...string) {
	if a.url == "" && a.out.Path == "" && !a.inPlace {
		flags = append(slices.Clip(flags), "-o", a.suggestedDest(a.outcome))
	}
	a.offer(text, a.app.commandLine(flags...))
}

// explain adds to a refusal what to do about it, and gives it as JSON too if that is wanted.
func (f *undoFlags) explain(outcome *rescue.Outcome, err error) error {
	a := &undoAdvice{undoFlags: f, outcome: outcome, src: outcome.Source, report: plan.NewRefusal(err)}
	state := "Nothing was written."
	if applied := outcome.Applied; applied != nil {
		state = fmt.Sprintf("%s went into the server before this. A second run applies nothing twice.", display.Count(applied.Restored+applied.Patched, "key"))
	}
	if !a.advise(err) {
		if outcome.Applied != nil {
			f.app.say(state)
		}
		return about(a.src, err)
	}
	if f.asJSON {
		if err := printJSON(f.app.stdout, a.report); err != nil {
			return err
		}
	}
	lines := []string{fmt.Sprintf("%q:", a.src.Path)}
	for line := range strings.SplitSeq(err.Error()+"\n"+state, "\n") {
		text := strings.TrimLeft(line, " ")
		indent := line[:len(line)-len(text)]
		lines = append(lines, plan.Wrap(text, indent, indent+indent)...)
	}
	return fault.Data(errors.New(strings.Join(append(lines, a.lines...), "\n")))
}

// advise reports false for an error that is no refusal of an undo.
func (a *undoAdvice) advise(err error) bool {
	if refusal, ok := errors.AsType[*rewrite.UndoError](err); ok {
		a.onMissingAccident(refusal)
	} else if choice, ok := errors.AsType[*rewrite.ChoiceError](err); ok {
		a.onChoice(choice)
	} else if broken, ok := errors.AsType[*rescue.BreakError](err); ok {
		a.onBreak(broken)
	} else if old, ok := errors.AsType[*rescue.GenerationError](err); ok && old.Dir == "" {
		a.say("Run this again on the follower's whole directory. If that is gone, add --allow-loss.")
	} else if ok {
		a.say("Run this again on that directory, which reaches back through its generations: " + display.Path(old.Dir))
	} else if flushed, ok := errors.AsType[*rescue.FlushedBackupError](err); ok {
		a.offer("Write the state that you mean to an RDB, and give that to --from. For the one before that flush:",
			fmt.Sprintf("rdbtool convert %s --before %d -o backup.rdb", display.Path(flushed.Path), flushed.Flush.Number))
	} else {
		return a.adviseByKind(err)
	}
	return true
}

func (a *undoAdvice) adviseByKind(err error) bool {
	switch {
	case fault.Has[*rewrite.ConflictError](err):
		a.say("To go on, give --on-conflict merge, new or old. The old versions are then saved beside the result.")
	case fault.Has[*rewrite.UndecidedError](err):
		a.offerFlags("To give these keys their value from before the chosen writes:", "--on-conflict", "old")
		a.offerFlags("To leave them as the server has them:", "--on-conflict", "new")
	case fault.Has[*rescue.FlushesError](err):
		a.say("Choose with --undo-flush=N, --undo-flush=last or --undo-flush=all.")
	case fault.Has[*rescue.DroppedError](err):
		a.offer("To see what they are:", a.commandFor(a.src.Path))
	case fault.Has[*rewrite.PlacementError](err) && len(a.options.RenumberIDs)+len(a.options.RenamePrefixes) > 0:
		a.say("If a pattern is missing, add another --renumber. Otherwise give --map-db 0=5 in place of --renumber or --rename-prefix, " +
			"which changes no name, and drain that database with a second worker.")
	case fault.Has[*rewrite.PlacementError](err):
		a.say("Choose another database for --map-db, or leave this key out with --exclude.")
	case fault.Has[*apply.UnknownError](err):
		a.say("Run this again on the AOF that the server is writing now, which shows how. To leave such keys as the server has them, add --allow-loss.")
		if a.writes {
			a.say("To bring back those that have gone under a bad TTL, add --on-conflict old.")
		}
	case fault.Has[*restore.EvictionError](err):
		a.say("Raise maxmemory, and run this again. For a cache that evicts by itself, add --allow-eviction.")
	default:
		return false
	}
	return true
}

func (a *undoAdvice) onMissingAccident(refusal *rewrite.UndoError) {
	if len(refusal.Losses) > 0 {
		a.say("Choose with --undo-flush=N, --undo-flush=last or --undo-flush=all.")
		if a.from != "" {
			a.say("For a flush that a rewrite has removed from the AOF, give --undo-flush=earlier.")
		}
	}
	if !refusal.Absent {
		return
	}
	a.say("What might still hold it:")
	if !a.src.IsFollowed() && a.outcome.Shards == nil {
		a.report.Nearby = a.src.Nearby()
	}
	for _, file := range a.report.Nearby {
		a.lines = append(a.lines, fmt.Sprintf("  %q: %s, %s, written %s", file.Path, file.What, display.Size(file.Size), display.Time(file.ModTime)))
	}
	a.lines = append(a.lines, "  a replica's AOF: run CONFIG SET auto-aof-rewrite-percentage 0 there, and copy it", "  a backup")
	if a.options.Flush != rewrite.NoFlush {
		a.say("To take the old data from an RDB and keep what was written since, add --from and its path.")
	} else {
		a.say("To put back keys from an RDB, use rdbtool restore with --match.")
	}
}

func (a *undoAdvice) onBreak(e *rescue.BreakError) {
	switch {
	case e.First > 0:
		a.offer("To put back the keys that the server lacks, as they were before that command (narrow it with --match):",
			fmt.Sprintf("rdbtool restore %s redis://HOST:PORT --before %d --on-conflict skip", display.Path(a.src.Path), e.First))
	case e.Flush > 0:
		a.offerFlags("To bring back the keys as they were before the flush, beside the newer ones:", fmt.Sprintf("--undo-flush=%d", e.Flush), "--from", e.Generation)
	default:
		a.offerFlags("To bring back the keys that it had before, beside the newer ones:", "--undo-flush=earlier", "--from", e.Generation)
	}
}

func (a *undoAdvice) onChoice(e *rewrite.ChoiceError) {
	var redeliver, mapDB []string
	if len(e.Unread) > 0 {
		redeliver = []string{"--redeliver"}
	}
	dbs := map[int]bool{}
	for _, ids := range e.Reused {
		dbs[ids.Counter.DB] = true
	}
	for _, stream := range e.Unread {
		dbs[stream.DB] = true
	}
	for i, db := range slices.Sorted(maps.Keys(dbs)) {
		mapDB = append(mapDB, "--map-db", fmt.Sprintf("%d=%d", db, cmp.Or(e.FreeDB, 5)+i))
	}
	switch {
	case len(e.LeftOut) > 0:
		a.say("To merge those keys into the running server, give --apply URL in place of --only-restored and -o.")
	case len(e.Reused) > 0:
		a.offerFlags("To give the old objects new IDs, so that they join the new ones:", slices.Concat(plan.RenumberFlags(e.Reused), redeliver)...)
	default:
		a.offerFlags("To append them under new IDs:", redeliver...)
	}
	if len(mapDB) > 0 && a.outcome.Shards == nil { // Few clusters have other databases.
		a.offerFlags("To bring the old data back whole in another database, for a second worker to drain:", mapDB...)
	}
	if len(e.Reused) > 0 {
		a.offerFlags("Or under other names:", slices.Concat([]string{"--rename-prefix", plan.OtherPrefix(e.Reused)}, redeliver)...)
	}
	a.offerFlags("To go on without that data:", "--allow-loss")
}

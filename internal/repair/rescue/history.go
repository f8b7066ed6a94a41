package rescue

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A BreakError says that the writes between the accident and the present AOF of a follower are not known.
type BreakError struct {
	Break source.Break
	// Generation has the data from before. Flush is the number of the flush in it, or 0 if it holds none.
	Generation string
	Flush      int64
	// First is the number of the first command of a span of deletes or writes, or 0 for a flush.
	First int64
}

func (e *BreakError) Error() string {
	switch {
	case e.First > 0:
		return fmt.Sprintf("%v lies between command %d and the present AOF, so the writes in between are not known", e.Break, e.First)
	case e.Flush > 0:
		return fmt.Sprintf("%v lies between the flush, command %d, and the present AOF, so the writes in between are not known", e.Break, e.Flush)
	}
	return fmt.Sprintf("the follower has seen no flush, but there was %v, in which it may have missed one", e.Break)
}

// A GenerationError refuses one old generation of a follower, which lacks all later writes.
type GenerationError struct {
	// Dir is the follower's directory, or empty if the generation has been taken out of it.
	Dir string
}

func (e *GenerationError) Error() string {
	if e.Dir == "" {
		return "this is a copy of an old generation of a follower, and lacks every later write"
	}
	return fmt.Sprintf("this is an old generation of the follower's directory %q, and lacks every later write", e.Dir)
}

// A FlushesError lists the flushes of a follower's history, of which none was chosen.
type FlushesError struct{ Flushes []rewrite.Flush }

func (e *FlushesError) Error() string {
	const mostListed = 20
	text := fmt.Sprintf("the follower's history holds %d flushes, and none was chosen", len(e.Flushes))
	for _, flush := range e.Flushes[max(0, len(e.Flushes)-mostListed):] {
		text += "\n  " + flush.String()
	}
	return text
}

// findAccident opens the backup, and makes the source the part of its history from the accident on.
func (r *run) findAccident(selected *selection.Selection) error {
	if dir, isOld := r.Source.FollowerDir(); isOld {
		return fault.Data(&GenerationError{fsys.Join(dir)})
	}
	if r.Source.IsOldGeneration() && !r.Undo.AllowLoss {
		return fault.Data(&GenerationError{})
	}
	var backup *source.Source
	if r.options.From != "" {
		var err error
		if backup, err = r.open(r.options.From, source.Options{Rereads: r.options.Live != nil}); err != nil {
			return err
		}
		r.sources = append(r.sources, backup)
	}
	if !r.Source.IsFollowed() {
		return r.loadBackup(backup)
	}
	if r.options.InPlace {
		return fault.Dataf("a follower's directory is a copy of its server, and is not undone in place")
	}
	history, err := r.Source.History(r.ctx)
	if err != nil {
		return err
	}
	stretch := history[len(history)-1]
	if r.Undo.Flush != rewrite.NoFlush {
		if stretch, err = r.findFlush(history, backup, selected); err != nil {
			return err
		}
	}
	if span := r.span(); span != nil {
		from, err := r.findSpan(history, span)
		if err != nil {
			return err
		}
		if r.Undo.Flush == rewrite.NoFlush || from.First() < stretch.First() {
			stretch = from
		}
	}
	r.Source, err = r.Source.Over(stretch)
	return err
}

// span returns a copy of the span of deletes or writes that the options then use, or nil.
func (r *run) span() *rewrite.Span {
	switch {
	case r.Undo.Writes != nil:
		r.Undo.Writes = new(*r.Undo.Writes)
		return &r.Undo.Writes.Span
	case r.Undo.Deletes != nil:
		r.Undo.Deletes = new(*r.Undo.Deletes)
	}
	return r.Undo.Deletes
}

// findSpan also refuses a time at which the follower was away.
func (r *run) findSpan(history source.History, span *rewrite.Span) (stretch source.Stretch, err error) {
	if span.Since.IsZero() {
		stretch, err = history.FromCommand(span.First)
	} else {
		stretch, err = history.FromTime(span.Since.Add(-time.Second)) // A rewrite may have come later in that second.
		if err != nil || stretch.Ended != source.NoBreak {
			stretch, err = history.FromTime(span.Since)
		}
	}
	if err != nil {
		return stretch, err
	}
	over, err := r.Source.Over(stretch)
	if err != nil {
		return stretch, err
	}
	first := span.First
	if !span.Since.IsZero() {
		if first, err = source.Replays.FindTime(r.ctx, over.AOF, span.Since); err != nil {
			return stretch, err
		}
	}
	if stretch.Ended != source.NoBreak {
		return stretch, fault.Data(&BreakError{Break: stretch.Ended, Generation: stretch.Generations[0].Path, First: first})
	}
	if !span.Until.IsZero() {
		_, err = source.Replays.FindTime(r.ctx, over.AOF, span.Until.Add(time.Second))
	}
	return stretch, err
}

// A pastFlush is one in a follower's history.
type pastFlush struct {
	rewrite.Flush
	// from is its stretch, from its generation on.
	from source.Stretch
}

func (r *run) listFlushes(history source.History) (flushes []pastFlush, err error) {
	for _, stretch := range history {
		over, err := r.Source.Over(stretch)
		if err != nil {
			return nil, err
		}
		summary, err := rewrite.Scan(r.ctx, over.AOF, rewrite.Options{Renames: r.Undo.Renames})
		// Damage before a break does not matter to an undo after it.
		if err != nil && (stretch.Ended == source.NoBreak || !aofrepair.IsDamage(err)) {
			return nil, err
		}
		for _, flush := range summary.Flushes {
			from, err := history.FromCommand(flush.Number)
			if err != nil {
				return nil, err
			}
			flushes = append(flushes, pastFlush{flush, from})
		}
	}
	return flushes, nil
}

// findFlush returns the stretch of the history to replay, and loads the backup if that is still needed.
func (r *run) findFlush(history source.History, backup *source.Source, selected *selection.Selection) (source.Stretch, error) {
	present := history[len(history)-1]
	flushes, err := r.listFlushes(history)
	if err != nil {
		return present, err
	}
	switch choice := r.Undo.Flush; {
	case choice == rewrite.EarlierFlush:
		flushes = nil
	case choice > 0:
		if flushes = slices.DeleteFunc(flushes, func(f pastFlush) bool { return f.Number != int64(choice) }); len(flushes) == 0 {
			_, err := history.FromCommand(int64(choice))
			return present, cmp.Or(err, r.loadBackup(backup))
		}
	case choice == rewrite.LastFlush:
		flushes = flushes[max(0, len(flushes)-1):]
	case choice == rewrite.OnlyFlush && len(flushes) > 1:
		var all FlushesError
		for _, f := range flushes {
			all.Flushes = append(all.Flushes, f.Flush)
		}
		return present, fault.Data(&all)
	}
	isOwn := backup != nil && r.isOwnGeneration(backup)
	switch {
	case len(flushes) == 0 && backup == nil && len(history) > 1:
		before := history[len(history)-2]
		return present, fault.Data(&BreakError{Break: before.Ended, Generation: before.Newest().Path})
	case len(flushes) == 0 && isOwn:
		return present, r.loadBackupBefore(backup, 0)
	case len(flushes) == 0:
		return present, r.loadBackup(backup)
	}
	flush := flushes[0]
	switch {
	case flush.from.Ended == source.NoBreak && (backup == nil || isOwn):
		return flush.from, nil // The history has all that a generation could add.
	case flush.from.Ended == source.NoBreak:
		return flush.from, r.loadBackup(backup)
	case backup == nil || len(flushes) > 1:
		return present, fault.Data(&BreakError{Break: flush.from.Ended, Generation: flush.from.Generations[0].Path, Flush: flush.Number})
	}
	r.Undo.Flush = rewrite.EarlierFlush
	if !flush.All && len(selected.DBs) == 0 {
		selected.DBs = []int{flush.DB}
	}
	if !isOwn {
		return present, r.loadBackup(backup)
	}
	// Whichever generation was named, the one that holds the flush has the data just before it.
	holder, err := r.open(flush.from.Generations[0].Path, source.Options{})
	if err != nil {
		return present, err
	}
	if err := r.loadBackupBefore(holder, flush.Number); err != nil {
		return present, err
	}
	return present, r.learnFromLaterCommands(flush)
}

// learnFromLaterCommands uses those between a flush and the break after it. Their writes are in the next base
// file, but only they show which lost keys were removed again, and which numbers count on from zero.
func (r *run) learnFromLaterCommands(flush pastFlush) error {
	over, err := r.Source.Over(flush.from)
	if err != nil {
		return err
	}
	o := r.Undo
	known, err := rewrite.Undo(r.ctx, over.AOF, rewrite.UndoOptions{
		Flush: rewrite.FlushChoice(flush.Number), Renames: o.Renames, MaxData: o.MaxData, ScriptLimit: o.ScriptLimit, Modules: o.Modules, AllowLoss: true,
	})
	if err != nil {
		return err
	}
	// An old object is not removed by what happens to a new one of its name, nor if it comes back elsewhere.
	followsRemovals := len(known.Reused)+len(o.MapDB)+len(o.RenamePrefixes) == 0 && o.OnConflict != rewrite.KeepOld
	r.removed = map[keyName]bool{}
	for _, c := range known.Conflicts {
		if c.Outcome == rewrite.Merged {
			r.Undo.Counters = append(r.Undo.Counters, c.Key)
		} else if c.Outcome == rewrite.Deleted && followsRemovals {
			r.removed[keyName{c.DB, string(c.Name)}] = true
		}
	}
	return nil
}

type keyName struct {
	db   int
	name string
}

func (r *run) isOwnGeneration(backup *source.Source) bool {
	dir, isOld := backup.FollowerDir()
	if !isOld {
		return false
	}
	own := fsys.Dir(r.Source.AOF.ManifestPath)
	a, errA := backup.Tree.Stat(dir)
	b, errB := r.Source.Tree.Stat(own)
	return dir == own || errA == nil && errB == nil && os.SameFile(a, b)
}

// A FlushedBackupError refuses an AOF as a backup, because it may hold the very flush that is to be undone.
type FlushedBackupError struct {
	Path  string
	Flush rewrite.Flush
}

func (e *FlushedBackupError) Error() string {
	return fmt.Sprintf("the backup %q is an AOF with a flush of its own (%v), so it is not clear which of its states to take", e.Path, e.Flush)
}

// loadBackup does nothing for a nil one.
func (r *run) loadBackup(backup *source.Source) error {
	if backup == nil {
		return nil
	}
	if err := r.loadBackupBefore(backup, 0); err != nil || r.Backup.Replay == nil || len(r.Backup.Replay.Flushes) == 0 {
		return err
	}
	flushes := r.Backup.Replay.Flushes
	return fault.Data(&FlushedBackupError{backup.Path, flushes[len(flushes)-1]})
}

func (r *run) loadBackupBefore(backup *source.Source, number int64) (err error) {
	r.Backup, err = backup.Load(r.ctx, rewrite.Options{Before: number, Renames: r.Undo.Renames, AllowLoss: r.Undo.AllowLoss, Modules: r.Undo.Modules})
	return err
}

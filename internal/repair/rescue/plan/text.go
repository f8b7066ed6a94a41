package plan

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/rewrite"
)

const width = 80

// Wrap breaks a text at spaces. Its first line starts with first, and the others with rest.
func Wrap(text, first, rest string) (lines []string) {
	line, isEmpty := first, true
	for word := range strings.SplitSeq(display.Message(text), " ") {
		if !isEmpty && lipgloss.Width(line)+1+lipgloss.Width(word) > width {
			lines, line, isEmpty = append(lines, line), rest, true
		}
		if !isEmpty {
			line += " "
		}
		line, isEmpty = line+word, false
	}
	return append(lines, line)
}

// A section is a heading, and the lines under it.
type section []string

func heading(format string, args ...any) section {
	return Wrap(fmt.Sprintf(format, args...), "", "  ")
}

func (s *section) add(applies bool, format string, args ...any) {
	if applies {
		*s = append(*s, Wrap(fmt.Sprintf(format, args...), "  ", "    ")...)
	}
}

func (s *section) addCount(n int64, always bool, text string) {
	if n > 0 || always {
		*s = append(*s, Wrap(text, fmt.Sprintf("  %11s  ", display.Number(n)), strings.Repeat(" ", 15))...)
	}
}

// addEach lists as many items as a person can take in.
func addEach[T any](s *section, items []T, add func(T)) {
	const most = 20
	for _, item := range items[:min(len(items), most)] {
		add(item)
	}
	s.add(len(items) > most, "and %s more, which --json lists", display.Number(int64(len(items)-most)))
}

// addKeys gives a line to each pattern of keys.
func (s *section) addKeys(notes iter.Seq[keyNote]) {
	const column = 32
	addEach(s, groupNotes(notes), func(g group) {
		name := fmt.Sprintf("%.64q", g.Name)
		if g.DB != 0 {
			name += fmt.Sprintf(" (db %d)", g.DB)
		}
		if g.Keys > 1 {
			name += ", " + display.Count(g.Keys, "key")
		}
		indent := strings.Repeat(" ", column)
		first := "  " + name + indent[:max(0, column-2-lipgloss.Width(name))]
		if lipgloss.Width(name)+4 > column {
			*s, first = append(*s, Wrap(name, "  ", "    ")...), indent
		}
		*s = append(*s, Wrap(g.Text, first, indent)...)
	})
}

// undoNotes says what the AOF cannot show.
func undoNotes(o *rescue.Outcome) []string {
	notes := display.Notes{}
	losses, restores := o.Losses, o.Undo.Writes == nil
	first := slices.IndexFunc(losses, func(l rewrite.Loss) bool { return l.Undone })
	notes.If(restores, "A removal sent to a key that was already gone left no record, so that key comes back: think of logouts and cache invalidations.")
	notes.If(!restores, "What the application has worked out from a bad value, and written elsewhere, stays as it is.")
	notes.If(o.Undo.Deletes != nil, "Evictions look like deletes, and so do deletes that were meant: those keys come back too. Narrow it with --match, --before or --until.")
	notes.If(first >= 0 && slices.ContainsFunc(losses[first:], func(l rewrite.Loss) bool { return !l.Undone }),
		"A later flush is not undone. It removes only the keys that it really removed; --undo-flush=all undoes it too.")
	if o.Backup != nil {
		notes.If(true, "What was written between the backup and the flush is lost, and what was deleted then comes back.")
		notes.If(o.Uncovered > 0, "Left out %s of the backup, from databases that no undone flush emptied. --undo-flush=earlier takes all of it.",
			display.Count(o.Uncovered, "key"))
		notes.If(first < 0, "The AOF starts after the flush, so it does not show what was removed from the keys in its base file, or counted in them.")
		notes.If(first >= 0 && !losses[first].Time.IsZero() && o.Backup.WrittenAt().Unix() > losses[first].Time.Unix(), "The backup is dated after the flush. Is it the right one?")
	}
	notes.If(o.Torn != nil && o.Applied == nil, "The AOF ends in an unfinished command or transaction, which is left out, as a server leaves it out.")
	return notes
}

// Lines returns the plan as text.
func (p *Plan) Lines() (lines []string) {
	for _, s := range []section{p.damage(), p.found(), p.reuse(), p.lost(), p.result(), p.conflicts(), p.meanwhile(), p.doubts(), p.caveats(), p.warning(), p.next()} {
		if len(s) > 1 {
			lines = append(append(lines, s...), "")
		}
	}
	return lines[:len(lines)-1]
}

func (p *Plan) damage() section {
	if p.Repair == nil {
		return nil
	}
	return append(p.Repair.FindingLines(), "The rescue reads the AOF as repaired.")
}

func (p *Plan) found() section {
	o, s := p.outcome, heading("Found in %q (%s)", p.Source, display.Count(p.Commands, "command"))
	losses := o.Losses
	if o.Shards != nil {
		s, losses = p.foundInShards(), nil
	}
	addEach(&s, losses, func(loss rewrite.Loss) {
		fate := "This flush stays."
		if loss.Undone {
			fate = "The rescue undoes it."
		}
		s.add(true, "%v destroyed %s. %s", loss.Flush, display.Count(loss.Keys, "key"), fate)
	})
	s.add(o.Undo.Deletes != nil, "DEL and UNLINK: the rescue undoes %s.", display.Count(p.DeletesUndone, "deletion"))
	s.add(o.Undo.Writes != nil, "The rescue takes back %s.", display.Count(p.WritesUndone, "write"))
	s.add(o.Undo.Writes != nil && p.AlreadyApplied > 0, "An earlier --apply has taken back %s, which this leaves alone.", display.Count(p.AlreadyApplied, "write"))
	s.add(p.From != "", "The data before the flush is taken from %q.", p.From)
	return s
}

func (p *Plan) reuse() section {
	o, s := p.outcome, heading("IDs that were used twice, and entries that nobody read")
	addEach(&s, o.Reused, func(ids rewrite.Reuse) {
		c, objects := ids.Counter, display.Count(ids.Objects, "object")
		if ids.NewIDs != nil {
			s.add(true, "%s: %s got new IDs, from %d on. The counter %v ends at %d.", ids.Pattern(), objects, ids.NewIDs[0][1], c, c.Old+c.New)
		} else {
			s.add(true, "%s: %s LOST, because the counter %v gave their IDs out twice.", ids.Pattern(), objects, c)
		}
	})
	unread, fate := o.Unread, "LOST: a consumer group will never get them"
	if o.Applied != nil {
		unread = o.Applied.Unread
	}
	if o.Undo.Redeliver {
		fate = "appended under new IDs"
	}
	addEach(&s, unread, func(u rewrite.Unread) {
		s.add(true, "%.200q (db %d): %s %s.", u.Name, u.DB, display.Count(u.Entries, "entry"), fate)
	})
	s.add(p.IDFile != "", "The map of IDs is saved in %q.", p.IDFile)
	return s
}

func (p *Plan) lost() section {
	if p.outcome.Undo.Writes != nil {
		return nil
	}
	s := heading("Lost keys")
	s.addCount(p.Restored, true, "come back untouched")
	s.addCount(p.Moved, false, "of them in another database or under other names")
	s.addCount(int64(len(p.Conflicts)), false, "were written again later: see below")
	s.addCount(p.AlreadyApplied, false, "were put back by an earlier --apply, and are left alone")
	s.addCount(p.Expired, false, "have expired, as of "+display.Time(p.outcome.Undo.Now))
	s.addCount(p.Unselected, false, "stay gone, because the selection leaves them out")
	return s
}

func (p *Plan) result() section {
	if p.Applied != nil {
		return nil
	}
	which := ""
	if p.outcome.Undo.OnlyRestored {
		which = ": only those that come back untouched"
	}
	if slices.ContainsFunc(p.Shards, func(s shardJSON) bool { return s.Spared }) && which == "" {
		which = ", beside those of the other shards"
	}
	s := heading("The result holds %s%s", display.Count(p.Keys, "key"), which)
	addEach(&s, p.Databases, func(db databaseJSON) { s.addCount(db.Keys, true, fmt.Sprintf("in database %d", db.DB)) })
	return s
}

var outcomeTexts = map[rewrite.Outcome]string{
	rewrite.Merged:   "merged: old contents, with the later changes",
	rewrite.Rebuilt:  "rebuilt with its old contents, and not doubled",
	rewrite.Replaced: "replaced later: has only the newer value",
	rewrite.Deleted:  "deleted later: stays gone",
	rewrite.Retyped:  "given another type: has the newer value",
	rewrite.Expired:  "the old value has expired: has the newer state",
	rewrite.KeptNew:  "not merged: has the newer state",
	rewrite.KeptOld:  "has the old value; later changes are dropped",
	rewrite.Reverted: "has its value without the chosen writes",
}

func (p *Plan) conflicts() section {
	if len(p.Conflicts) == 0 {
		return nil
	}
	o, s, saved := p.outcome, heading("Keys written on both sides"), "Their old versions"
	if o.Undo.Writes != nil {
		s, saved = heading("Keys that the chosen writes changed"), "The values that the server has"
	}
	s.addKeys(eachMapped(o.Conflicts, func(c rewrite.Conflict) keyNote {
		return keyNote{Key: c.Key, Text: outcomeTexts[c.Outcome], Matters: c.Outcome == rewrite.Merged}
	}))
	if o.Undo.OnlyRestored {
		s.add(true, "That is what a full rescue would do. --only-restored leaves these keys as they are on the server, and so leaves behind the old contents of %s.",
			display.Count(int64(len(o.LeftOut())), "key"))
	}
	s.add(p.ConflictsFile == "", "%s will be saved beside the result.", saved)
	s.add(p.ConflictsFile != "", "%s are saved in %q.", saved, p.ConflictsFile)
	return s
}

// meanwhile is about what only the live server showed.
func (p *Plan) meanwhile() section {
	a, s := p.outcome.Applied, heading("On the server")
	if a == nil {
		return nil
	}
	s.addKeys(slices.Values(slices.Concat(
		mapped(a.Kept, func(c apply.Change) keyNote {
			return keyNote{Key: c.Key, Text: "written after the AOF ends: those writes stay"}
		}),
		mapped(a.Beside, func(key rewrite.Key) keyNote {
			return keyNote{Key: key, Text: "a live stream: its old entries lie beside it, with " + apply.BesideSuffix + " after the name"}
		}),
		mapped(a.Twice, func(key rewrite.Key) keyNote {
			return keyNote{Key: key, Text: "a consumer group that had handled some of the redelivered entries gets them again"}
		}),
	)))
	s.add(p.Applied.KeptFile != "", "The versions that did not go in are saved in %q.", p.Applied.KeptFile)
	return s
}

func (p *Plan) doubts() section {
	s := heading("Uncertain keys, to check by hand")
	s.addKeys(eachMapped(slices.Concat(p.outcome.Undecided, p.outcome.Uncertain), func(d rewrite.Doubt) keyNote { return keyNote{Key: d.Key, Text: d.Reason} }))
	return s
}

func (p *Plan) caveats() section {
	s := heading("What the AOF cannot show")
	for _, note := range p.Notes {
		s.add(true, "- %s", note)
	}
	return s
}

func (p *Plan) warning() section {
	if p.Server == "" {
		return nil
	}
	s := heading("This AOF is still in use by %s", p.Server)
	s.add(true, "What it writes from now on is not in the result. Stop its rewrites now, or the old keys may go for good:")
	return append(s, "    CONFIG SET auto-aof-rewrite-percentage 0")
}

func (p *Plan) next() (s section) {
	if p.Next == "" {
		return nil
	}
	s = section{"Nothing has been written. To write the result, leaving the source as it is:", "  " + p.Next}
	if p.Apply != "" {
		s = append(s, "To merge it into the running server, with no downtime:", "  "+p.Apply)
	}
	return s
}

// Summary says what was written, and what to do next.
func (p *Plan) Summary() (lines []string) {
	o := p.outcome
	if o.Repair != nil && o.Repair.Result != nil {
		lines = o.Repair.Result.Losses()
	}
	if p.ObjectsLost > 0 && p.Next == "" {
		lines = append(lines, fmt.Sprintf("Lost %s, as you chose.", display.Count(p.ObjectsLost, "object")))
	}
	switch a := p.Applied; {
	case a != nil && o.Applied.Steps == 0:
		return append(lines, fmt.Sprintf("Nothing remains to be applied to %s.", a.Server))
	case a != nil:
		lines = append(lines, fmt.Sprintf("Restored %s and merged %s into %s.", display.Count(a.Restored, "key"), display.Number(a.Merged), a.Server))
		if a.Redelivered > 0 {
			lines = append(lines, fmt.Sprintf("Redelivered %s.", display.Count(a.Redelivered, "stream entry")))
		}
		name := "The key " + marker.Key
		if o.Shards != nil {
			name = "On each shard, a key that starts with " + marker.Key
		}
		return append(lines, Wrap(name+" keeps this from being applied twice. Delete it once the AOF has been rewritten and its copies are gone.", "", "")...)
	case o.Stream == nil:
		return nil
	case o.Shards != nil:
		return append(lines, p.shardsSummary()...)
	case o.Undo.OnlyRestored:
		// The usual advice would put these few keys in the place of all.
		return slices.Concat(lines, o.Dest.Summary(o.Stream)[:1+len(o.Stream.Tally.Notes())], []string{
			"It holds only the keys that come back. To add them to the running primary:",
			"  rdbtool restore " + display.Path(p.Output) + " redis://HOST:PORT --on-conflict skip",
		})
	}
	return slices.Concat(lines, o.Dest.Summary(o.Stream),
		Wrap("Start it as the primary, with failovers off: a rescued node that rejoins an empty primary is wiped again.", "", ""))
}

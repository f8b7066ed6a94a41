package main

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/jsonl"
	"github.com/rdbtool/rdbtool/internal/publish"
	"github.com/rdbtool/rdbtool/internal/repair"
	"github.com/rdbtool/rdbtool/internal/source"
	"github.com/rdbtool/rdbtool/internal/term"
	"github.com/rdbtool/rdbtool/rewrite"
)

// undoPlan is the report of an undo, before or after it is written.
type undoPlan struct {
	Source        string      `json:"source"`
	From          string      `json:"from,omitempty"`
	Commands      int64       `json:"commands"`
	Flushes       []flushJSON `json:"flushes"`
	DeletesUndone int64       `json:"deletes_undone"`

	Restored   int64          `json:"restored"`
	Expired    int64          `json:"expired"`
	Unselected int64          `json:"unselected"`
	Keys       int64          `json:"keys"`
	Databases  []databaseJSON `json:"databases"`
	Conflicts  []keyNoteJSON  `json:"conflicts"`
	Uncertain  []keyNoteJSON  `json:"uncertain"`
	Notes      []string       `json:"notes"`
	// Mending is set if the log was damaged too.
	Mending *repair.Report `json:"mending,omitempty"`
	// Server describes one that has the log open.
	Server string `json:"server,omitempty"`

	// Next is set if nothing was written, and the others if something was.
	Next          string `json:"next,omitempty"`
	Output        string `json:"output,omitempty"`
	ConflictsFile string `json:"conflicts_file,omitempty"`
	Original      string `json:"original,omitempty"`

	rescue  *rewrite.Rescue
	options *rewrite.UndoOptions
	data    *source.Data
	summary []string
}

// undoRefusal is what --json prints when there is no plan.
type undoRefusal struct {
	Error     string             `json:"error"`
	Flushes   []flushJSON        `json:"flushes,omitempty"`
	Conflicts []keyNoteJSON      `json:"conflicts,omitempty"`
	Nearby    []source.Neighbour `json:"nearby,omitempty"`
}

type flushJSON struct {
	Number        int64  `json:"number"`
	Command       string `json:"command"`
	DB            *int   `json:"db,omitempty"`
	Time          string `json:"time,omitempty"`
	KeysDestroyed int64  `json:"keys_destroyed"`
	Undone        bool   `json:"undone"`
}

type databaseJSON struct {
	DB       int   `json:"db"`
	Restored int64 `json:"restored"`
	Keys     int64 `json:"keys"`
}

type keyNoteJSON struct {
	DB      int             `json:"db"`
	Key     json.RawMessage `json:"key"`
	Outcome rewrite.Outcome `json:"outcome,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

func flushesJSON(losses []rewrite.Loss) []flushJSON {
	flushes := make([]flushJSON, len(losses))
	for i, loss := range losses {
		flushes[i] = flushJSON{Number: loss.Number, Command: "FLUSHALL", KeysDestroyed: loss.Keys, Undone: loss.Undone}
		if !loss.All {
			flushes[i].Command, flushes[i].DB = "FLUSHDB", &loss.DB
		}
		if !loss.Time.IsZero() {
			flushes[i].Time = term.Time(loss.Time)
		}
	}
	return flushes
}

func conflictsJSON(conflicts []rewrite.Conflict) []keyNoteJSON {
	notes := make([]keyNoteJSON, len(conflicts))
	for i, c := range conflicts {
		notes[i] = keyNoteJSON{DB: c.DB, Key: jsonl.AppendString(nil, c.Name), Outcome: c.Outcome}
	}
	return notes
}

func newUndoPlan(src *source.Source, backup *source.Data, options *rewrite.UndoOptions, rescue *rewrite.Rescue) *undoPlan {
	p := &undoPlan{
		Source: src.Path, Commands: rescue.Commands, Flushes: flushesJSON(rescue.Losses), DeletesUndone: rescue.Deleted,
		Restored: rescue.Restored(), Expired: rescue.Expired, Unselected: rescue.Unselected,
		Databases: []databaseJSON{}, Conflicts: conflictsJSON(rescue.Conflicts), Uncertain: []keyNoteJSON{},
		rescue: rescue, options: options, data: src.Replayed(rescue.Result),
	}
	for _, db := range rescue.Databases {
		p.Databases, p.Keys = append(p.Databases, databaseJSON(db)), p.Keys+db.Keys
	}
	for _, doubt := range rescue.Uncertain {
		p.Uncertain = append(p.Uncertain, keyNoteJSON{DB: doubt.DB, Key: jsonl.AppendString(nil, doubt.Name), Reason: doubt.Reason})
	}
	if backup != nil {
		p.From = backup.Path
	}
	p.addNotes(src, backup)
	return p
}

// addNotes says what the log cannot show.
func (p *undoPlan) addNotes(src *source.Source, backup *source.Data) {
	note := func(applies bool, text string) {
		if applies {
			p.Notes = append(p.Notes, text)
		}
	}
	losses, deletes := p.rescue.Losses, p.options.Deletes
	first := slices.IndexFunc(losses, func(l rewrite.Loss) bool { return l.Undone })
	note(true, "A removal sent to a key that was already gone left no record, so that key comes back: think of logouts and cache invalidations.")
	note(true, "INCRBYFLOAT is logged as a SET, and an SPOP that empties a set as a DEL. Keys with such commands are listed as uncertain.")
	note(deletes != nil, "Evictions look like deletes, and so do deletes that were meant: those keys come back too. Narrow it with --match, --before or --until.")
	note(deletes != nil && p.rescue.Base != nil && !deletes.Since.IsZero() && deletes.Since.Before(p.rescue.Base.WrittenAt),
		"The log was started or rewritten after --since. Keys that were deleted before that are gone from it.")
	note(first >= 0 && slices.ContainsFunc(losses[first:], func(l rewrite.Loss) bool { return !l.Undone }),
		"A later flush is not undone. It removes only the keys that it really removed; --undo-flush=all undoes it too.")
	if backup != nil {
		taken := backup.WrittenAt()
		note(true, "What was written between the backup and the flush is lost, and what was deleted then comes back.")
		note(p.rescue.Uncovered > 0, fmt.Sprintf("Left out %s of the backup, from databases that no undone flush emptied. --undo-flush=earlier takes all of it.",
			term.Count(p.rescue.Uncovered, "key")))
		note(first < 0, "The log starts after the flush, so a key that is also in its base keeps its newer state. After a FLUSHDB, add --db.")
		note(first >= 0 && !losses[first].Time.IsZero() && taken.Unix() > losses[first].Time.Unix(), "The backup is dated after the flush. Is it the right one?")
	}
	note(p.rescue.Torn != nil, "The log ends in an unfinished command or transaction, which is left out, as a server leaves it out.")
	if src.Path != source.Stdin {
		// Not being able to look is no reason to stop a rescue.
		p.Server, _ = publish.FindServer(filepath.Dir(src.Log.Parts[0].Path))
	}
}

func (p *undoPlan) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return printJSON(w, p)
	}
	var lines []string
	for _, section := range [][]string{p.damage(), p.found(), p.outcome(), p.conflicts(), p.caveats(), p.warning(), p.next()} {
		if len(section) > 0 {
			lines = append(append(lines, section...), "")
		}
	}
	_, err := io.WriteString(w, term.Message(strings.Join(lines, "\n")))
	return err
}

func (p *undoPlan) damage() []string {
	if p.Mending == nil {
		return nil
	}
	return append(p.Mending.FindingLines(), "The rescue reads the log as mended.")
}

func (p *undoPlan) found() []string {
	lines := []string{fmt.Sprintf("Found in %q (%s)", p.Source, term.Count(p.Commands, "command"))}
	lines = append(lines, firstLines(p.rescue.Losses, func(loss rewrite.Loss) string {
		fate := "This flush stays."
		if loss.Undone {
			fate = "The rescue undoes it."
		}
		return fmt.Sprintf("%v destroyed %s. %s", loss.Flush, term.Count(loss.Keys, "key"), fate)
	})...)
	if p.options.Deletes != nil {
		lines = append(lines, fmt.Sprintf("  DEL and UNLINK: the rescue undoes %s.", term.Count(p.DeletesUndone, "deletion")))
	}
	if p.From != "" {
		lines = append(lines, fmt.Sprintf("  The data before the flush is taken from %q.", p.From))
	}
	return lines
}

func (p *undoPlan) outcome() []string {
	lines := []string{"Lost keys"}
	row := func(n int64, always bool, text string) {
		if n > 0 || always {
			lines = append(lines, fmt.Sprintf("  %11s  %s", term.Number(n), text))
		}
	}
	row(p.Restored, true, "come back untouched")
	row(int64(len(p.Conflicts)), false, "were written again later: see below")
	row(p.Expired, false, "have expired, as of "+term.Time(p.options.Now))
	row(p.Unselected, false, "stay gone, because the selection leaves them out")

	lines = append(lines, "", "The result holds "+term.Count(p.Keys, "key"))
	if p.options.OnlyRestored {
		lines[len(lines)-1] += ": only those that come back untouched"
	}
	return append(lines, firstLines(p.Databases, func(db databaseJSON) string {
		return fmt.Sprintf("%11s  in database %d", term.Number(db.Keys), db.DB)
	})...)
}

var outcomeTexts = map[rewrite.Outcome]string{
	rewrite.Merged:   "merged: the old contents, with the later changes",
	rewrite.Rebuilt:  "rebuilt to the same contents, and not doubled",
	rewrite.Replaced: "replaced later: has the newer value",
	rewrite.Deleted:  "deleted later: stays gone",
	rewrite.Retyped:  "given another type: has the newer value",
	rewrite.Expired:  "the old value has expired: has the newer state",
	rewrite.KeptNew:  "not merged: has the newer state",
	rewrite.KeptOld:  "has the old value; the later changes are dropped",
}

func (p *undoPlan) conflicts() []string {
	if len(p.Conflicts) == 0 {
		return nil
	}
	lines := append([]string{"Keys written on both sides"}, firstLines(p.rescue.Conflicts, func(c rewrite.Conflict) string {
		return keyLine(c.Key, outcomeTexts[c.Outcome])
	})...)
	if p.options.OnlyRestored {
		lines = append(lines, "  That is what a full rescue would do. --only-restored leaves these keys out, as they are on the server.")
	}
	if p.ConflictsFile == "" {
		return append(lines, "  Their old versions will be saved beside the result. --on-conflict chooses another rule.")
	}
	return append(lines, fmt.Sprintf("  Their old versions are saved in %q.", p.ConflictsFile))
}

func (p *undoPlan) caveats() (lines []string) {
	if len(p.Uncertain) > 0 {
		lines = append([]string{"Uncertain keys, to check by hand"}, firstLines(p.rescue.Uncertain, func(d rewrite.Doubt) string {
			return keyLine(d.Key, d.Reason)
		})...)
		lines = append(lines, "")
	}
	lines = append(lines, "What the log cannot show")
	for _, note := range p.Notes {
		lines = append(lines, "  - "+note)
	}
	return lines
}

func (p *undoPlan) warning() []string {
	if p.Server == "" {
		return nil
	}
	return []string{
		"This log is still in use by " + p.Server,
		"  Stop its rewrites now, or the old keys may go for good: CONFIG SET auto-aof-rewrite-percentage 0",
		"  What it writes from now on is not in the result.",
	}
}

func (p *undoPlan) next() []string {
	if p.Next == "" {
		return nil
	}
	return []string{"Nothing has been written. To write the result, leaving the source as it is:", "  " + p.Next}
}

func keyLine(key rewrite.Key, text string) string {
	return fmt.Sprintf("db %-2d %-28s  %s", key.DB, fmt.Sprintf("%.200q", key.Name), text)
}

// firstLines gives an indented line to as many items as a person can take in.
func firstLines[T any](items []T, line func(T) string) (lines []string) {
	const most = 50
	for _, item := range items[:min(len(items), most)] {
		lines = append(lines, "  "+line(item))
	}
	if more := int64(len(items) - most); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %s more, which --json lists", term.Number(more)))
	}
	return lines
}

package aofrepair

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/command"
)

const (
	// MaxFindings is the most damaged places that a plan holds.
	MaxFindings = 100_000
	// pollEvery is how many records are read between looks at the context.
	pollEvery = 1 << 12
	// none is the index of no finding.
	none = -1
)

// A position is a record boundary and the loader's state there.
type position struct {
	offset   int64
	commands int64 // before it, in the whole AOF
	db       int
	selected bool // a SELECT of this file chose db
	unsure   bool // a later SELECT may have been lost
}

// A walk reads the commands of one file and adds its findings to the plan.
type walk struct {
	plan   *Plan
	index  int
	part   *Part
	cursor *cursor
	noted  int          // the database last added to those of the plan
	edits  map[Kind]int // the finding for each kind of edit

	at       position // before the current record
	previous position // before the record before it, if that is a plain command
	tx       transaction
	recent   recentDamage
	// doubted is the finding whose database is unknown, should a command need it.
	doubted int
	// guessed is the latest such finding that a command has needed, until a SELECT.
	guessed int
}

func newWalk(p *Plan, index int) *walk {
	part := &p.Parts[index]
	return &walk{
		plan: p, index: index, part: part, cursor: newCursor(part, p.table),
		noted: -1, edits: map[Kind]int{},
		at:       position{offset: part.preamble.End, commands: p.Commands},
		previous: position{offset: -1},
		recent:   noDamage, doubted: none, guessed: none,
	}
}

func (w *walk) run(ctx context.Context) error {
	c := w.cursor
	if err := c.scan.MoveTo(w.at.offset); err != nil {
		return err
	}
	for n, shown := 0, w.at.offset; len(w.plan.Findings) <= MaxFindings; n++ {
		if n%pollEvery == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			w.plan.events.Advance(int(w.at.offset - shown))
			shown = w.at.offset
		}
		err := c.next()
		switch {
		case err == nil:
			err = w.record()
		case !errors.Is(err, io.EOF) && !errors.Is(err, resp.ErrTorn):
			err = w.damage(ctx, err)
		case w.tx.restart.offset > 0:
			err = w.dropUntilRestart()
		default:
			w.finish()
			return nil
		}
		if err != nil {
			return err
		}
	}
	return &aof.FormatError{File: w.part.Path, Offset: w.at.offset, Err: fmt.Errorf("damaged in more than %d places", MaxFindings)}
}

// record follows a good record.
func (w *walk) record() error {
	c, before := w.cursor, w.at
	if c.edit != "" {
		w.noteEdit()
	}
	w.at.offset, w.previous.offset = c.offset(), -1
	if len(c.args) == 0 {
		return nil
	}
	w.at.commands++
	switch resp.KindOf(c.args[0]) {
	case resp.Select:
		if db, ok := resp.Selected(c.args); ok {
			w.tx.noteSelect(before, db)
			if w.guessed != none && db == w.at.db {
				w.plan.Findings[w.guessed].returned = true
			}
			w.at.db, w.at.selected, w.at.unsure, w.doubted, w.guessed = db, true, false, none, none
			w.plan.databases[db] = true
		}
	case resp.Multi:
		return w.multi(before)
	case resp.Exec:
		w.exec()
	case resp.Plain:
		w.previous = before
		if w.doubted != none {
			w.plan.Findings[w.doubted].DatabaseUnknown, w.guessed, w.doubted = true, w.doubted, none
		}
		if c.command.Is(command.Flush) {
			w.noteFlush()
		} else if w.plan.FlushingScript == 0 && c.command.MentionsFlush(c.args) {
			w.plan.FlushingScript = w.at.commands
		}
		if w.noted != w.at.db {
			w.noted, w.plan.databases[w.at.db] = w.at.db, true
		}
	}
	return nil
}

func (w *walk) noteFlush() {
	// The walk passes some records twice.
	flushes := w.plan.Flushes
	if n := len(flushes); n < MaxFindings && (n == 0 || flushes[n-1].Number < w.at.commands) {
		w.plan.Flushes = append(flushes, Flush{w.at.commands, w.cursor.command.Name, w.part.Name, w.cursor.start})
	}
}

func (w *walk) noteEdit() {
	c := w.cursor
	i, seen := w.edits[c.edit]
	if !seen {
		i = w.add(Finding{Kind: c.edit, Cause: editCauses[c.edit]}, w.at)
		w.edits[c.edit], w.part.edited = i, true
	}
	// The walk passes some records twice.
	if f := &w.plan.Findings[i]; c.start >= f.End {
		f.Count++
		f.End = c.offset()
	}
}

// add records a finding that starts at from, and returns its index.
func (w *walk) add(f Finding, from position) int {
	f.part, f.Range = w.index, Range{w.part.Name, from.offset, from.offset}
	f.CommandsBefore, f.Database = from.commands, from.db
	w.plan.Findings = append(w.plan.Findings, f)
	return len(w.plan.Findings) - 1
}

// dropThrough makes finding i, which starts at from, reach to the present position.
func (w *walk) dropThrough(i int, from position) {
	f := &w.plan.Findings[i]
	f.drops, f.End, f.LostBySkip, f.Database = true, w.at.offset, w.at.commands-from.commands, w.at.db
	f.reselect = w.at.db != from.db || from.unsure && !w.at.unsure
}

// damage drops what cannot be read, with the transaction that it is in.
func (w *walk) damage(ctx context.Context, err error) error {
	fault, ok := errors.AsType[*resp.Fault](err)
	if !ok {
		return err
	}
	if w.tx.certain {
		return w.dropUntilRestart()
	}
	c, from := w.cursor, w.at
	finding := describe(fault, c)
	g, withPrevious, err := w.findGap(ctx, fault)
	if err != nil {
		return err
	}
	if withPrevious {
		from = w.previous
	}
	if w.index == 0 && from.commands == 0 && w.part.preamble.End == 0 {
		// Skipping to the first command would drop a whole preamble.
		if finding.Unrepairable, err = w.followsRDB(g.end); err != nil {
			return err
		} else if finding.Unrepairable {
			finding.Kind, finding.Cause = DamagedRDB, lostHeader
		}
	}
	if junk, err := w.isJunkTail(ctx, fault, g); err != nil {
		return err
	} else if junk && !withPrevious && finding.Kind == Damage {
		finding.Kind, finding.NeedsChoice = JunkTail, false
		finding.Cause = "junk after the last command: " + finding.Cause
	}
	if w.tx.open {
		from = w.tx.start
	}
	w.at.offset, w.previous.offset = g.end, -1
	w.openDamage(finding, from, g)
	return c.scan.MoveTo(g.end)
}

// findGap finds the end of the damage, and whether it began in the command
// before the fault, which a wrong count or length can leave readable.
func (w *walk) findGap(ctx context.Context, fault *resp.Fault) (g gap, withPrevious bool, err error) {
	c, at := w.cursor, w.at.offset
	if w.previous.offset < 0 || fault.At != at || errors.Is(fault, errUnknown) {
		g, err = c.resync(ctx, fault)
		return g, false, err
	}
	if start, err := c.overrun(w.previous.offset, at); start > 0 || err != nil {
		return gap{end: start}, true, err
	}
	c.start = at
	if g, err = c.resync(ctx, fault); err != nil {
		return g, false, err
	}
	b, err := c.peekAt(at, lookahead)
	_, stray := header(b, '$', "\r\n")
	return g, stray > 0 && g.content == anything, err
}

func describe(fault *resp.Fault, c *cursor) Finding {
	f := Finding{Kind: Damage, NeedsChoice: true, Cause: fmt.Sprintf("%v (at offset %d)", fault, fault.At)}
	switch {
	case errors.Is(fault, errUnknown):
		f.Kind = UnknownCommand
		f.Cause = fmt.Sprintf("no server has the command %.64q with %d arguments (at offset %d)", c.args[0], len(c.args)-1, fault.At)
	case errors.Is(fault, resp.ErrSwallowed):
		f.Kind, f.Cause = ChangedLength, fault.Error()
	}
	return f
}

// finish drops whatever follows the last whole command or transaction.
func (w *walk) finish() {
	w.closeDamage()
	w.plan.Commands = w.at.commands
	from := w.at
	f := Finding{Kind: TornTail, Cause: resp.ErrTorn.Error()}
	if w.tx.open {
		from, f.Cause = w.tx.start, "the file ends inside a transaction"
	}
	if from.offset == w.part.Size {
		return
	}
	if w.part.end < w.part.Size {
		f.Kind, f.Cause = NULTail, "the file ends in NUL bytes, as after a power cut"
	}
	f.NeedsChoice = w.hasLaterFiles()
	w.at.offset = w.part.Size
	w.dropThrough(w.add(f, from), from)
}

func (w *walk) hasLaterFiles() bool {
	return slices.ContainsFunc(w.plan.Parts[w.index+1:], func(p Part) bool { return p.Size > 0 })
}

package rewrite

import (
	"context"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// facts is what must be known of a command besides itself, and that only a reader of all commands can tell.
type facts struct {
	// order ascends with each command and each of its arguments, from above any offset in the base.
	order int64
	// check is that of the whole command, for a piece in an undo on the live server.
	check  uint32
	writer release.Line
	marks  factMarks
}

type factMarks uint8

const (
	// isPiece marks a command that was split among partitions, and isCopy one that the lead gets too and answers for.
	isPiece factMarks = 1 << iota
	isCopy
	// byUndo marks the writes of an earlier undo on the live server.
	byUndo
	// afterLoss marks the commands from the first that may lose a key outside a flush.
	afterLoss
)

func (f facts) has(mark factMarks) bool { return f.marks&mark != 0 }

// A commandSink is lent a command, with its row of the table or nil.
type commandSink func(logged *aof.Command, row *keyspace.Command, f facts) error

// A tracker sees all the commands in order, and works out their facts.
type tracker struct {
	*walker
	facts
	part int
	// only is nil, or has the keys that a command must name to be applied.
	only *keyspace.Names
	keys [][]byte // scratch
	// undo is nil in a plain replay.
	undo *undoTracker
}

func (r *replay) newTracker() *tracker {
	t := &tracker{walker: r.walker, facts: facts{order: r.log.Size(), writer: r.writerOf(0)}}
	if r.skipOthers {
		t.only = r.only
	}
	if r.undo != nil {
		t.undo = &undoTracker{plan: r.undo.undoPlan}
		r.undo.tracked = t.undo
	}
	return t
}

// readCommands makes a pass over those that must be applied.
func (r *replay) readCommands(ctx context.Context, sink commandSink) (*Summary, error) {
	t := r.newTracker()
	return r.scan(ctx, func(logged *aof.Command, row *keyspace.Command) error {
		if t.only != nil && t.skips(logged, row) {
			return nil
		}
		return sink(logged, row, t.next(logged, row))
	})
}

func (t *tracker) skips(logged *aof.Command, row *keyspace.Command) bool {
	if row == nil {
		return false
	}
	t.keys = row.AppendKeys(t.keys[:0], logged.Args)
	return len(t.keys) > 0 && !namesAny(t.only, t.keys)
}

func (t *tracker) next(logged *aof.Command, row *keyspace.Command) facts {
	if logged.Part != t.part {
		t.part, t.writer = logged.Part, t.writerOf(logged.Part)
	}
	// A lone file is taken for an old server's until it shows otherwise.
	if t.base == nil && t.writer != release.Unknown && (logged.Time != 0 || row != nil && t.writer.Lacks(row.Need(logged.Args).Feature)) {
		t.writer = release.Unknown
	}
	if t.undo != nil {
		t.marks = t.undo.next(logged, row)
	}
	f := t.facts
	t.order += int64(len(logged.Args))
	return f
}

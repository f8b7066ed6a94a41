package rewrite

import (
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/poison"
	"github.com/rdbtool/rdbtool/internal/base/prefetch"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

const (
	runCommands = 4096
	runBytes    = 512 << 10
	// longestCopied is the size of the largest command that is copied. The reader waits for a larger one.
	longestCopied = 4 * runBytes
)

// A commandRun holds copies of consecutive commands. It passes from one core's cache to another's, so
// it is compact, and it has no pointers for the garbage collector to follow.
type commandRun struct {
	commands []heldCommand
	hints    []keyspace.Hint
	// sizes has the length of each argument in text.
	sizes []int
	text  []byte
	// lent has the arguments of the last command if they are still the reader's, and lentBytes their size.
	lent      [][]byte
	lentBytes int
}

type heldCommand struct {
	row                  int32 // the ID in the table, or noRow
	db, part             int32
	args                 int
	number, offset, time int64
	facts
}

const noRow = -1

func rowID(row *keyspace.Command) int32 {
	if row == nil {
		return noRow
	}
	return int32(row.ID)
}

func (w *walker) rowByID(id int32) *keyspace.Command {
	if id == noRow {
		return nil
	}
	return w.table.ByID(int(id))
}

func (run *commandRun) add(logged *aof.Command, row *keyspace.Command, f facts) {
	run.commands, run.hints = append(run.commands, heldCommand{}), append(run.hints, keyspace.NewHint(logged.DB, logged.Args))
	held := &run.commands[len(run.commands)-1]
	held.row, held.db, held.part, held.args = rowID(row), int32(logged.DB), int32(logged.Part), len(logged.Args)
	held.number, held.offset, held.time, held.facts = logged.Number, logged.Offset, logged.Time, f
	if len(logged.Raw) > longestCopied {
		held.args, run.lent, run.lentBytes = 0, logged.Args, len(logged.Raw)
		return
	}
	text, sizes := slices.Grow(run.text, len(logged.Raw)), run.sizes
	for _, arg := range logged.Args {
		text, sizes = append(text, arg...), append(sizes, len(arg))
	}
	run.text, run.sizes = text, sizes
}

func (run *commandRun) full() bool {
	return len(run.commands) == runCommands || len(run.text)+run.lentBytes >= runBytes
}

func (run *commandRun) reset() {
	if cap(run.text) > 4*runBytes {
		*run = commandRun{} // one huge command must not hold memory to the end
	}
	*run = commandRun{commands: run.commands[:0], hints: run.hints[:0], sizes: run.sizes[:0], text: run.text[:0]}
}

func (r *replay) applyRun(ctx context.Context, run *commandRun) error {
	var logged aof.Command
	// The run's own fields may share a cache line with those of the run that is being filled.
	commands, hints, sizes, text := run.commands, run.hints, run.sizes, run.text
	if err := r.ks.Afford(int64(len(text) + run.lentBytes + 128*len(commands))); err != nil {
		return err
	}
	for i := range commands {
		if i%keyspace.WarmWindow == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			// The other core has these in its cache.
			prefetch.Slice(commands[i:min(i+keyspace.WarmWindow, len(commands))])
			prefetch.Slice(sizes[:min(len(sizes), 4*keyspace.WarmWindow)])
			prefetch.Slice(text[:min(len(text), 96*keyspace.WarmWindow)])
			r.ks.Warm(hints[i:])
		}
		held := &commands[i]
		logged.Number, logged.Offset, logged.Time = held.number, held.offset, held.time
		logged.DB, logged.Part, logged.Args = int(held.db), int(held.part), logged.Args[:0]
		for _, size := range sizes[:held.args] {
			logged.Args, text = append(logged.Args, text[:size:size]), text[size:]
		}
		sizes = sizes[held.args:]
		if i == len(commands)-1 {
			for _, arg := range run.lent {
				logged.Args = append(logged.Args, slices.Clip(arg))
			}
		}
		if err := r.apply(&logged, r.rowByID(held.row), held.facts); err != nil {
			return err
		}
		for i := 0; poison.Enabled && i < held.args; i++ {
			poison.Overwrite(logged.Args[i])
		}
	}
	return nil
}

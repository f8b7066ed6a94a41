package rewrite

import (
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

const (
	runCommands = 2048
	runBytes    = 256 << 10
	// runsInFlight lets one run be read, one wait and one be applied.
	runsInFlight = 3
)

// A commandRun holds copies of consecutive commands.
type commandRun struct {
	logged   []aof.Command
	rows     []*keyspace.Command
	upcoming []keyspace.Upcoming
	args     [][]byte
	raw      []byte
}

// add copies a command. Earlier copies stay valid when a buffer grows, in the old one.
func (run *commandRun) add(logged *aof.Command, row *keyspace.Command) {
	firstArg := len(run.args)
	run.raw = slices.Grow(run.raw, len(logged.Raw))
	for _, arg := range logged.Args {
		start := len(run.raw)
		run.raw = append(run.raw, arg...)
		run.args = append(run.args, run.raw[start:len(run.raw):len(run.raw)])
	}
	run.logged, run.rows = append(run.logged, *logged), append(run.rows, row)
	added := &run.logged[len(run.logged)-1]
	added.Args, added.Raw = slices.Clip(run.args[firstArg:]), nil
	run.upcoming = append(run.upcoming, keyspace.Upcoming{DB: added.DB, Args: added.Args})
}

func (run *commandRun) full() bool { return len(run.logged) == runCommands || len(run.raw) >= runBytes }

func (run *commandRun) reset() {
	if cap(run.raw) > 4*runBytes {
		*run = commandRun{} // one huge command must not hold memory to the end
	}
	*run = commandRun{run.logged[:0], run.rows[:0], run.upcoming[:0], run.args[:0], run.raw[:0]}
}

// applyAll reads and sums up the commands on one core while it applies them on another.
func (r *replay) applyAll(ctx context.Context) (*Summary, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	filled, emptied := make(chan *commandRun, runsInFlight), make(chan *commandRun, runsInFlight)
	for range runsInFlight {
		emptied <- &commandRun{}
	}
	var summary *Summary
	var readErr, applyErr error
	go func() {
		defer close(filled)
		run := <-emptied
		summary, readErr = r.scan(reading, func(logged *aof.Command, row *keyspace.Command) error {
			if run.add(logged, row); !run.full() {
				return nil
			}
			filled <- run
			run = <-emptied
			return reading.Err()
		})
		filled <- run
	}()
	for run := range filled {
		if applyErr == nil {
			if applyErr = r.applyRun(ctx, run); applyErr != nil {
				stop()
			}
		}
		run.reset()
		emptied <- run
	}
	if applyErr != nil {
		return nil, applyErr
	}
	return summary, readErr
}

func (r *replay) applyRun(ctx context.Context, run *commandRun) error {
	for i := range run.logged {
		if i%keyspace.WarmWindow == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			r.ks.Warm(run.upcoming[i:])
		}
		if err := r.apply(&run.logged[i], run.rows[i]); err != nil {
			return err
		}
	}
	return nil
}

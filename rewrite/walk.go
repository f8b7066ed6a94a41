package rewrite

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/rdb"
)

// A walker makes passes over the commands of an AOF, up to its cut.
type walker struct {
	log   *aof.Log
	table *keyspace.Table
	// base is nil if the AOF does not start with an RDB.
	base *rdb.Header
	// cut is the first command to leave out, or nil.
	cut *Place
	// renumber is nil, or as in UndoOptions.
	renumber func(int64) int64
}

// A visitor is given a logged command and its row of the table, which is nil if no server knows it.
type visitor func(logged *aof.Command, command *keyspace.Command) error

// errStop ends a pass early without failing it.
var errStop = errors.New("stop")

func newWalker(ctx context.Context, log *aof.Log, options *Options) (*walker, error) {
	table, err := keyspace.NewTable(options.Renames)
	if err != nil {
		return nil, err
	}
	w := &walker{log: log, table: table}
	baseRDB, err := log.RDB()
	if err != nil {
		return nil, err
	}
	if baseRDB != nil {
		w.base = new(baseRDB.Header())
	}
	if options.cuts() {
		w.cut, err = w.findCut(ctx, options)
	}
	return w, err
}

// walk visits each command before the cut. It returns the torn tail, if that is what ended the pass.
func (w *walker) walk(ctx context.Context, visit visitor) (*aof.TornError, error) {
	return w.walkReader(ctx, w.log.Commands(), visit)
}

func (w *walker) walkReader(ctx context.Context, reader *aof.Reader, visit visitor) (*aof.TornError, error) {
	const commandsPerPoll = 1024
	end := int64(math.MaxInt64)
	if w.cut != nil {
		end = w.cut.Number
	}
	for done := int64(0); ; done++ {
		if done%commandsPerPoll == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		logged, err := reader.Next()
		if err == nil {
			if logged.Number >= end {
				break
			}
			if w.renumber != nil {
				logged.Number = w.renumber(done + 1)
			}
			command := w.table.Lookup(logged.Args)
			if len(logged.Raw) > rdb.MaxKey && command != nil && slices.ContainsFunc(command.AppendKeys(nil, logged.Args), isLongName) {
				return nil, fault.Limitf("%v: a key name is above the limit of %d MiB", w.place(logged), rdb.MaxKey>>20)
			}
			if err = visit(logged, command); err == nil && wraps(command, logged.Args) {
				err = w.unwrap(logged, visit, 0)
			}
			if err == nil {
				continue
			}
		} else if torn, ok := errors.AsType[*aof.TornError](err); ok {
			return torn, nil
		} else if errors.Is(err, io.EOF) {
			break
		}
		if errors.Is(err, errStop) {
			break
		}
		return nil, err
	}
	return nil, nil
}

func isLongName(key []byte) bool { return len(key) > rdb.MaxKey }

func (w *walker) place(logged *aof.Command) Place {
	return Place{logged.Number, w.log.Parts[logged.Part].Path, logged.Offset, logged.DB, unixTime(logged.Time)}
}

// unixTime turns the reader's timestamps, where 0 means none, into times.
func unixTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// inBase names the file in an error from reading the base.
func (w *walker) inBase(err error) error { return fault.InFile(w.log.Parts[0].Path, err) }

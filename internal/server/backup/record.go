package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/display"
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

// maxUnmarked is how far pings and messages may move the stream before the AOF
// notes it. It is well under the smallest backlog, 16 KiB.
const maxUnmarked = 4 << 10

var errDiverged = replica.LinkError{Err: fmt.Errorf("the AOF ends in commands that the server did not send; %w", replica.ErrFullSync)}

// A tail is where an AOF stands in the stream. Its position is the mark that
// ends each write to the AOF, so the two cannot part in a crash.
type tail struct {
	replica.Position
	// ahead has the fingerprints of the commands that the AOF holds beyond the
	// position, when a crash has kept a part of a write and lost its mark.
	ahead []uint64
}

// A recorder appends one connection's stream to the AOF. It is a [replica.CommandSink].
type recorder struct {
	ctx   context.Context
	store *aof.Store
	saver *rdb.Saver // may be nil
	// logged is kept up to date with what the store has been given.
	logged *tail
	// sent is an offset that the server had reached before this connection.
	sent     int64
	progress *progress
	vectors  *vectorWatch
	dir      string
	// isShard is set if dir is that of one shard of a cluster.
	isShard bool
	table   *cmdtable.Table
	report  func(format string, args ...any)

	read     tail // logged, with the batch
	marked   replica.Position
	batch    aof.Batch
	commands int64 // in the batch
	// notBefore is the earliest that those can have run, and missed is set if some ran before this connection.
	notBefore time.Time
	missed    bool
	// dropped is nil, or the slots whose deletes are yet to be added.
	dropped *slotSet
	// unknown has the names of commands that have been reported.
	unknown     map[string]bool
	flushSaidAt time.Time
}

// record runs until the stream, which starts at the given position, or the store fails.
func (r *recorder) record(ctx context.Context, stream io.Reader, start replica.Position) error {
	r.ctx, r.read, r.marked = ctx, tail{start, r.logged.ahead}, r.logged.Position
	return replica.ReadCommands(stream, &r.read.Position, r)
}

// Append adds a command to the batch, unless the AOF has it already.
func (r *recorder) Append(c *aof.Command) error {
	switch {
	case c.Kind == aof.KindMulti:
		r.batch.Multi()
	case c.Kind == aof.KindExec:
		r.batch.Exec()
	case len(r.read.ahead) == 0:
		return r.addData(r.table.Lookup(c.Args), c.Args)
	case r.read.ahead[0] == fingerprint(r.read.DB, c.Args):
		r.read.ahead = r.read.ahead[1:]
	default:
		return errDiverged
	}
	return nil
}

func (r *recorder) addData(command *cmdtable.Spec, args [][]byte) error {
	if r.commands == 0 && r.dropped == nil {
		r.notBefore, r.missed = r.progress.written(r.read.Offset, r.marked), r.read.Offset < r.sent
	}
	if command == nil {
		r.reportUnknown(r.table.Name(args))
	} else if ranges := replica.DroppedSlots(command, args); ranges != nil {
		if r.dropped == nil {
			r.dropped = new(slotSet)
		}
		for slot := range live.EachSlot(ranges) {
			r.dropped[slot] = true
		}
		return nil
	} else if command.Flushes(args) {
		r.progress.flushes.Add(1)
		r.reportFlush(command.Name)
	} else if command.Name == "VADD" {
		r.vectors.receive(r.read.Offset)
	}
	// Slots go one by one, and each search reads the whole AOF, so it waits for a command that may depend on it.
	if r.dropped != nil && r.mayTouchDropped(command, args) {
		if err := r.deleteDropped(); err != nil {
			return err
		}
	}
	r.batch.Add(r.read.DB, replica.WithExpiryTime(replica.WithStandardName(r.table, command, args), time.Now)...)
	r.commands++
	return nil
}

func (r *recorder) mayTouchDropped(command *cmdtable.Spec, args [][]byte) bool {
	return r.table.Unlisted(command) || command.ReachesUnnamed(args) ||
		slices.ContainsFunc(command.AppendKeys(nil, args), func(key []byte) bool { return r.dropped[checksum.Slot(key)] })
}

func (r *recorder) deleteDropped() error {
	n, err := deleteSlots(r.ctx, r.dir, r.table, r.dropped, &r.batch)
	r.commands, r.dropped = r.commands+n, nil
	return err
}

func (r *recorder) reportUnknown(name string) {
	const mostNames = 100
	if !r.unknown[name] && len(r.unknown) < mostNames {
		r.unknown[name] = true
		r.report("the server sent the unknown command %q. It stays in the AOF, which only a server that has this command can now load", name)
	}
}

func (r *recorder) reportFlush(name string) {
	if time.Since(r.flushSaidAt) < time.Second {
		return
	}
	r.flushSaidAt = time.Now()
	if name == "FLUSHDB" {
		name = fmt.Sprintf("FLUSHDB of database %d", r.read.DB)
	}
	whole := r.dir
	if r.isShard {
		whole = filepath.Dir(r.dir)
	}
	r.report("the server ran %s. This backup keeps the data from before it; for how to get that back: rdbtool inspect %s", name, display.Path(whole))
}

// Flush writes the batch, or a mark alone if the stream has moved far, or has ended.
func (r *recorder) Flush(ended bool) error {
	slack := int64(maxUnmarked)
	if ended {
		slack = 1
	}
	if len(r.read.ahead) > 0 {
		if r.read.Offset >= r.sent {
			return errDiverged
		}
		return nil
	}
	if r.dropped != nil {
		if err := r.deleteDropped(); err != nil {
			return err
		}
	}
	if r.commands > 0 && (r.missed || time.Since(r.notBefore) > generation.MostDelay) {
		r.batch.Late(r.notBefore)
	}
	if r.commands > 0 || len(r.logged.ahead) > 0 || r.read.ID != r.marked.ID || r.read.Offset-r.marked.Offset >= slack {
		r.batch.Mark(r.read.String())
		n, err := r.store.Submit(&r.batch)
		if err == nil {
			r.progress.appends.Store(n)
			err = r.store.Wait(n)
		}
		if err != nil {
			return err
		}
		if r.saver != nil {
			r.saver.Changed(r.commands)
		}
		r.batch.Reset()
		r.marked, r.commands = r.read.Position, 0
	}
	*r.logged = r.read
	r.progress.written(r.read.Offset, r.marked)
	return nil
}

func fingerprint(db int, args [][]byte) uint64 {
	return xxh3.HashSeed(aof.AppendCommand(nil, args...), uint64(db))
}

// lastCommands returns the fingerprints of the last n commands of an AOF.
func lastCommands(dir string, n int) ([]uint64, error) {
	if n == 0 {
		return nil, nil
	}
	log, err := aof.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	var last []uint64
	for commands := log.Commands(); ; {
		c, err := commands.Next()
		if errors.Is(err, io.EOF) {
			return last, nil
		} else if err != nil {
			return nil, err
		}
		if c.Kind == aof.KindPlain && c.Part == len(log.Parts)-1 {
			last = append(last[max(0, len(last)+1-n):], fingerprint(c.DB, c.Args))
		}
	}
}

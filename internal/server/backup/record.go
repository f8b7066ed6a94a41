package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/display"
	cmdtable "github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/rdb"
)

// maxUnmarked is how far pings and messages may move the stream before the AOF
// notes it. It is well under the smallest backlog, 16 KiB.
const maxUnmarked = 4 << 10

var errDiverged = replica.LinkError{Err: errors.New("the AOF ends in commands that the server did not send")}

// A tail is where an AOF stands in the stream. Its position is the mark that
// ends each write to the AOF, so the two cannot part in a crash.
type tail struct {
	replica.Position
	// ahead has the fingerprints of the commands that the AOF holds beyond the
	// position, when a crash has kept a part of a write and lost its mark.
	ahead []uint64
}

// A recorder appends one connection's stream to the AOF.
type recorder struct {
	store *aof.Store
	saver *rdb.Saver // may be nil
	// logged is kept up to date with what the store has been given.
	logged *tail
	// sent is an offset that the server had reached before this connection.
	sent     int64
	progress *progress
	dir      string
	table    *cmdtable.Table
	report   func(format string, args ...any)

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
	r.read, r.marked = tail{start, r.logged.ahead}, r.logged.Position
	// The reader holds back a transaction until it is whole, so it never waits inside one.
	commands := aof.NewReader(readerFunc(func(p []byte) (int, error) {
		if err := r.flush(ctx, maxUnmarked); err != nil {
			return 0, err
		}
		n, err := stream.Read(p)
		if n == 0 && err != nil {
			if err := r.flush(ctx, 1); err != nil {
				return 0, err
			}
		}
		return n, err
	}))
	for {
		c, err := commands.Next()
		if err == nil {
			err = r.add(ctx, c)
		}
		if err != nil {
			return err
		}
		r.read.Offset = start.Offset + c.Offset + int64(len(c.Raw))
	}
}

func (r *recorder) add(ctx context.Context, c *aof.Command) error {
	command := r.table.Lookup(c.Args)
	switch {
	case c.Kind == aof.KindSelect:
		r.read.DB = c.DB
	case c.Kind == aof.KindMulti:
		r.batch.Multi()
	case c.Kind == aof.KindExec:
		r.batch.Exec()
	case holdsNoData(c.Args):
	case len(r.read.ahead) == 0:
		return r.addData(ctx, command, c.Args)
	case r.read.ahead[0] == fingerprint(r.read.DB, c.Args):
		r.read.ahead = r.read.ahead[1:]
	default:
		return errDiverged
	}
	return nil
}

// holdsNoData is true of what servers, clusters and hosted servers tell their replicas besides the writes.
func holdsNoData(args [][]byte) bool {
	if isAny(args[0], "CLUSTER") {
		return len(args) < 2 || !isAny(args[1], "FLUSHSLOT")
	}
	return isAny(args[0], "PING", "REPLCONF", "PUBLISH", "SPUBLISH", "OPINFO")
}

func (r *recorder) addData(ctx context.Context, command *cmdtable.Spec, args [][]byte) error {
	if r.commands == 0 && r.dropped == nil {
		r.notBefore, r.missed = r.progress.written(r.read.Offset, r.marked), r.read.Offset < r.sent
	}
	if command == nil {
		r.reportUnknown(r.table.Name(args))
	} else if bounds := droppedSlots(command, args); bounds != nil {
		if r.dropped == nil {
			r.dropped = new(slotSet)
		}
		r.dropped.add(bounds)
		return nil
	} else if command.Flushes(args) {
		r.reportFlush(command.Name)
	}
	// Slots go one by one, and each search reads the whole AOF, so it waits for a command that may depend on it.
	if r.dropped != nil && r.mayTouchDropped(command, args) {
		if err := r.deleteDropped(ctx); err != nil {
			return err
		}
	}
	r.batch.Add(r.read.DB, withExpiry(args, time.Now)...)
	r.commands++
	return nil
}

func (r *recorder) mayTouchDropped(command *cmdtable.Spec, args [][]byte) bool {
	return r.table.Unlisted(command) || command.ReachesUnnamed(args) ||
		slices.ContainsFunc(command.AppendKeys(nil, args), func(key []byte) bool { return r.dropped[checksum.Slot(key)] })
}

func (r *recorder) deleteDropped(ctx context.Context) error {
	n, err := deleteSlots(ctx, r.dir, r.table, r.dropped, &r.batch)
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
	if r.flushSaidAt = time.Now(); name == "FLUSHDB" {
		name = fmt.Sprintf("FLUSHDB of database %d", r.read.DB)
	}
	r.report("the server ran %s. This backup keeps the data from before it; for how to get that back: rdbtool inspect %s", name, display.Path(r.dir))
}

// flush writes the batch, or a mark alone if the stream has moved by slack.
func (r *recorder) flush(ctx context.Context, slack int64) error {
	if len(r.read.ahead) > 0 {
		if r.read.Offset >= r.sent {
			return errDiverged
		}
		return nil
	}
	if r.dropped != nil {
		if err := r.deleteDropped(ctx); err != nil {
			return err
		}
	}
	if r.commands > 0 && (r.missed || time.Since(r.notBefore) > generation.MostDelay) {
		r.batch.Late(r.notBefore)
	}
	if r.commands > 0 || len(r.logged.ahead) > 0 || r.read.ID != r.marked.ID || r.read.Offset-r.marked.Offset >= slack {
		r.batch.Mark(r.read.String())
		if err := r.store.AppendBatch(&r.batch); err != nil {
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

func isAny(word []byte, names ...string) bool {
	for _, name := range names {
		if len(word) == len(name) && bytes.EqualFold(word, []byte(name)) {
			return true
		}
	}
	return false
}

// withExpiry turns a time to live into an expiry time. Before Redis 7, servers
// send the former, which would start again whenever the AOF is loaded.
func withExpiry(args [][]byte, now func() time.Time) [][]byte {
	const seconds, milliseconds = 1000, 1
	expiresAt := func(ttl []byte, unit int64) []byte {
		n, _ := strconv.ParseInt(string(ttl), 10, 64) // the server has accepted it
		return strconv.AppendInt(nil, now().UnixMilli()+n*unit, 10)
	}
	unit := func(inSeconds bool) int64 {
		if inSeconds {
			return seconds
		}
		return milliseconds
	}
	switch name := args[0]; {
	case len(args) == 3 && isAny(name, "EXPIRE", "PEXPIRE"):
		return [][]byte{[]byte("PEXPIREAT"), args[1], expiresAt(args[2], unit(isAny(name, "EXPIRE")))}
	case len(args) == 4 && isAny(name, "SETEX", "PSETEX"):
		return [][]byte{[]byte("SET"), args[1], args[3], []byte("PXAT"), expiresAt(args[2], unit(isAny(name, "SETEX")))}
	case len(args) >= 5 && isAny(name, "SET"):
		// A condition was met, or the command would not have been sent.
		for i := 3; i < len(args)-1 && isAny(args[i], "EX", "PX", "NX", "XX", "GET"); i++ {
			if isAny(args[i], "EX", "PX") {
				return [][]byte{name, args[1], args[2], []byte("PXAT"), expiresAt(args[i+1], unit(isAny(args[i], "EX")))}
			}
		}
	case len(args) >= 4 && isAny(name, "RESTORE", "RESTORE-ASKING") && string(args[2]) != "0":
		for _, option := range args[4:] {
			if isAny(option, "ABSTTL") {
				return args
			}
		}
		return append([][]byte{name, args[1], expiresAt(args[2], milliseconds), args[3], []byte("ABSTTL")}, args[4:]...)
	}
	return args
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

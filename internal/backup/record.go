package backup

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

// maxUnmarked is how far pings and messages may move the stream before the log
// notes it. It is well under the smallest backlog, 16 KiB.
const maxUnmarked = 4 << 10

var errDiverged = linkError{errors.New("the log ends in commands that the server did not send")}

// A tail is where a log stands in the stream.
type tail struct {
	position
	// ahead has the fingerprints of the commands that the log holds beyond the
	// position, when a crash has kept a part of a write and lost its mark.
	ahead []uint64
}

// A recorder appends one connection's stream to the log.
type recorder struct {
	store *aof.Store
	saver *rdb.Saver // may be nil
	// logged is kept up to date with what the store has been given.
	logged *tail
	// sent is an offset that the server had reached before this connection.
	sent int64

	read     tail // logged, with the batch
	marked   position
	batch    aof.Batch
	commands int64 // in the batch
}

// record runs until the stream, which starts at the given position, or the store fails.
func (r *recorder) record(stream io.Reader, start position) error {
	r.read, r.marked = tail{start, r.logged.ahead}, r.logged.position
	// The reader holds back a transaction until it is whole, so it never waits inside one.
	commands := aof.NewReader(readerFunc(func(p []byte) (int, error) {
		if err := r.flush(maxUnmarked); err != nil {
			return 0, err
		}
		n, err := stream.Read(p)
		if n == 0 && err != nil {
			if err := r.flush(1); err != nil {
				return 0, err
			}
		}
		return n, err
	}))
	for {
		c, err := commands.Next()
		if err == nil {
			err = r.add(c)
		}
		if err != nil {
			return err
		}
		r.read.offset = start.offset + c.Offset + int64(len(c.Raw))
	}
}

func (r *recorder) add(c *aof.Command) error {
	switch {
	case c.Kind == aof.KindSelect:
		r.read.db = c.DB
	case c.Kind == aof.KindMulti:
		r.batch.Multi()
	case c.Kind == aof.KindExec:
		r.batch.Exec()
	case isAny(c.Args[0], "PING", "REPLCONF", "PUBLISH", "SPUBLISH"):
	case len(r.read.ahead) == 0:
		r.batch.Add(r.read.db, withDeadline(c.Args, time.Now)...)
		r.commands++
	case r.read.ahead[0] == fingerprint(r.read.db, c.Args):
		r.read.ahead = r.read.ahead[1:]
	default:
		return errDiverged
	}
	return nil
}

// flush writes the batch, or a mark alone if the stream has moved by slack.
func (r *recorder) flush(slack int64) error {
	if len(r.read.ahead) > 0 {
		if r.read.offset >= r.sent {
			return errDiverged
		}
		return nil
	}
	if r.commands > 0 || len(r.logged.ahead) > 0 || r.read.id != r.marked.id || r.read.offset-r.marked.offset >= slack {
		r.batch.Mark(r.read.String())
		if err := r.store.AppendBatch(&r.batch); err != nil {
			return err
		}
		if r.saver != nil {
			r.saver.Changed(r.commands)
		}
		r.batch.Reset()
		r.marked, r.commands = r.read.position, 0
	}
	*r.logged = r.read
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

// withDeadline turns a time to live into a deadline. Before Redis 7, servers
// send the former, which would start again whenever the log is loaded.
func withDeadline(args [][]byte, now func() time.Time) [][]byte {
	const seconds, milliseconds = 1000, 1
	deadline := func(ttl []byte, unit int64) []byte {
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
		return [][]byte{[]byte("PEXPIREAT"), args[1], deadline(args[2], unit(isAny(name, "EXPIRE")))}
	case len(args) == 4 && isAny(name, "SETEX", "PSETEX"):
		return [][]byte{[]byte("SET"), args[1], args[3], []byte("PXAT"), deadline(args[2], unit(isAny(name, "SETEX")))}
	case len(args) >= 5 && isAny(name, "SET"):
		// A condition was met, or the command would not have been sent.
		for i := 3; i < len(args)-1 && isAny(args[i], "EX", "PX", "NX", "XX", "GET"); i++ {
			if isAny(args[i], "EX", "PX") {
				return [][]byte{name, args[1], args[2], []byte("PXAT"), deadline(args[i+1], unit(isAny(args[i], "EX")))}
			}
		}
	case len(args) >= 4 && isAny(name, "RESTORE", "RESTORE-ASKING") && string(args[2]) != "0":
		for _, option := range args[4:] {
			if isAny(option, "ABSTTL") {
				return args
			}
		}
		return append([][]byte{name, args[1], deadline(args[2], milliseconds), args[3], []byte("ABSTTL")}, args[4:]...)
	}
	return args
}

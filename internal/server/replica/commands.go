package replica

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// A CommandSink takes the writes in a primary's stream.
type CommandSink interface {
	// Append takes a write, a MULTI or an EXEC, which is lent until it returns.
	Append(c *aof.Command) error
	// Flush is called before more of the stream is read, which may take long, and never inside a
	// transaction. It is called once more, with ended set, if that read fails.
	Flush(ended bool) error
}

// ReadCommands gives the stream to sink until either fails. The stream starts at *at, which it
// keeps at the start of the command that sink is given, or at the end of the last.
func ReadCommands(stream io.Reader, at *Position, sink CommandSink) error {
	start := at.Offset
	// The reader holds back a transaction until it is whole, so it never waits inside one.
	commands := aof.NewReader(readerFunc(func(p []byte) (int, error) {
		if err := sink.Flush(false); err != nil {
			return 0, err
		}
		n, err := stream.Read(p)
		if n == 0 && err != nil {
			if err := sink.Flush(true); err != nil {
				return 0, err
			}
		}
		return n, err
	}))
	for {
		c, err := commands.Next()
		switch {
		case err != nil:
		case c.Kind == aof.KindSelect:
			at.DB = c.DB
		case !holdsNoData(c.Args):
			err = sink.Append(c)
		}
		if err != nil {
			return err
		}
		at.Offset = start + c.Offset + int64(len(c.Raw))
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// holdsNoData is true of what servers, clusters and hosted servers tell their replicas besides the writes.
func holdsNoData(args [][]byte) bool {
	if command.IsAny(args[0], "CLUSTER") {
		return len(args) < 2 || !command.IsAny(args[1], "FLUSHSLOT")
	}
	return command.IsAny(args[0], "PING", "REPLCONF", "PUBLISH", "SPUBLISH", "OPINFO")
}

// DroppedSlots returns nil unless the command drops slots.
func DroppedSlots(spec *command.Spec, args [][]byte) (ranges []live.SlotRange) {
	var bounds [][]byte
	switch {
	case spec.Name == "CLUSTER FLUSHSLOT" && len(args) >= 3:
		bounds = [][]byte{args[2], args[2]}
	case spec.Name == "TRIMSLOTS" && len(args) >= 5:
		bounds = args[3:]
	}
	for ; len(bounds) >= 2; bounds = bounds[2:] {
		first, last, _ := command.ParseIntPair(bounds[0], bounds[1]) // the server has accepted them
		ranges = append(ranges, live.SlotRange{First: int(first), Last: int(last)})
	}
	return ranges
}

// WithStandardName undoes a rename: a server sends each command under the name that the client used.
func WithStandardName(table *command.Table, spec *command.Spec, args [][]byte) [][]byte {
	if table.Unlisted(spec) {
		return args
	}
	if name, _, _ := strings.Cut(spec.Name, " "); !command.IsWord(args[0], name) {
		return append([][]byte{[]byte(name)}, args[1:]...)
	}
	return args
}

// WithExpiryTime turns a TTL into an expiry time. Before Redis 7, servers send
// the former, which would start again whenever the command is run.
func WithExpiryTime(args [][]byte, now func() time.Time) [][]byte {
	const seconds, milliseconds = 1000, 1
	expiry := func(ttl []byte, unit int64) []byte {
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
	case len(args) == 3 && command.IsAny(name, "EXPIRE", "PEXPIRE"):
		return [][]byte{[]byte("PEXPIREAT"), args[1], expiry(args[2], unit(command.IsAny(name, "EXPIRE")))}
	case len(args) == 4 && command.IsAny(name, "SETEX", "PSETEX"):
		return [][]byte{[]byte("SET"), args[1], args[3], []byte("PXAT"), expiry(args[2], unit(command.IsAny(name, "SETEX")))}
	case len(args) >= 5 && command.IsAny(name, "SET"):
		// A condition was met, or the command would not have been sent.
		for i := 3; i < len(args)-1 && command.IsAny(args[i], "EX", "PX", "NX", "XX", "GET"); i++ {
			if command.IsAny(args[i], "EX", "PX") {
				return [][]byte{name, args[1], args[2], []byte("PXAT"), expiry(args[i+1], unit(command.IsAny(args[i], "EX")))}
			}
		}
	case len(args) >= 4 && command.IsAny(name, "RESTORE", "RESTORE-ASKING") && string(args[2]) != "0":
		for _, option := range args[4:] {
			if command.IsAny(option, "ABSTTL") {
				return args
			}
		}
		return append([][]byte{name, args[1], expiry(args[2], milliseconds), args[3], []byte("ABSTTL")}, args[4:]...)
	}
	return args
}

// positionIn returns where an RDB says that it ends. Its database matters when the server
// is a replica, which passes on its primary's stream without a new SELECT.
func positionIn(data *bufio.Reader) (at Position, err error) {
	head, err := data.Peek(data.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return at, err
	}
	fields := map[string]string{"repl-stream-db": "0"}
	r, err := rdb.NewReader(bytes.NewReader(head))
	for err == nil { // damage shows when the whole RDB is verified
		var e *rdb.Entry
		if e, err = r.Next(); err == nil && e.Kind == rdb.KindAux {
			text, _ := e.Value.AppendString(nil)
			fields[string(e.Key)] = string(text)
		}
	}
	at = ParsePosition(fields["repl-id"] + " " + fields["repl-offset"] + " 0")
	at.DB, err = strconv.Atoi(fields["repl-stream-db"])
	return at, err
}

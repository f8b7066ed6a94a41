// Package replica speaks to a server as its replica does: it asks for a sync,
// receives the RDB and the commands that follow, and acknowledges them.
package replica

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

const bufferSize = 256 << 10

// ErrForbidden is the cause of a failure to replicate from a server that does not allow it.
var ErrForbidden = errors.New("the server forbids replication")

// A LinkError is a failure of the server or the network, which may pass.
type LinkError struct{ Err error }

func (e LinkError) Error() string { return e.Err.Error() }
func (e LinkError) Unwrap() error { return e.Err }

// A Link is a replication connection. It fails with a [LinkError].
type Link struct {
	socket
	in       *bufio.Reader
	stop     func() bool
	isValkey bool
	// rdbHeader is the line before the RDB, if that has been read.
	rdbHeader string
	// dialChannel is set if the server may send the RDB over a second link, and channel is that link.
	dialChannel func(clientID string) (*Link, error)
	channel     *Link
}

// Dial opens a link that lasts until ctx ends. It introduces itself as a replica with no
// port, so that nothing can connect to it, and a Sentinel cannot promote it.
func Dial(ctx context.Context, node live.Node, info live.Info, options ...[]string) (*Link, error) {
	l := &Link{socket: socket{node: node}}
	var err error
	if l.conn, err = node.Dial(ctx); err != nil {
		return nil, l.failed(err)
	}
	l.in = bufio.NewReaderSize(l.socket, bufferSize)
	l.stop = context.AfterFunc(ctx, l.conn.Close)

	options = append(options, []string{"capa", "eof", "capa", "psync2"})
	if fork, release := info.Release(); fork == rdb.Valkey {
		// Valkey sends its own format only to a replica that says it is as new.
		options, l.isValkey = append(options, []string{"version", release}), true
	}
	for _, option := range options {
		// An older server rejects an option and does without it.
		if _, err := l.conn.Ask(append([]string{"REPLCONF"}, option...)...); err != nil {
			l.Close()
			return nil, l.failed(err)
		}
	}
	return l, nil
}

// Close ends the link.
func (l *Link) Close() {
	if l.channel != nil {
		l.channel.Close()
	}
	l.stop()
	l.conn.Close()
}

// Sync asks for what follows from, or for everything if from is unknown. If full
// is true, [Link.RDB] comes first. The commands start at the returned position. A server
// that has renamed PSYNC takes it for SYNC: it always sends everything, and only its RDB says from where.
func (l *Link) Sync(from Position) (at Position, full bool, err error) {
	id, offset := "?", int64(-1)
	if from.Known() {
		id, offset = from.ID, from.Offset+1
	}
	if err := l.send("PSYNC", id, strconv.FormatInt(offset, 10)); err != nil {
		return at, false, err
	}
	answer, err := l.line()
	if err != nil {
		return at, false, err
	}
	switch code, rest, _ := strings.Cut(answer, " "); {
	case code == "+CONTINUE" && from.Known():
		if rest != "" { // a failover gives the history a new name
			from.ID = rest
		}
		return from, false, nil
	case code == "+FULLRESYNC":
		if at = ParsePosition(rest + " 0"); at.Known() {
			return at, true, nil
		}
	case code == "+RDBCHANNELSYNC" && l.dialChannel != nil:
		if l.channel, err = l.dialChannel(rest); err != nil {
			return at, false, err
		}
		return l.channel.Sync(Position{})
	case code[0] == '$':
		l.rdbHeader = answer
		return Position{}, true, nil
	case code == "-NOPERM", code == "-ERR" && !strings.Contains(rest, "BGSAVE"):
		return at, false, l.failed(fmt.Errorf("%w: %.200q", ErrForbidden, answer[1:]))
	}
	return at, false, l.failed(fmt.Errorf("the server will not replicate now: %.200q", answer))
}

// line skips the empty lines that a server sends while it prepares an RDB. No reader of replies takes those.
func (l *Link) line() (string, error) {
	for {
		line, err := l.in.ReadSlice('\n')
		if line = bytes.TrimSpace(line); err != nil || len(line) > 0 {
			return string(line), err
		}
	}
}

// Read reads the commands that follow a partial sync, or the RDB of a full one. It never returns io.EOF.
func (l *Link) Read(p []byte) (int, error) { return l.in.Read(p) }

// KeepAlive acknowledges offset 0 until ctx or the link ends, so that the primary keeps the link
// and WAIT never counts it. It starts fast, because a diskless primary holds back its
// commands until it sees one after it has noticed the end of the transfer.
func (l *Link) KeepAlive(ctx context.Context) {
	ack := []string{"REPLCONF", "ACK", "0"}
	if l.isValkey {
		// CLUSTER SETSLOT waits for every replica from Valkey 8 on. The version has done its work for the
		// RDB, and comes with the acknowledgement because a replica may send nothing that has an answer.
		ack = []string{"REPLCONF", "version", "7.2.0", "ACK", "0"}
	}
	for wait := 5 * time.Millisecond; l.send(ack...) == nil && retry.Sleep(ctx, wait); {
		wait = min(2*wait, time.Second)
	}
}

// A socket gives the errors of a connection their class and the server's address.
type socket struct {
	node live.Node
	conn *live.Conn
}

// failed never wraps io.EOF: the end of a connection is no end of the data.
func (s socket) failed(err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection")
	}
	return LinkError{fmt.Errorf("%s: %w", s.node, err)}
}

func (s socket) Read(p []byte) (int, error) {
	n, err := s.conn.Raw().Read(p)
	if err != nil {
		err = s.failed(err)
	}
	return n, err
}

func (s socket) send(args ...string) error {
	if _, err := s.conn.Raw().Write(aof.AppendCommand(nil, args...)); err != nil {
		return s.failed(err)
	}
	return nil
}

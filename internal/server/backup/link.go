// Package backup copies the data of running servers: once, or continuously as a
// replica that writes a log instead of holding the data.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	linkBuffer  = 256 << 10
	endMarkSize = 40
)

// ErrForbidden is the cause of a failure to replicate from a server that does not allow it.
var ErrForbidden = errors.New("the server forbids replication")

// A linkError is a failure of the server or the network, which may pass.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

// A link is a replication connection.
type link struct {
	node     live.Node
	conn     net.Conn
	in       *bufio.Reader
	stop     func() bool
	isValkey bool
}

// dial introduces itself as a replica with no port, so that nothing can connect
// to it, and a Sentinel cannot promote it.
func dial(ctx context.Context, node live.Node, info live.Info, options ...[]string) (*link, error) {
	l := &link{node: node}
	var err error
	if l.conn, err = node.Dial(ctx); err != nil {
		return nil, l.failed(err)
	}
	l.in = bufio.NewReaderSize(readerFunc(l.receive), linkBuffer)
	l.stop = context.AfterFunc(ctx, func() { _ = l.conn.Close() })

	options = append(options, []string{"capa", "eof", "capa", "psync2"})
	if fork, release := info.Release(); fork == rdb.Valkey {
		// Valkey sends its own format only to a replica that says it is as new.
		options, l.isValkey = append(options, []string{"version", release}), true
	}
	for _, option := range options {
		// An older server rejects an option and does without it.
		if _, err := l.ask(append([]string{"REPLCONF"}, option...)...); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (l *link) close() {
	l.stop()
	_ = l.conn.Close()
}

// failed never wraps io.EOF: the end of a connection is no end of the data.
func (l *link) failed(err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection")
	}
	return linkError{fmt.Errorf("%s: %w", l.node, err)}
}

func (l *link) receive(p []byte) (n int, err error) {
	if err = l.conn.SetReadDeadline(time.Now().Add(live.Patience)); err == nil {
		n, err = l.conn.Read(p)
	}
	if err != nil {
		err = l.failed(err)
	}
	return n, err
}

func (l *link) send(args ...string) error {
	if _, err := l.conn.Write(aof.AppendCommand(nil, args...)); err != nil {
		return l.failed(err)
	}
	return nil
}

func (l *link) ask(args ...string) (string, error) {
	if err := l.send(args...); err != nil {
		return "", err
	}
	return l.line()
}

// line skips the empty lines that a server sends while it prepares a snapshot.
func (l *link) line() (string, error) {
	for {
		line, err := l.in.ReadSlice('\n')
		if line = bytes.TrimSpace(line); err != nil || len(line) > 0 {
			return string(line), err
		}
	}
}

// sync asks for what follows from, or for everything if from is unknown. If full
// is true, a snapshot comes first. The commands start at the returned position.
func (l *link) sync(from position) (at position, full bool, err error) {
	id, offset := "?", int64(-1)
	if from.known() {
		id, offset = from.id, from.offset+1
	}
	answer, err := l.ask("PSYNC", id, strconv.FormatInt(offset, 10))
	if err != nil {
		return at, false, err
	}
	switch code, rest, _ := strings.Cut(answer, " "); {
	case code == "+CONTINUE" && from.known():
		if rest != "" { // a failover gives the history a new name
			from.id = rest
		}
		return from, false, nil
	case code == "+FULLRESYNC":
		if at = parsePosition(rest + " 0"); at.known() {
			return at, true, nil
		}
	case code == "-NOPERM", code == "-ERR" && !strings.Contains(rest, "BGSAVE"):
		return at, false, l.failed(fmt.Errorf("%w: %.200q", ErrForbidden, answer[1:]))
	}
	return at, false, l.failed(fmt.Errorf("the server will not replicate now: %.200q", answer))
}

// snapshot returns the bytes of the snapshot that follows a full sync. A server
// with a disk states its size; one without ends it with a random mark.
func (l *link) snapshot() (io.Reader, error) {
	header, err := l.line()
	if err != nil {
		return nil, err
	}
	if mark, ok := strings.CutPrefix(header, "$EOF:"); ok && len(mark) == endMarkSize {
		return &markedReader{in: l.in, mark: []byte(mark)}, nil
	}
	if size, err := strconv.ParseInt(header[1:], 10, 64); header[0] == '$' && err == nil && size >= 0 {
		return io.LimitReader(l.in, size), nil
	}
	return nil, l.failed(fmt.Errorf("the server sent %.200q in place of a snapshot", header))
}

// A markedReader reads up to a mark, and consumes nothing after it.
type markedReader struct {
	in    *bufio.Reader
	mark  []byte
	ready int // buffered bytes that are known to precede the mark
	ended bool
}

func (r *markedReader) Read(p []byte) (int, error) {
	if r.ready == 0 && !r.ended {
		if _, err := r.in.Peek(len(r.mark)); err != nil {
			return 0, err
		}
		buffered, _ := r.in.Peek(r.in.Buffered())
		if r.ready = bytes.Index(buffered, r.mark); r.ready < 0 {
			r.ready = len(buffered) - len(r.mark) + 1
		} else if r.ready == 0 {
			r.ended = true
			_, _ = r.in.Discard(len(r.mark))
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(len(p), r.ready)])
	r.ready -= n
	return n, err
}

// keepAlive acknowledges offset 0, so that the primary keeps the link and WAIT
// never counts it. It starts fast, because a diskless primary holds back its
// commands until it sees one after it has noticed the end of the transfer.
func (l *link) keepAlive(ctx context.Context) {
	ack := []string{"REPLCONF", "ACK", "0"}
	if l.isValkey {
		// CLUSTER SETSLOT waits for every replica from Valkey 8 on. The version has done its work for the
		// RDB, and comes with the acknowledgement because a replica may send nothing that has an answer.
		ack = []string{"REPLCONF", "version", "7.2.0", "ACK", "0"}
	}
	for wait := 5 * time.Millisecond; l.send(ack...) == nil && sleep(ctx, wait); {
		wait = min(2*wait, time.Second)
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/aof"
)

const (
	// window is the number of sends that may await their replies.
	window = 8
	// heartbeatInterval is well under a second, the shortest timeout that a server can have.
	heartbeatInterval = 250 * time.Millisecond
)

// heartbeat has a short answer. INFO, unlike PING, needs no right that the user lacks, but a proxy does not take it.
func (n Node) heartbeat() []byte {
	if n.role == proxy {
		return aof.AppendCommand(nil, "PING")
	}
	return aof.AppendCommand(nil, "INFO", "cluster")
}

// A Link is a pipelined connection: one goroutine at a time sends, while the
// link's own reads the replies. It fails only when no byte has moved for
// [ReplyTimeout], and it keeps the server from closing it as idle.
type Link struct {
	node     Node
	conn     *Conn
	due      chan replies
	unheard  sync.WaitGroup
	stopWait func() bool

	sending sync.Mutex
	hasSent bool // since the last time for a heartbeat
	// heartbeats counts those that were sent while due was full.
	heartbeats int

	mu  sync.Mutex
	err error
}

// replies are those that one send is due, after those to some heartbeats.
type replies struct {
	heartbeats, count int
	take              func(i int, r Reply)
}

// Link connects. The link outlasts ctx by grace, to hear its last replies.
func (n Node) Link(ctx context.Context, grace time.Duration) (*Link, error) {
	conn, err := n.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &Link{node: n, conn: conn, due: make(chan replies, window), hasSent: true}
	l.stopWait = context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { l.fail(ctx.Err()) }) })
	go l.listen()
	go func() {
		for l.beat() {
			time.Sleep(heartbeatInterval)
		}
	}()
	return l, nil
}

// Close ends the link. It must be called once.
func (l *Link) Close() {
	l.stopWait()
	l.fail(net.ErrClosed)
	l.sending.Lock()
	defer l.sending.Unlock()
	close(l.due)
}

// fail ends the link. Only the first cause is kept.
func (l *Link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed it")
	}
	if l.err == nil {
		l.err = fmt.Errorf("the connection to %v broke: %w", l.node, err)
		l.conn.Close()
	}
}

func (l *Link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// beat sends a heartbeat if the link is quiet, and reports whether it is still open. One is needed
// while replies arrive too: to the server, a client is idle once its replies are in the network's buffers.
func (l *Link) beat() bool {
	l.sending.Lock()
	defer l.sending.Unlock()
	if l.failure() != nil {
		return false
	}
	if !l.hasSent {
		l.heartbeats++
		select {
		case l.due <- replies{heartbeats: l.heartbeats}:
			l.heartbeats = 0
		default:
		}
		if err := l.conn.write(l.node.heartbeat()); err != nil {
			l.fail(err)
		}
	}
	l.hasSent = false
	return true
}

func (l *Link) listen() {
	for due := range l.due {
		for i := -due.heartbeats; i < due.count; i++ {
			r, err := l.conn.receive()
			if err != nil {
				l.fail(err)
				break
			}
			if i >= 0 {
				due.take(i, r)
			}
		}
		if due.take != nil {
			l.unheard.Done()
		}
	}
}

// Send writes count commands, and has take called with the reply to each, on
// another goroutine. A transaction must go in one send.
func (l *Link) Send(commands []byte, count int, take func(i int, r Reply)) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if err := l.failure(); err != nil {
		return err
	}
	if watch := l.node.endpoint.watch; watch != nil {
		watch(commands)
	}
	l.unheard.Add(1)
	l.due <- replies{l.heartbeats, count, take}
	l.heartbeats, l.hasSent = 0, true
	for piece := range slices.Chunk(l.conn.names.apply(commands), 1<<20) {
		_, err := l.conn.socket.Write(piece)
		if err == nil {
			// No reply is due until a long command has arrived whole.
			err = l.conn.socket.extendTimeout()
		}
		if err != nil {
			l.fail(err)
			break
		}
	}
	return l.failure()
}

// Drain waits for the replies to all that was sent.
func (l *Link) Drain() error {
	l.unheard.Wait()
	return l.failure()
}

// AskRaw sends count encoded commands and waits for their replies, of which there are count after an error too.
func (l *Link) AskRaw(commands []byte, count int) ([]Reply, error) {
	answers := make([]Reply, count)
	_ = l.Send(commands, count, func(i int, r Reply) { answers[i] = r }) // Drain returns its error
	return answers, l.Drain()
}

// Ask sends one command and waits for its reply. An error reply is no error.
func (l *Link) Ask(args ...string) (Reply, error) {
	answers, err := l.AskRaw(aof.AppendCommand(nil, args...), 1)
	return answers[0], err
}

// Info asks for the default sections of INFO, or for one.
func (l *Link) Info(section ...string) (Info, error) {
	r, err := l.Ask(append([]string{"INFO"}, section...)...)
	if r.Failed() {
		err = fmt.Errorf("%v answers INFO with: %w", l.node, r.Err())
	}
	return ParseInfo(string(r.Text)), err
}

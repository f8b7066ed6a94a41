package restore

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/live"
)

const (
	// window is the number of sends that may await their replies.
	window = 8
	// farewell is how long an interrupted restore may take to hear its last replies and clean up.
	farewell = 2 * time.Second
)

// A link is a pipelined connection: one goroutine at a time sends, while the
// link's own reads the replies.
type link struct {
	node     live.Node
	conn     net.Conn
	db       int
	due      chan replies
	unheard  sync.WaitGroup
	stopWait func() bool

	mu  sync.Mutex
	err error
}

// replies are those that one send is due.
type replies struct {
	count int
	take  func(i int, r reply)
}

func dial(ctx context.Context, node live.Node) (*link, error) {
	conn, err := node.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{node: node, conn: conn, due: make(chan replies, window)}
	l.stopWait = context.AfterFunc(ctx, func() { time.AfterFunc(farewell, func() { l.fail(ctx.Err()) }) })
	go l.listen()
	return l, nil
}

func (l *link) close() {
	l.stopWait()
	l.fail(net.ErrClosed)
	close(l.due)
}

// fail ends the link. Only the first cause is kept.
func (l *link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = fmt.Errorf("the connection to %v broke: %w", l.node, err)
		_ = l.conn.Close() // the first error is the one to report
	}
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *link) listen() {
	in := bufio.NewReaderSize(patientReader{l.conn}, 64<<10)
	for due := range l.due {
		for i := range due.count {
			r, err := readReply(in)
			if err != nil {
				l.fail(err)
				break
			}
			due.take(i, r)
		}
		l.unheard.Done()
	}
}

// A patientReader fails when the server has been silent for too long.
type patientReader struct{ conn net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(live.Patience)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}

// send writes count commands, and has take called with the reply to each, on another goroutine.
func (l *link) send(commands []byte, count int, take func(i int, r reply)) error {
	l.unheard.Add(1)
	l.due <- replies{count, take}
	for piece := range slices.Chunk(commands, 1<<20) {
		_, err := l.conn.Write(piece)
		if err == nil {
			// No reply is due until a long command has arrived whole.
			err = l.conn.SetReadDeadline(time.Now().Add(live.Patience))
		}
		if err != nil {
			l.fail(err)
			break
		}
	}
	return l.failure()
}

// drain waits for the replies to all that was sent.
func (l *link) drain() error {
	l.unheard.Wait()
	return l.failure()
}

// askRaw sends one encoded command and waits for its reply.
func (l *link) askRaw(command []byte) (answer reply, err error) {
	_ = l.send(command, 1, func(_ int, r reply) { answer = r }) // drain returns its error
	err = l.drain()
	return answer, err
}

func (l *link) ask(args ...string) (reply, error) {
	return l.askRaw(aof.AppendCommand(nil, args...))
}

// trySelect waits for the answer, since commands behind a failed SELECT would act on another database.
func (l *link) trySelect(db int) (r reply, err error) {
	if db != l.db {
		if r, err = l.ask("SELECT", strconv.Itoa(db)); err == nil && !r.failed() {
			l.db = db
		}
	}
	return r, err
}

func (l *link) use(db int) error {
	r, err := l.trySelect(db)
	if r.failed() {
		return fmt.Errorf("%v cannot select database %d: %s", l.node, db, r.failure)
	}
	return err
}

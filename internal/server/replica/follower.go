package replica

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// DefaultPoll is how often a follower asks which server is the primary.
const DefaultPoll = 2 * time.Second

// A Sink is where a follower puts what a server sends. An error ends the link, and
// the follower too unless it is a [LinkError].
type Sink interface {
	// Position is where the next link goes on. An unknown one asks for a full sync.
	Position() Position
	// FullSync takes an RDB of the data at a position, and calls received once it has read all of it.
	FullSync(ctx context.Context, data *bufio.Reader, at Position, received func()) error
	// Follow takes the commands, until they or ctx end.
	Follow(ctx context.Context, stream Stream) error
	// Observe is told several times a second how far the server was at a time, and may be called during the other methods.
	Observe(at time.Time, offset int64)
}

// A Stream is the commands of one link.
type Stream struct {
	io.Reader
	Node  live.Node
	Start Position
	// AfterFullSync is set if an RDB came first.
	AfterFullSync bool
	// Sent is an offset that the server had reached before this link.
	Sent int64
	// End ends the link, and any read, for a cause. Only the first cause counts.
	End context.CancelCauseFunc
}

// A Follower stays attached to a server as a replica, through lost links and failovers, and keeps that from harming the server.
type Follower struct {
	Locate func(context.Context) (live.Node, error)
	Sink   Sink
	// Progress is where Sink notes how much of the stream it has.
	Progress *Progress
	// Name is what messages call the follower, such as "backup".
	Name   string
	Report func(line string)
	// MayCount reports whether a primary that has min-replicas-to-write set is accepted.
	MayCount func(context.Context, live.Node) bool
	// Linked, unless it is nil, is called as soon as a server has answered PSYNC.
	Linked func(ctx context.Context, node live.Node, info live.Info, fullSync bool)
	// AllowEviction accepts a primary that has no room for a replication backlog.
	AllowEviction bool
	// Retries makes it try again after a failure. The first link sets it.
	Retries bool
	// HastensRDB asks a server that is near for an RDB that is larger, but comes much sooner.
	HastensRDB bool
	// Poll replaces DefaultPoll.
	Poll time.Duration

	// lostRDBs counts those that broke off, and asksAgain is set if the last link was one of the first few.
	lostRDBs  int
	asksAgain bool
	connected atomic.Bool
	failures  retry.Streak
	delay     retry.Delay
	failover  failoverGuard
}

// Connected reports whether it has a link on which commands arrive. It may be called at any time.
func (f *Follower) Connected() bool { return f.connected.Load() }

func (f *Follower) report(format string, args ...any) { f.Report(fmt.Sprintf(format, args...)) }

// Run follows the server until ctx ends or a failure will not pass.
func (f *Follower) Run(ctx context.Context) error {
	f.Poll = cmp.Or(f.Poll, DefaultPoll)
	for {
		err := f.attach(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !fault.Has[LinkError](err) || !f.Retries && !f.asksAgain:
			return err
		case errors.Is(err, ErrFullSync):
			f.report("%v", err)
		case f.failures.IsNews(err):
			f.report("%v; trying again", err)
		}
		f.delay.Wait(ctx)
	}
}

// ErrFullSync is in the [LinkError] of a sink that has given up its position.
var ErrFullSync = errors.New("asking for a full sync")

// attach follows the primary for as long as one link lasts.
func (f *Follower) attach(ctx context.Context) (err error) {
	f.asksAgain = false
	asked := time.Now()
	node, info, err := live.Identify(ctx, f.Locate)
	if err != nil {
		return LinkError{err}
	}
	if err := f.admit(ctx, node, info); err != nil {
		return err
	}
	f.Progress.Reset()
	f.noteOffset(asked, info)
	ctx, cancel := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer func() {
		cancel(err)
		tasks.Wait()
		f.connected.Store(false)
		err = context.Cause(ctx) // the first failure, which the others follow from
	}()
	l, err := Dial(ctx, node, info)
	if err != nil {
		return err
	}
	defer l.Close()
	tasks.Go(func() { cancel(f.watchServer(ctx, node)) })
	tasks.Go(func() { cancel(f.watchPlace(ctx, node)) })

	if f.HastensRDB {
		l.hastenRDB(ctx, info)
	}
	start, full, err := l.Sync(f.Sink.Position())
	if err != nil {
		return err
	}
	if f.Linked != nil {
		f.Linked(ctx, node, info, full)
	}
	keepAlive := func() { tasks.Go(func() { l.KeepAlive(ctx) }) }
	if full {
		f.report("full sync from %s", node)
		if start, err = f.takeRDB(ctx, l, start, keepAlive); err != nil {
			return f.afterLostRDB(err)
		}
	} else {
		f.report("partial sync from %s", node)
		keepAlive()
	}
	f.Retries, f.delay, f.failures = true, retry.Delay{}, retry.Streak{}
	f.connected.Store(true)
	f.report("following %s from offset %d", node, start.Offset)
	return f.Sink.Follow(ctx, Stream{Reader: l, Node: node, Start: start, AfterFullSync: full, Sent: info.Int("master_repl_offset"), End: cancel})
}

// afterLostRDB lets even a first link be tried again: a flush ends an RDB that is being written, and the next will work.
// Each costs the server a fork, so one that always breaks off ends the follower.
func (f *Follower) afterLostRDB(err error) error {
	const tries = 3
	f.lostRDBs++
	f.asksAgain = f.lostRDBs < tries && !errors.Is(err, ErrForbidden)
	return err
}

// admit fails if a link would harm the server.
func (f *Follower) admit(ctx context.Context, node live.Node, info live.Info) error {
	if isShuttingDown(info) {
		return LinkError{fmt.Errorf("%s: %w", node, errShuttingDown)}
	}
	if err := f.checkNotCounted(ctx, node, info); err != nil {
		return err
	}
	if err := CheckBacklogRoom(node, info, f.Name); err != nil && !f.AllowEviction {
		return LinkError{err}
	}
	if !f.Retries && f.lostRDBs == 0 {
		f.checkFailoverRight(ctx, node, info)
	} else {
		f.failover.abort(ctx, node, info, f.Report) // no link can be made during one
	}
	return nil
}

func (f *Follower) takeRDB(ctx context.Context, l *Link, at Position, received func()) (Position, error) {
	data, err := l.RDB()
	if err != nil {
		return at, err
	}
	in := bufio.NewReaderSize(data, bufferSize)
	stated, err := positionIn(in)
	if err != nil {
		return at, err
	}
	at.DB = stated.DB
	if !at.Known() {
		if at = stated; !at.Known() {
			return at, l.failed(fmt.Errorf("%w: it answers PSYNC as SYNC, and gives no place in its stream", ErrForbidden))
		}
		f.report("the server takes a renamed PSYNC for SYNC, so every new link will need a full sync")
	}
	return at, f.Sink.FullSync(ctx, in, at, received)
}

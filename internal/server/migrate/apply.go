package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

const (
	// A batch goes when it has this size or age, or when there is nothing more to read.
	maxBatch    = 256 << 10
	maxBatchAge = 20 * time.Millisecond
	// batchPause lets writes gather, since each batch costs the target as much as some hundred of them.
	batchPause = 4 * time.Millisecond
	// maxUnnoted is how far pings and messages may move the stream before the target notes it. It is well under the smallest backlog.
	maxUnnoted = 4 << 10
)

// An applier carries the commands of one recording to the target. It is a [replica.CommandSink].
//
// Only one batch is on its way at a time, so none can commit after one that has failed.
type applier struct {
	*session
	ctx       context.Context
	feed      *feed
	recording *recording
	target    *target
	reader    spoolReader
	fitter    fitter
	router    router
	// names are those of the batch that have not been noted, if there is no ledger.
	names newNames
	seen  nameSet
	// unchecked are those of them that are new to the target, and swapped the databases in which that cannot be known.
	unchecked []key
	swapped   []int
	// libraries is set while a batch that changes them has not run. The applier then holds their lock.
	libraries *libraries

	// at is where the stream has been read to, noted where the target's position stands, and done what it has confirmed.
	at, noted, done replica.Position
	doneOffset      atomic.Int64
	// transaction is where the open one of the source starts, if there is one.
	transaction replica.Position
	// restart stands in for done after work outside a batch: it is where the next command starts.
	restart        replica.Position
	isRestartDue   bool
	building, sent *batch
	awaitsReplies  bool
	sentAt         time.Time
}

func (s *session) newApplier(ctx context.Context, shard int, r *recording, from replica.Position) (*applier, error) {
	f := s.feeds[shard]
	if err := s.loadNoted(); err != nil {
		return nil, err
	}
	t, err := s.control.connect(ctx)
	if err != nil {
		return nil, err
	}
	a := &applier{
		session: s, ctx: ctx, feed: f, recording: r, target: t, at: from, noted: from, done: from,
		names: make(newNames, len(t.conns)), seen: nameSet{limit: rememberedNames / len(s.feeds)},
		swapped: s.state.swapped(), building: newBatch(len(t.conns)), sent: newBatch(len(t.conns)),
	}
	a.fitter = s.newFitter(lineOf(s.sourceInfo[shard]), a.place)
	a.router = s.newRouter(f)
	a.doneOffset.Store(from.Offset)
	return a, nil
}

// A haltError stops the sync before a command, with the position intact.
type haltError struct{ error }

func (e haltError) Unwrap() error { return e.error }

// A failedBatch may have reached the target in part.
type failedBatch struct{ error }

func (e failedBatch) Unwrap() error { return e.error }

// run applies commands until it must stop, and leaves a position on the target or in a.done only if that is proven.
func (a *applier) run() error {
	a.feed.reached(a.recording, a.at.Offset)
	a.feed.applying.Store(true)
	defer a.feed.applying.Store(false)
	defer a.releaseLibraries()
	err := a.read(a.ctx, math.MaxInt64)
	if fault.Has[haltError](err) {
		if failure := a.completeBefore(); failure != nil {
			err = errors.Join(err, failure)
		}
	}
	if errors.Is(err, errFullSync) {
		a.feed.mu.Lock()
		a.recording.applied = true
		a.feed.mu.Unlock()
	}
	if !fault.Has[failedBatch](err) {
		if failure := a.settle(); failure != nil {
			err = errors.Join(err, failure)
		}
	}
	if !fault.Has[failedBatch](err) {
		return err
	}
	if fault.IsData(err) || errors.Is(err, errResharded) {
		// The next run would meet the same command, so it must copy again.
		_ = a.settle() // whatever became of it
		err = errors.Join(err, a.target.unsetState(positionPrefix+a.feed.id()))
	}
	a.done = replica.Position{}
	return err
}

// read applies the commands from a.at on, up to an offset.
func (a *applier) read(ctx context.Context, end int64) error {
	a.reader = spoolReader{ctx: ctx, spool: a.recording.commands, offset: a.at.Offset}
	return replica.ReadCommands(io.LimitReader(&a.reader, end-a.at.Offset), &a.at, a)
}

// completeBefore gives the target all that came before the present command, or before its transaction.
func (a *applier) completeBefore() error {
	end := cmp.Or(a.transaction, a.at)
	if err := a.settle(); err != nil {
		return err
	}
	start := cmp.Or(a.done, a.restart)
	if !start.Known() {
		return nil
	}
	// The batch may have a part of it, so it is made again.
	a.building.reset()
	a.releaseLibraries()
	a.at, a.transaction = start, replica.Position{}
	if err := a.read(context.WithoutCancel(a.ctx), end.Offset); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Append adds a command to the batch.
func (a *applier) Append(c *aof.Command) error {
	switch c.Kind {
	case aof.KindMulti:
		a.transaction = a.at
		return nil
	case aof.KindExec:
		a.transaction = (replica.Position{})
		if a.target.InCluster() {
			for i := range a.building.lanes {
				a.building.lanes[i].exec()
			}
		}
		return nil
	}
	a.building.size += len(c.Raw)
	if a.isRestartDue {
		a.restart, a.isRestartDue = cmp.Or(a.transaction, a.at), false
	}
	err := a.apply(c.Args)
	if err == nil || fault.Has[haltError](err) || fault.Has[failedBatch](err) {
		return err
	}
	err = fmt.Errorf("%v has run %s in database %d: %w", a.feed, describe(c.Args), a.at.DB, err)
	if a.Once && errors.Is(err, ErrInexact) {
		return haltError{err}
	}
	return failedBatch{err}
}

// Flush sends the batch, unless more can join it at once.
func (a *applier) Flush(ended bool) error {
	if !ended && a.reader.hasMore() && a.building.size < maxBatch && time.Since(a.sentAt) < maxBatchAge {
		return nil
	}
	if err := a.commit(ended); err != nil || !ended && a.reader.hasMore() {
		return err
	}
	err := a.settle()
	if !ended && err == nil {
		time.Sleep(batchPause - time.Since(a.sentAt))
	}
	return err
}

// lane returns the lane for a write, ready for it.
func (a *applier) lane(db, slot int) (*lane, error) {
	shard := 0
	if slot != noSlot {
		shard = a.target.ShardOfSlot(slot)
	}
	l := &a.building.lanes[shard]
	if db != l.db {
		if err := a.target.conns[shard].needDatabase(db); err != nil {
			return nil, err
		}
	}
	switch {
	case slot != noSlot:
		// A cluster has no transactions across slots.
		if l.inMulti && (slot != l.slot || db != l.db) {
			l.exec()
		}
		l.use(db)
		if !l.inMulti && a.transaction.Known() {
			l.multi(slot)
		}
	case !l.inMulti:
		l.multi(noSlot)
		if a.provesPositions {
			l.use(0)
			l.add("EVAL", beginScript, "1", StateKey, positionPrefix+a.feed.id())
		}
	}
	l.use(db)
	return l, nil
}

// commit waits for the batch before, and sends this one. With always, it notes the position even if there is no write.
func (a *applier) commit(always bool) error {
	if err := a.settle(); err != nil {
		return err
	}
	b := a.building
	a.at.ID = a.feed.historyOf(a.recording)
	b.end = a.at
	if a.transaction.Known() {
		b.end = replica.Position{}
	}
	if err := a.claimKeys(); err != nil {
		return failedBatch{err}
	}
	isDue := b.lanes[0].count > 0 || a.at.ID != a.noted.ID || a.at.Offset-a.noted.Offset >= maxUnnoted || always && a.at != a.noted
	if a.provesPositions && b.end.Known() && isDue {
		l, err := a.lane(0, noSlot)
		if err != nil {
			return failedBatch{err}
		}
		l.endGroup()
		l.add("EVAL", endScript, "1", StateKey, positionPrefix+a.feed.id(), b.end.String())
		a.noted = b.end
	}
	if l := &b.lanes[0]; a.provesPositions {
		l.endGroup()
		if storing := a.writes.storing(l.wire); storing != nil {
			l.use(0)
			l.add(storing...)
		}
	}
	for i := range b.lanes {
		b.lanes[i].exec()
	}
	b.send(a.target)
	a.building, a.sent, a.awaitsReplies, a.sentAt = a.sent, b, true, time.Now()
	a.building.reset()
	if a.libraries == nil {
		return nil
	}
	defer a.releaseLibraries()
	return a.settle()
}

func (a *applier) claimKeys() error {
	if len(a.building.keys) == 0 {
		err := a.makeWay(a.target, a.unchecked)
		a.unchecked = a.unchecked[:0]
		if err != nil {
			return err
		}
		return a.target.noteNames(a.names)
	}
	claims := make([]claim, 0, len(a.building.keys))
	for k, use := range a.building.keys {
		claims = append(claims, claim{k, use.origin})
	}
	_, err := a.claim(a.target, claims, false)
	return err
}

// settle waits for the target to confirm the batch that was sent.
func (a *applier) settle() error {
	if !a.awaitsReplies {
		return nil
	}
	a.awaitsReplies = false
	if err := a.sent.await(a.target); err != nil {
		return failedBatch{err}
	}
	var deleted []key
	for k, use := range a.sent.keys {
		if use.deleted {
			deleted = append(deleted, k)
		}
	}
	for _, k := range a.sent.flushed {
		if _, isUsed := a.sent.keys[k]; !isUsed {
			deleted = append(deleted, k)
		}
	}
	if err := a.target.forget(deleted); err != nil {
		return failedBatch{err}
	}
	if a.done = a.sent.end; a.done.Known() {
		a.feed.reached(a.recording, a.done.Offset)
		a.doneOffset.Store(a.done.Offset)
	}
	return nil
}

// outsideBatch does work that no transaction can hold. The target has no position until the next batch.
func (a *applier) outsideBatch(do func() error) error {
	if err := a.commit(false); err != nil {
		return err
	}
	if err := a.settle(); err != nil {
		return err
	}
	a.noted, a.done, a.restart = replica.Position{}, replica.Position{}, replica.Position{}
	a.isRestartDue = !a.transaction.Known()
	if err := a.target.unsetState(positionPrefix + a.feed.id()); err != nil {
		return err
	}
	return do()
}

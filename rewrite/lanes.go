package rewrite

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
)

// Commands are read on one core and applied on others. A plain replay in memory has several lanes, each with
// a partition of the keys, up to the first command that needs keys of two. The lanes then become one, as they do
// at the end. Each key is stamped with the order of the command that made it, so the result is that of one lane.

// runsInFlight lets one run be read and one applied, while the rest cover a pause on either core.
const runsInFlight = 4

// errLaneLimit says that a lane has used up its share of [Options.MaxData], which proves nothing about the whole.
var errLaneLimit = errors.New("a lane has reached its limit")

var spareRuns = sync.Pool{New: func() any { return new(commandRun) }}

// A lane applies commands to one replay, on a goroutine of its own.
type lane struct {
	replay *replay
	// run is the one that is being filled.
	run             *commandRun
	filled, emptied chan *commandRun
	ended           chan *crash.Panic
	err             error
}

// lanes hands out the commands.
type lanes struct {
	ctx    context.Context
	lead   *replay
	all    []*lane
	failed atomic.Bool

	keys  [][]byte // scratch
	piece aof.Command
}

// addLanes gives a plain replay the siblings that work beside it.
func (r *replay) addLanes(commandBytes int64) {
	if r.undo != nil || r.options.MaxData != 0 {
		return
	}
	for range r.strategy.laneCount(commandBytes) - 1 {
		r.beside = append(r.beside, r.sibling())
	}
	if count := int64(len(r.beside) + 1); count > 1 {
		for _, each := range append([]*replay{r}, r.beside...) {
			each.ks.MaxSize, each.isLane = each.ks.MaxSize/count, true
		}
	}
}

// holder returns the replay, among this one and those beside it, whose lane has a key.
func (r *replay) holder(key []byte) *replay {
	if len(r.beside) > 0 {
		if i := keyspace.LaneOf(key, len(r.beside)+1); i > 0 {
			return r.beside[i-1]
		}
	}
	return r
}

// applyAll applies what read gives its sink. Of several errors, it returns that of the earliest command.
func (r *replay) applyAll(ctx context.Context, read func(commandSink) error) (err error) {
	l := &lanes{ctx: ctx, lead: r}
	l.start()
	defer func() {
		if err = cmp.Or(l.wait(), err); err == nil {
			r.join()
		}
	}()
	return read(l.take)
}

func (l *lanes) start() {
	for _, r := range append([]*replay{l.lead}, l.lead.beside...) {
		n := &lane{replay: r, run: spareRuns.Get().(*commandRun), ended: make(chan *crash.Panic, 1)}
		n.filled, n.emptied = make(chan *commandRun, runsInFlight), make(chan *commandRun, runsInFlight)
		for range runsInFlight - 1 {
			n.emptied <- spareRuns.Get().(*commandRun)
		}
		l.all = append(l.all, n)
		go l.work(n, n.filled, n.emptied)
	}
}

func (l *lanes) work(n *lane, filled <-chan *commandRun, emptied chan<- *commandRun) {
	var caught *crash.Panic
	var err error
	for run := range filled {
		if err == nil && caught == nil {
			caught = crash.Catch(func() { err = n.replay.applyRun(l.ctx, run) })
		}
		if err != nil || caught != nil {
			l.failed.Store(true)
		}
		run.reset()
		emptied <- run
	}
	n.err = err
	n.ended <- caught
}

// wait ends the lanes, once all that was taken is applied.
func (l *lanes) wait() error {
	all := l.all
	l.all = nil
	for _, n := range all {
		n.filled <- n.run
		close(n.filled)
	}
	var first *lane
	for _, n := range all {
		if caught := <-n.ended; caught != nil {
			panic(caught)
		}
		for range runsInFlight {
			spareRuns.Put(<-n.emptied)
		}
		if n.err != nil && (first == nil || n.replay.order < first.replay.order) {
			first = n
		}
	}
	if first != nil {
		return first.err
	}
	return nil
}

// join takes the keys of the lanes beside it.
func (r *replay) join() {
	for _, other := range r.beside {
		r.ks.Join(other.ks)
		r.addFindings(other)
	}
	r.beside, r.isLane, r.ks.MaxSize = nil, false, r.maxData()
}

func (l *lanes) take(logged *aof.Command, row *keyspace.Command, f facts) error {
	if len(l.all) == 1 {
		return l.send(0, logged, row, f)
	}
	var reach partition.Reach
	reach, l.keys = partition.ReachOf(l.keys[:0], row, logged.Args)
	switch reach {
	case partition.NoKey:
		if row == nil || !row.Is(keyspace.Module) {
			return l.send(partition.Lead, logged, row, f)
		}
	case partition.EveryKey:
		return l.sendToAll(logged, row, f)
	case partition.KeysApart:
		return l.sendPieces(logged, row, f)
	case partition.KeysTogether:
		if len(l.keys) == 1 {
			return l.send(keyspace.LaneOf(l.keys[0], len(l.all)), logged, row, f)
		}
	case partition.KeysAndMore, partition.KeysInLead:
	}
	if err := l.wait(); err != nil {
		return err
	}
	l.lead.join()
	l.start()
	return l.send(partition.Lead, logged, row, f)
}

func (l *lanes) sendToAll(logged *aof.Command, row *keyspace.Command, f facts) (err error) {
	for i := range l.all {
		err = errors.Join(err, l.send(i, logged, row, f))
		f.marks |= isCopy
	}
	return err
}

// sendPieces sends each key alone, with an order of its own.
func (l *lanes) sendPieces(logged *aof.Command, row *keyspace.Command, f facts) error {
	room := l.piece.Args
	l.piece = *logged
	l.piece.Args, l.piece.Raw = room, nil
	for i, key := range l.keys {
		l.piece.Args = partition.AppendPiece(l.piece.Args[:0], row, logged.Args, []int{i})
		if row.Deletes() {
			l.piece.Args = l.piece.Args[:2] // No undo runs in lanes.
		}
		if err := l.send(keyspace.LaneOf(key, len(l.all)), &l.piece, row, f); err != nil {
			return err
		}
		f.order++
	}
	return nil
}

// awaitRuns returns once the lane has applied all its runs.
func (n *lane) awaitRuns() {
	var runs [runsInFlight]*commandRun
	for i := range runs {
		runs[i] = <-n.emptied
	}
	for _, run := range runs {
		n.emptied <- run
	}
}

func (l *lanes) send(to int, logged *aof.Command, row *keyspace.Command, f facts) error {
	n := l.all[to]
	n.run.add(logged, row, f)
	if !n.run.full() {
		return nil
	}
	isLent := n.run.lent != nil
	n.filled <- n.run
	if isLent {
		n.awaitRuns()
	}
	n.run = <-n.emptied
	if l.failed.Load() {
		return errStop
	}
	return nil
}

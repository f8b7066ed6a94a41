// Package pipeline carries entries from a source to a sink on every core.
//
// Each goroutine takes the next batch from the source, which frames it, works
// through the batch on its own, and then waits for its turn to commit. Commits
// happen in source order, so output never depends on the number of cores, and
// the error returned is always that of the earliest entry at fault.
package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/rdb"
)

// Sink is where entries go. It is asked for one Worker per goroutine, before any starts.
type Sink interface {
	NewWorker(turn *Turn) Worker
}

// Worker takes the entries of one batch after another.
type Worker interface {
	// Put takes an entry, and may change it. Workers call it at the same
	// time: to touch anything shared, wait for the turn first. An entry that
	// comes straight from [Run] is lent until the end of the next Commit.
	Put(e *rdb.Entry) error
	// Commit ends a batch. Commits run one at a time, in source order.
	Commit() error
}

// MostWorkers is where one framing core stops keeping up, and bounds memory.
const MostWorkers = 10

// Run sends all the entries of src to sink. A panic in either goes on in the goroutine that called Run.
func Run(ctx context.Context, src rdb.Source, sink Sink) error {
	r := &run{src: src}
	r.turnChanged.L = &r.turnMutex
	// One more than the cores, to use the time that another spends waiting.
	turns := make([]Turn, min(runtime.GOMAXPROCS(0)+1, MostWorkers))
	workers := make([]Worker, len(turns))
	for i := range turns {
		turns[i].run = r
		workers[i] = sink.NewWorker(&turns[i])
	}
	ended := make(chan *crash.Panic, len(workers))
	for i, w := range workers {
		go func() { ended <- crash.Catch(func() { r.work(ctx, w, &turns[i]) }) }()
	}
	for range workers {
		if caught := <-ended; caught != nil {
			r.endTurn(caught)
			panic(caught) // at once, since the others may wait for a lock that it held
		}
	}
	return r.err
}

type run struct {
	sourceMutex sync.Mutex
	src         rdb.Source
	taken       int64
	drained     bool

	turnMutex   sync.Mutex
	turnChanged sync.Cond
	committed   atomic.Int64
	err         error
}

// Turn is a worker's place in the order of batches.
type Turn struct {
	run   *run
	batch int64
}

// Wait returns once every earlier batch is committed, after which the worker
// has shared state to itself until its own commit ends. It fails if an earlier batch did.
func (t *Turn) Wait() error {
	r := t.run
	spinUntil(func() bool { return r.committed.Load() >= t.batch })
	r.turnMutex.Lock()
	defer r.turnMutex.Unlock()
	for r.committed.Load() < t.batch && r.err == nil {
		r.turnChanged.Wait()
	}
	return r.err
}

func (r *run) work(ctx context.Context, w Worker, turn *Turn) {
	var batch rdb.Batch
	defer batch.Reset()
	for {
		err := r.take(ctx, &batch, turn)
		if errors.Is(err, errDrained) {
			return
		}
		var e *rdb.Entry
		for i := 0; err == nil && i < len(batch.Entries); i++ {
			e = &batch.Entries[i]
			err = w.Put(e)
		}
		if turn.Wait() != nil {
			return
		}
		if err == nil {
			err = w.Commit()
		} else if e != nil {
			blame(e, err)
		}
		r.endTurn(err)
	}
}

func (r *run) endTurn(err error) {
	r.turnMutex.Lock()
	r.committed.Add(1)
	r.err = cmp.Or(r.err, err)
	r.turnMutex.Unlock()
	r.turnChanged.Broadcast()
}

var errDrained = errors.New("no batch is left")

func (r *run) take(ctx context.Context, batch *rdb.Batch, turn *Turn) error {
	if !spinUntil(r.sourceMutex.TryLock) {
		r.sourceMutex.Lock()
	}
	defer r.sourceMutex.Unlock()
	r.turnMutex.Lock()
	failed := r.err != nil
	r.turnMutex.Unlock()
	if r.drained || failed {
		return errDrained
	}
	err := ctx.Err()
	if err == nil {
		err = r.src.ReadBatch(batch)
	}
	r.drained = err != nil
	if errors.Is(err, io.EOF) {
		return errDrained
	}
	turn.batch = r.taken
	r.taken++
	return err
}

// blame adds the key to an error about its value.
func blame(e *rdb.Entry, err error) {
	var (
		damage      *rdb.FormatError
		unsupported *rdb.UnsupportedError
	)
	switch {
	case e.Kind != rdb.KindKey:
	case errors.As(err, &damage) && damage.Key == nil:
		damage.Key = bytes.Clone(e.Key)
	case errors.As(err, &unsupported) && unsupported.Key == nil:
		unsupported.Key = bytes.Clone(e.Key)
	}
}

// spinFor is about the time that a batch of small keys takes. To sleep and be woken takes longer.
const spinFor = 60 * time.Microsecond

// spinUntil reports whether ready came true within spinFor.
func spinUntil(ready func() bool) bool {
	if ready() {
		return true
	}
	for start := time.Now(); time.Since(start) < spinFor; runtime.Gosched() {
		if ready() {
			return true
		}
	}
	return false
}

package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/crash"
)

// A Job is what one goroutine does with one batch after another, whatever they are batches of.
type Job interface {
	// Take gets the next batch, or returns io.EOF after the last. Takes run one at a time.
	Take() error
	// Work runs beside the other jobs.
	Work() error
	// Commit ends a batch. Commits run one at a time, in the order of the takes.
	Commit() error
}

// MostWorkers is where one framing core stops keeping up, and bounds memory.
const MostWorkers = 10

// workers is one more than the cores, to use the time that another spends waiting.
func workers() int { return min(runtime.GOMAXPROCS(0)+1, MostWorkers) }

// RunJobs makes a job for each core, runs them, and returns the error of the earliest batch that has one.
// A panic goes on in the goroutine that called RunJobs.
func RunJobs(ctx context.Context, newJob func(*Turn) Job) error {
	r := new(run)
	r.turnChanged.L = &r.turnMutex
	turns := make([]Turn, workers())
	jobs := make([]Job, len(turns))
	for i := range turns {
		turns[i].run = r
		jobs[i] = newJob(&turns[i])
	}
	ended := make(chan *crash.Panic, len(jobs))
	for i, job := range jobs {
		go func() { ended <- crash.Catch(func() { r.work(ctx, job, &turns[i]) }) }()
	}
	for range jobs {
		if caught := <-ended; caught != nil {
			r.endTurn(caught)
			panic(caught) // at once, since the others may wait for a lock that it held
		}
	}
	return r.err
}

type run struct {
	sourceMutex sync.Mutex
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
	// position changes with each entry, so it lies with its job and not beside the other turns.
	position *int64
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

func (r *run) work(ctx context.Context, job Job, turn *Turn) {
	for {
		err := r.take(ctx, job, turn)
		if errors.Is(err, errDrained) {
			return
		}
		if err == nil {
			err = job.Work()
		}
		if turn.Wait() != nil {
			return
		}
		if err == nil {
			err = job.Commit()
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

func (r *run) take(ctx context.Context, job Job, turn *Turn) error {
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
		err = job.Take()
	}
	r.drained = err != nil
	if errors.Is(err, io.EOF) {
		return errDrained
	}
	turn.batch = r.taken
	r.taken++
	return err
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

// Package pipeline carries entries from a source to a sink on every core.
//
// Each goroutine takes the next batch from the source, which frames it, works
// through the batch on its own, and then waits for its turn to commit. Commits
// happen in source order, so output never depends on the number of cores, and
// the error returned is always that of the earliest entry at fault.
package pipeline

import (
	"bytes"
	"context"
	"errors"

	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/internal/base/budget"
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

// Run sends all the entries of src to sink. A panic in either goes on in the goroutine that called Run.
func Run(ctx context.Context, src rdb.Source, sink Sink) error {
	var (
		jobs  []*entryJob
		taken int64
	)
	err := RunJobs(ctx, func(turn *Turn) Job {
		job := &entryJob{src: src, taken: &taken, turn: turn}
		turn.position = &job.position
		job.Worker, jobs = sink.NewWorker(turn), append(jobs, job)
		return job
	})
	for _, job := range jobs {
		job.batch.Reset()
	}
	return err
}

// Position returns how many entries of the source come before the one that is being put.
func (t *Turn) Position() int64 { return *t.position }

type entryJob struct {
	Worker
	src rdb.Source
	// taken counts the entries of all jobs.
	taken    *int64
	position int64
	turn     *Turn
	batch    rdb.Batch

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

func (j *entryJob) Take() error {
	err := j.src.ReadBatch(&j.batch)
	j.position = *j.taken
	*j.taken += int64(len(j.batch.Entries))
	return err
}

func (j *entryJob) Work() error {
	for i := range j.batch.Entries {
		e := &j.batch.Entries[i]
		if isTooLargeForAll(e.Value.Size()) {
			if err := j.turn.Wait(); err != nil {
				return err
			}
		}
		if err := j.Put(e); err != nil {
			if j.turn.Wait() == nil { // or else err may be another job's
				blame(e, err)
			}
			return err
		}
		j.position++
	}
	return nil
}

// isTooLargeForAll reports whether the memory budget has no room for every worker to hold such a value and what it becomes.
func isTooLargeForAll(size int64) bool {
	const small, percentOfHeap = 1 << 20, 80
	return size > small && !budget.Default().Fits(percentOfHeap, 2*size*int64(workers()))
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

package restore

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const (
	// maxRefusals ends a restore: a server that refuses so many writes will refuse the rest.
	maxRefusals = 100
	// evictionWatch is how often the server is asked whether it evicts.
	evictionWatch = 100 * time.Millisecond
)

var errGaveUp = errors.New("the server refuses writes or evicts keys")

// A writing is the second pass.
type writing struct {
	*Plan
	tally  tally
	pacer  pacer
	result Result

	mu sync.Mutex
	// again holds the groups that met an existing key, to be sent key by key, and the removal of keys that failed half way.
	again []resend
}

type resend struct {
	shard *shard
	db    int
	batch *batch
}

// A tally counts replies, from every link's goroutine.
type tally struct {
	written, skipped, expired atomic.Int64
	giveUp                    context.CancelCauseFunc

	mu       sync.Mutex
	refusals WriteError
}

func (t *tally) refuse(describe func() string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusals.examples.add(describe)
	if t.refusals.Refused++; t.refusals.Refused >= maxRefusals {
		t.giveUp(errGaveUp)
	}
}

// Write sends the data. The result says how far it came, after an error too.
func (p *Plan) Write(ctx context.Context) (Result, error) {
	evictedBefore, err := p.server.Evicted()
	if err != nil {
		return Result{}, err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &writing{Plan: p, tally: tally{giveUp: stop}, pacer: pacer{rate: p.options.Rate}, result: Result{Existed: p.existing}}
	w.result.Losses.Merge(p.losses)
	var watcher sync.WaitGroup
	if !p.options.AllowEviction {
		watcher.Go(func() { p.server.stopOnEviction(running, evictedBefore, stop) })
	}
	err = w.run(running)
	err = cmp.Or(p.server.drain(), err)
	stop(nil)
	watcher.Wait()

	result := w.result
	result.Keys, result.Skipped, result.Expired = w.tally.written.Load(), w.tally.skipped.Load(), w.tally.expired.Load()
	if errors.Is(context.Cause(running), errGaveUp) && (errors.Is(err, context.Canceled) || errors.Is(err, errGaveUp)) {
		err = nil // the reason follows
	}
	evicted, infoErr := p.server.Evicted()
	if result.Evicted = max(evicted-evictedBefore, 0); result.Evicted > 0 && !p.options.AllowEviction {
		err = errors.Join(err, &EvictionError{result.Evicted})
	}
	if w.tally.refusals.Refused > 0 {
		err = errors.Join(err, &w.tally.refusals)
	}
	if err == nil && infoErr == nil && errors.Is(context.Cause(running), errGaveUp) {
		err = &EvictionError{1} // its statistics were reset since
	}
	if err = cmp.Or(err, infoErr); err == nil {
		result.Missing, err = p.countMissing(ctx)
	}
	return result, err
}

func (w *writing) run(ctx context.Context) error {
	for _, l := range w.libraries {
		if err := w.loadLibrary(l); err != nil {
			return err
		}
	}
	if w.tally.refusals.Refused > 0 {
		return nil // no key has been written yet, and Write names the library
	}
	var writers []*writer
	err := w.data.Run(ctx, pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		writers = append(writers, w.newWriter(ctx, turn))
		return writers[len(writers)-1]
	}))
	for _, each := range writers {
		w.result.Losses.Merge(each.adapter.Losses())
		w.result.Losses.Merge(each.plain.losses)
	}
	if err := cmp.Or(err, w.server.drain()); err != nil {
		return err
	}
	return w.sendAgain()
}

// Evicted returns the keys that all shards have evicted since they started.
func (s *Server) Evicted() (keys int64, err error) {
	for _, sh := range s.shards {
		infos, err := sh.infos()
		if err != nil {
			return 0, err
		}
		for _, info := range infos {
			keys += info.Int("evicted_keys")
		}
	}
	return keys, nil
}

func (s *Server) stopOnEviction(ctx context.Context, before int64, stop context.CancelCauseFunc) {
	for retry.Sleep(ctx, evictionWatch) {
		// A server that cannot answer fails the writes too.
		if keys, err := s.Evicted(); err == nil && keys > before {
			stop(errGaveUp)
		}
	}
}

// send writes a batch, and counts the replies as they come.
func (w *writing) send(sh *shard, db int, b *batch) error {
	var refusal string // within a transaction
	return b.sendOver(sh.link, func(c command, r live.Reply) {
		switch isGroup := c.group != (span{}); {
		case c.role == queued:
			refusal = cmp.Or(refusal, r.Failure)
		case c.role == commits:
			w.countTransaction(sh, db, c.key, r, refusal)
			refusal = ""
		case isGroup && (r.Failed() || r.Number == 0 && w.options.OnConflict != Replace):
			w.sendLater(resend{sh, db, singly(b.bytes(c.group), w.options)})
		case r.IsNull || r.FailedWith("BUSYKEY"):
			w.metExisting(db, b.bytes(c.name))
		case r.Failed():
			w.tally.refuse(func() string { return describeKey(db, b.bytes(c.name)) + ": " + r.Failure })
		default:
			w.tally.written.Add(int64(c.keys))
		}
	})
}

func (w *writing) metExisting(db int, name []byte) {
	if w.options.OnConflict == Skip {
		w.tally.skipped.Add(1)
		return
	}
	w.tally.refuse(func() string { return describeKey(db, name) + ": another client has made it since the check" })
}

func (w *writing) sendLater(r resend) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.again = append(w.again, r)
}

func (w *writing) sendAgain() error {
	w.mu.Lock()
	again := w.again
	w.again = nil
	w.mu.Unlock()
	for _, r := range again {
		if err := r.shard.link.use(r.db); err != nil {
			return err
		}
		if err := w.send(r.shard, r.db, r.batch); err != nil {
			return err
		}
	}
	return nil
}

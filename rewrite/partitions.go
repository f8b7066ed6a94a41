package rewrite

import (
	"bytes"
	"context"
	"errors"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/spool"
	"github.com/rdbtool/rdbtool/internal/keyspace"
	"github.com/rdbtool/rdbtool/internal/keyspace/partition"
	"github.com/rdbtool/rdbtool/rdb"
)

// Data that exceeds the budget is replayed in partitions. One pass over the commands finds the keys that they
// tie together. A second deals them out, with the keys of the base that they name, to a stream for each partition.
// Each is then replayed alone, and its keys go to another temporary file. The lead comes last. It has seen every
// flush and SWAPDB, so it is the replay that the result asks about the untouched keys of the base.

// runPartitions is run for a strategy that has a plan. It leaves the lead's own keys in its keyspace.
func (r *replay) runPartitions(ctx context.Context) (*Summary, error) {
	s := r.strategy
	summary, err := r.deal(ctx)
	if err != nil {
		return nil, err
	}
	if r.undo != nil {
		r.undo.total.exchange = keyspace.NewExchange(s.input.file)
	}
	// After an error, the other partitions only look for an earlier one.
	var failure error
	stopAt, size := int64(math.MaxInt64), int64(0)
	for turn := 1; turn <= s.plan.Count; turn++ {
		index, p := turn%s.plan.Count, r
		if index != partition.Lead {
			p = r.sibling()
		}
		p.ks.SizeElsewhere = size
		err := p.runPartition(ctx, index, stopAt)
		if err == nil && failure == nil && p != r && !s.plan.HasClaims() {
			size = p.ks.Size()
			err = p.finishPartition(summary)
			r.addFindings(p)
		}
		switch {
		case err == nil:
		case errors.Is(err, keyspace.ErrOverBudget):
			return nil, p.overBudget(err)
		case !fault.Has[*CommandError](err):
			return nil, err
		case !s.plan.HasClaims(): // Otherwise it may come of the keys that were missing.
			failure, stopAt = err, p.order
		}
	}
	if s.plan.HasClaims() {
		return nil, errAgain
	}
	return summary, failure
}

// runPartition loads the keys of a partition, and applies its commands up to before an order.
func (r *replay) runPartition(ctx context.Context, index int, stopAt int64) error {
	streams := r.strategy.input.streams[index]
	r.index = index
	r.ks.HoldOnly(r.strategy.plan, index)
	if r.undo != nil {
		if err := r.undo.startPartition(streams.backup); err != nil {
			return err
		}
	}
	err := eachStored(streams.base, func(e *rdb.Entry) error {
		if err := r.load(&heldEntry{Entry: e, needed: e.Kind == rdb.KindKey}); err != nil {
			return r.inBase(err)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	r.loaded = nil // The filter of names tells them.
	return r.applyAll(ctx, func(sink commandSink) error { return r.eachDealt(streams.commands, stopAt, sink) })
}

// finishPartition moves the keys of any but the lead to the temporary file.
func (r *replay) finishPartition(summary *Summary) error {
	if r.undo != nil {
		return r.undo.finishPartition(summary)
	}
	return r.fit(summary, &r.strategy.data)
}

// overBudget explains why a partition does not fit.
func (r *replay) overBudget(cause error) error {
	s := r.strategy
	e := &MemoryError{Limit: int64(s.budget)}
	key, size := r.ks.Heaviest()
	isAlone, others := size > s.budget.Heap()/4, r.ks.Size()-r.ks.SizeElsewhere-size
	// If half of the room is free, what one command was about to build is to blame.
	if at, ok := errors.AsType[*CommandError](cause); ok && at.Key != nil && s.budget.Fits(percentInPartition/2, 0) {
		if key.DB != at.DB || !bytes.Equal(key.Name, at.Key) {
			others += size
		}
		key, isAlone = keyspace.Key{DB: at.DB, Name: at.Key}, true
	}
	switch {
	case r.undo != nil && r.undo.total.reportSize() > s.budget.Heap()/4:
		e.what = tooLargeReport
	case key.Name == nil:
	case isAlone:
		e.Key, e.what = Key(key), tooLargeKey
	case s.plan.IsTied(key.Name):
		e.Key, e.what = Key(key), tooLargeGroup
	}
	// A large key or report is only to blame once it has had the room nearly to itself.
	e.isCrowded = r.index != partition.Lead && (others > s.budget.Heap()/32 || !isAlone && e.what != tooLargeReport)
	return e
}

// explainBudget is overBudget for an error from the last steps of a replay, which only the lead takes.
func (r *replay) explainBudget(err error) error {
	if r.strategy.plan != nil && errors.Is(err, keyspace.ErrOverBudget) {
		return r.overBudget(err)
	}
	return err
}

func eachStored(stream *spool.Stream, visit func(*rdb.Entry) error) error {
	var e rdb.Entry
	return stream.Each(func(record spool.Record) error {
		keyspace.ParseEntry(record, &e)
		return visit(&e)
	})
}

package prepare

import (
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A worker takes entries through the steps of a stream.
type worker struct {
	adjuster adjuster
	merge    *merger
	turn     *pipeline.Turn
	// overruled is nil, or marks the keys that another of their name replaces. Proofs sums up those that were met.
	overruled *pipeline.Marks
	proofs    uint64
	identity  []byte
	// verify decodes each value. Without a checksum, damage would otherwise be copied and given one.
	verify     bool
	adapter    *rdb.Adapter
	names, out pipeline.Worker // either may be nil
	tally      Tally
	// target is nil if the entries stay in their own version.
	target *rdb.Target
	// dropsEmptySearchData is set unless the output is a plain copy of one RDB.
	dropsEmptySearchData bool

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind == rdb.KindModuleAux && w.dropsEmptySearchData && module.IsEmptySearchData(e) {
		w.tally.Losses.Add(rdb.LossEmptySearchData, e)
		return nil
	}
	if keep, err := w.adjuster.pick(e); !keep || err != nil {
		return err
	}
	if position := w.turn.Position(); w.overruled != nil && w.overruled.Has(position) {
		w.identity = pipeline.AppendIdentity(w.identity[:0], e.Kind, e.DB, e.Key)
		w.proofs += pipeline.Proof(position, w.identity)
		w.tally.Overruled++
		return nil
	}
	if keep, err := w.merge.keeps(e, w.turn); !keep || err != nil {
		return err
	}
	if w.names != nil {
		if err := w.names.Put(e); err != nil || w.out == nil {
			return err
		}
	}
	if keep, err := w.adjuster.expire(e); !keep || err != nil {
		return err
	}
	if w.verify {
		if err := e.Value.Check(); err != nil {
			return err
		}
	}
	if keep, err := w.adapter.Adapt(e); !keep || err != nil {
		return err
	}
	if w.target != nil && e.Kind == rdb.KindKey && e.Value.Encoding() == rdb.EncodingModule {
		if err := module.Fit(&e.Value, *w.target); err != nil {
			return fmt.Errorf("key %.200q: %w", e.Key, err)
		}
	}
	if e.Kind == rdb.KindKey {
		w.tally.Keys++
		w.tally.HighestDB = max(w.tally.HighestDB, e.DB)
	}
	return w.out.Put(e)
}

func (w *worker) Commit() error {
	if w.names != nil {
		if err := w.names.Commit(); err != nil || w.out == nil {
			return err
		}
	}
	return w.out.Commit()
}

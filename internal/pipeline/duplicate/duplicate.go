// Package duplicate finds keys that occur more than once, which a server refuses
// to load. It keeps a hash of each key, and confirms suspects on their names.
package duplicate

import (
	"context"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/spill"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A Finder is a sink that notes the keys of any number of passes, one after another.
type Finder struct {
	seed uint64
	// sets go to the workers in turn, so that no two of one pass share one.
	sets    []*duphash.SpillingSet
	workers int
	// names has the keys that may be repeats: all of them if keepsNames is set, or else those of a second pass.
	names      spill.Grouper
	keepsNames bool
}

// NewFinder returns a finder, which must be closed. With keepNames, it keeps the
// names, most of them in a temporary file, and needs no second pass.
func NewFinder(keepNames bool) *Finder { return &Finder{seed: rand.Uint64(), keepsNames: keepNames} }

// Close removes any temporary files.
func (f *Finder) Close() {
	for _, set := range f.sets {
		set.Close()
	}
	f.names.Close()
}

func (f *Finder) hash(e *rdb.Entry) uint64 { return duphash.OfKey(f.seed, e.DB, e.Key) }

// NewWorker implements pipeline.Sink.
func (f *Finder) NewWorker(*pipeline.Turn) pipeline.Worker {
	if len(f.sets) < pipeline.MostWorkers {
		f.sets = append(f.sets, new(duphash.SpillingSet))
	}
	w := &worker{nameKeeper: nameKeeper{finder: f}, set: f.sets[f.workers%pipeline.MostWorkers]}
	f.workers++
	return w
}

type nameKeeper struct {
	finder   *Finder
	identity []byte
	batch    spill.Batch
}

func (k *nameKeeper) keep(e *rdb.Entry) {
	k.identity = pipeline.AppendIdentity(k.identity[:0], e.Kind, e.DB, e.Key)
	k.batch.Add(k.identity, nil)
}

func (k *nameKeeper) Commit() error {
	k.finder.names.Take(&k.batch)
	return nil
}

type worker struct {
	nameKeeper
	set   *duphash.SpillingSet
	flood duphash.Flood

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

// mostRepeats of one key end the pass with an [*Error].
const mostRepeats = 1000

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		return nil
	}
	hash := w.finder.hash(e)
	w.set.Add(hash)
	if w.flood.Times(hash, e.DB, e.Key) > mostRepeats {
		return &Error{Keys: 1, First: []Repeat{{e.DB, string(e.Key), mostRepeats}}, Stopped: true}
	}
	if w.finder.keepsNames {
		w.keep(e)
	}
	return nil
}

// Repeats returns the keys that were seen more than once, or nil. Only if there are
// suspects does it call again, which must send the same keys once more.
func (f *Finder) Repeats(ctx context.Context, again func(pipeline.Sink) error) (repeats *Error, err error) {
	suspects, err := duphash.Repeated(f.sets)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	if !f.keepsNames {
		if err := again(f.keepSuspects(suspects)); err != nil {
			return nil, err
		}
	}
	return count(ctx, &f.names)
}

// keepSuspects returns a sink that keeps the names with these hashes or, where it is quicker, all.
func (f *Finder) keepSuspects(suspects []uint64) pipeline.Sink {
	const worthSearching = 1 << 16
	if len(suspects) > worthSearching {
		suspects = nil
	}
	slices.Sort(suspects)
	return pipeline.SinkFunc(func(*pipeline.Turn) pipeline.Worker {
		k := &nameKeeper{finder: f}
		return pipeline.Funcs{OnCommit: k.Commit, OnPut: func(e *rdb.Entry) error {
			if _, suspect := slices.BinarySearch(suspects, f.hash(e)); e.Kind == rdb.KindKey && (suspect || suspects == nil) {
				k.keep(e)
			}
			return nil
		}}
	})
}

// Refuse has run send the entries of the source of this name to sink, and fails with an [*Error] if a key comes twice.
func Refuse(ctx context.Context, name string, rereadable bool, run func(pipeline.Sink) error, sink pipeline.Sink) error {
	finder := NewFinder(!rereadable)
	defer finder.Close()
	if err := run(pipeline.Tee(finder, sink)); err != nil {
		return err
	}
	repeats, err := finder.Repeats(ctx, run)
	if repeats != nil {
		return fault.InFile(name, repeats)
	}
	return err
}

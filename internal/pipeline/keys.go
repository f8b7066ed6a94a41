package pipeline

import (
	"context"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// EachKey returns a sink that calls put for each key, on all cores at once, with a value that is the worker's own.
// Commit, which may be nil, gets that value at the end of each batch, in source order.
func EachKey[T any](put func(own *T, e *rdb.Entry) error, commit func(own *T) error) Sink {
	return SinkFunc(func(*Turn) Worker {
		own := new(T)
		worker := Funcs{OnPut: func(e *rdb.Entry) error {
			if e.Kind != rdb.KindKey {
				return nil
			}
			return put(own, e)
		}}
		if commit != nil {
			worker.OnCommit = func() error { return commit(own) }
		}
		return worker
	})
}

// CheckValues is a sink that decodes every value.
var CheckValues Sink = SinkFunc(func(*Turn) Worker { return Funcs{OnPut: func(e *rdb.Entry) error { return e.Value.Check() }} })

// CountKeys returns a sink that tells add of the keys of each database, in portions and in source order.
func CountKeys(add func(db int, count private.KeyCount)) Sink {
	type run struct {
		db int
		private.KeyCount
	}
	return EachKey(func(runs *[]run, e *rdb.Entry) error {
		if n := len(*runs); n == 0 || (*runs)[n-1].db != e.DB {
			*runs = append(*runs, run{db: e.DB})
		}
		(*runs)[len(*runs)-1].Add(e.HasExpiry)
		return nil
	}, func(runs *[]run) error {
		for _, r := range *runs {
			add(r.db, r.KeyCount)
		}
		*runs = (*runs)[:0]
		return nil
	})
}

// TotalKeys returns a sink that adds the number of keys to total.
func TotalKeys(total *int64) Sink {
	return CountKeys(func(_ int, count private.KeyCount) { *total += count.Keys })
}

// Entries are keys in memory. As a source they are used up.
type Entries []rdb.Entry

// Version implements rdb.Source.
func (*Entries) Version() rdb.Version { return rdb.Version{} }

// ReadBatch implements rdb.Source.
func (e *Entries) ReadBatch(b *rdb.Batch) error {
	const perBatch = 256
	b.Reset()
	if len(*e) == 0 {
		return io.EOF
	}
	n := min(len(*e), perBatch)
	b.Entries, *e = append(b.Entries, (*e)[:n]...), (*e)[n:]
	return nil
}

// Run sends them to a sink, and does not use them up.
func (e Entries) Run(ctx context.Context, sink Sink) error {
	return Run(ctx, &e, sink)
}

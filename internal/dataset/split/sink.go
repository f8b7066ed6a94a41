package split

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// DatabaseError reports a key outside database 0, which only Valkey 9 and later hold in a cluster.
type DatabaseError struct {
	Key []byte
	DB  int
}

func (e *DatabaseError) Error() string {
	return fmt.Sprintf("key %.200q is in database %d, and a cluster has only database 0", e.Key, e.DB)
}

// Is makes it an error about the data.
func (*DatabaseError) Is(target error) bool { return target == fault.ErrData }

// SlotError reports a key whose slot has no owner.
type SlotError struct{ Key []byte }

func (e *SlotError) Error() string {
	return fmt.Sprintf("key %.200q is in slot %d, which no listed primary owns", e.Key, checksum.Slot(e.Key))
}

// Is makes it an error about the data.
func (*SlotError) Is(target error) bool { return target == fault.ErrData }

// Write adds an RDB for each shard to folder, and counts their keys in the layout.
// What is not a key, such as a function, goes to every shard.
func (l *Layout) Write(ctx context.Context, folder storage.Folder, stream *convert.Stream, options rdb.WriterOptions) error {
	s := &sink{layout: l, manyDatabases: stream.Target.Has(rdb.FeatureClusterDatabases)}
	// A file is open only during its own call, so the calls nest.
	var openRest func() error
	openRest = func() error {
		if len(s.writers) == len(l.Shards) {
			return stream.Run(ctx, s)
		}
		return folder.WriteFile(l.Shards[len(s.writers)].File, func(out io.Writer) error {
			w, err := rdb.NewWriter(out, options)
			if err != nil {
				return err
			}
			s.writers = append(s.writers, w)
			if err := openRest(); err != nil {
				return err
			}
			return w.Close()
		})
	}
	return openRest()
}

type sink struct {
	layout        *Layout
	writers       []*rdb.Writer
	manyDatabases bool
}

func (s *sink) NewWorker(turn *pipeline.Turn) pipeline.Worker {
	w := &worker{sink: s, turn: turn, keys: make([]int64, len(s.writers))}
	w.encoder = pipeline.Writers.NewEncoder(s.writers[0], w)
	return w
}

const (
	everyShard = -1
	mostHeld   = 1 << 20
)

// worker holds a batch's records in one buffer, so that its memory does not grow with the shards.
type worker struct {
	*sink
	turn    *pipeline.Turn
	encoder pipeline.RDBEncoder
	keys    []int64

	place  place // of what the encoder holds
	held   []byte
	pieces []piece
}

type place struct{ shard, db int }

type piece struct {
	place
	size int
}

func (w *worker) Put(e *rdb.Entry) error {
	at := place{everyShard, rdb.NoDB}
	if e.Kind == rdb.KindKey {
		if pool := w.layout.pool; pool != nil && e.DB != pool.DB {
			return &PoolDatabaseError{bytes.Clone(e.Key), e.DB, pool.DB}
		} else if pool == nil && e.DB != 0 && !w.manyDatabases {
			return &DatabaseError{bytes.Clone(e.Key), e.DB}
		}
		if at = (place{w.layout.shardOf(e.Key), e.DB}); at.shard < 0 {
			return &SlotError{bytes.Clone(e.Key)}
		}
		w.keys[at.shard]++
		w.encoder.CountFor(w.writers[at.shard])
	}
	if at != w.place {
		if err := w.encoder.Flush(); err != nil {
			return err
		}
		w.place = at
	}
	return w.encoder.Encode(e)
}

// Write receives the encoder's bytes.
func (w *worker) Write(p []byte) (int, error) {
	w.held, w.pieces = append(w.held, p...), append(w.pieces, piece{w.place, len(p)})
	if len(w.held) < mostHeld {
		return len(p), nil
	}
	if err := w.turn.Wait(); err != nil {
		return 0, err
	}
	return len(p), w.writeHeld()
}

func (w *worker) writeHeld() error {
	rest := w.held
	for _, p := range w.pieces {
		writers := w.writers
		if p.shard != everyShard {
			writers = writers[p.shard : p.shard+1]
		}
		for _, writer := range writers {
			if err := pipeline.Writers.WriteEncoded(writer, p.db, rest[:p.size]); err != nil {
				return err
			}
		}
		rest = rest[p.size:]
	}
	w.held, w.pieces = w.held[:0], w.pieces[:0]
	return nil
}

func (w *worker) Commit() error {
	if err := w.encoder.Flush(); err != nil {
		return err
	}
	for shard, keys := range w.keys {
		w.layout.Shards[shard].Keys += keys
	}
	clear(w.keys)
	return w.writeHeld()
}

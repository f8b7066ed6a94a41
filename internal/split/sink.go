package split

import (
	"bytes"
	"fmt"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// PlacementError reports a key that has no place in the cluster.
type PlacementError struct {
	Key []byte
	// DB is not 0 if the key's database is the reason. Otherwise no node owns its slot.
	DB int
}

func (e *PlacementError) Error() string {
	if e.DB != 0 {
		return fmt.Sprintf("key %.200q is in database %d, and a cluster has only database 0", e.Key, e.DB)
	}
	return fmt.Sprintf("key %.200q is in slot %d, which no listed primary owns", e.Key, checksum.Slot(e.Key))
}

// Sink writes each key to the snapshot of its shard. What is not a key, such as a function, goes to all.
type Sink struct {
	// Keys counts the keys of each shard.
	Keys []int64

	layout        *Layout
	writers       []*rdb.Writer
	manyDatabases bool
}

// NewSink takes a writer for each shard, all with the same options.
// Without manyDatabases, a key outside database 0 is an error.
func NewSink(layout *Layout, writers []*rdb.Writer, manyDatabases bool) *Sink {
	return &Sink{Keys: make([]int64, len(writers)), layout: layout, writers: writers, manyDatabases: manyDatabases}
}

// NewWorker implements pipeline.Sink.
func (s *Sink) NewWorker(turn *pipeline.Turn) pipeline.Worker {
	w := &worker{Sink: s, turn: turn, keys: make([]int64, len(s.writers))}
	w.encoder = s.writers[0].NewEncoder(w)
	return w
}

const (
	everyShard = -1
	mostHeld   = 1 << 20
)

// worker holds a batch's records in one buffer, so that its memory does not grow with the shards.
type worker struct {
	*Sink
	turn    *pipeline.Turn
	encoder *rdb.Encoder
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
		if e.DB != 0 && !w.manyDatabases {
			return &PlacementError{bytes.Clone(e.Key), e.DB}
		}
		if at = (place{w.layout.shardOf(e.Key), e.DB}); at.shard < 0 {
			return &PlacementError{Key: bytes.Clone(e.Key)}
		}
		w.keys[at.shard]++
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
			if err := writer.WriteEncoded(p.db, rest[:p.size]); err != nil {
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
		w.Keys[shard] += keys
	}
	clear(w.keys)
	return w.writeHeld()
}

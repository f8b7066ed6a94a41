package pipeline

import (
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

// SinkFunc makes a Sink of its NewWorker method.
type SinkFunc func(turn *Turn) Worker

// NewWorker calls f.
func (f SinkFunc) NewWorker(turn *Turn) Worker { return f(turn) }

// Funcs makes a Worker of two functions. OnCommit may be nil.
type Funcs struct {
	OnPut    func(*rdb.Entry) error
	OnCommit func() error
}

// Put calls OnPut.
func (f Funcs) Put(e *rdb.Entry) error { return f.OnPut(e) }

// Commit calls OnCommit.
func (f Funcs) Commit() error {
	if f.OnCommit == nil {
		return nil
	}
	return f.OnCommit()
}

// Serial returns a sink that calls put for one entry at a time, in source order.
func Serial(put func(*rdb.Entry) error) Sink {
	return SinkFunc(func(turn *Turn) Worker {
		return Funcs{OnPut: func(e *rdb.Entry) error {
			if err := turn.Wait(); err != nil {
				return err
			}
			return put(e)
		}}
	})
}

// Tee returns a sink that gives each entry to all the sinks, in the order given.
func Tee(sinks ...Sink) Sink {
	return SinkFunc(func(turn *Turn) Worker {
		workers := make(teeWorker, len(sinks))
		for i, sink := range sinks {
			workers[i] = sink.NewWorker(turn)
		}
		return workers
	})
}

type teeWorker []Worker

func (t teeWorker) Put(e *rdb.Entry) error {
	for _, w := range t {
		if err := w.Put(e); err != nil {
			return err
		}
	}
	return nil
}

func (t teeWorker) Commit() error {
	for _, w := range t {
		if err := w.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Encoder turns entries into bytes. It holds them back until Flush, or until
// they are too many to hold.
type Encoder interface {
	Encode(e *rdb.Entry) error
	Flush() error
}

// Encode returns a sink with one encoder per worker. It passes their bytes to
// write in source order, with the database of the keys in them, or rdb.NoDB
// before the first key of a batch. The bytes of one entry may come in pieces.
func Encode[E Encoder](newEncoder func(io.Writer) E, write func(db int, p []byte) error) Sink {
	return SinkFunc(func(turn *Turn) Worker {
		w := &encodeWorker{turn: turn, write: write, db: rdb.NoDB}
		w.encoder = newEncoder(w)
		return w
	})
}

// EncodeTo is Encode for formats that need no word between databases.
func EncodeTo[E Encoder](out io.Writer, newEncoder func(io.Writer) E) Sink {
	return Encode(newEncoder, func(_ int, p []byte) error {
		_, err := out.Write(p)
		return err
	})
}

type encodeWorker struct {
	turn    *Turn
	write   func(db int, p []byte) error
	encoder Encoder
	db      int
}

func (w *encodeWorker) Put(e *rdb.Entry) error {
	if e.Kind == rdb.KindKey && e.DB != w.db {
		if err := w.encoder.Flush(); err != nil {
			return err
		}
		w.db = e.DB
	}
	return w.encoder.Encode(e)
}

func (w *encodeWorker) Commit() error {
	err := w.encoder.Flush()
	w.db = rdb.NoDB
	return err
}

// Write receives the encoder's bytes.
func (w *encodeWorker) Write(p []byte) (int, error) {
	if err := w.turn.Wait(); err != nil {
		return 0, err
	}
	if err := w.write(w.db, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Step may change an entry, and says whether it goes on.
type Step func(e *rdb.Entry) (keep bool, err error)

// Filter returns a sink that passes entries through one step per worker, and on to next.
func Filter(newStep func(turn *Turn) Step, next Sink) Sink {
	return SinkFunc(func(turn *Turn) Worker { return &filterWorker{newStep(turn), next.NewWorker(turn)} })
}

type filterWorker struct {
	step Step
	Worker
}

func (w *filterWorker) Put(e *rdb.Entry) error {
	if keep, err := w.step(e); !keep || err != nil {
		return err
	}
	return w.Worker.Put(e)
}

// Discard is a sink that does nothing.
var Discard Sink = SinkFunc(func(*Turn) Worker { return Funcs{OnPut: func(*rdb.Entry) error { return nil }} })

// Writers lets several cores encode for one RDB.
var Writers = private.Take[private.Writers[rdb.Writer, rdb.Entry]]()

// RDBEncoder is an [Encoder] for an RDB.
type RDBEncoder = private.Encoder[rdb.Writer, rdb.Entry]

// ToRDB returns a sink that writes to w.
func ToRDB(w *rdb.Writer) Sink {
	return Encode(
		func(out io.Writer) RDBEncoder { return Writers.NewEncoder(w, out) },
		func(db int, p []byte) error { return Writers.WriteEncoded(w, db, p) })
}

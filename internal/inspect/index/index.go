// Package index lets a person look around in a data set. One pass fills it, and it answers questions meanwhile.
//
// A key takes 32 bytes of memory. Its name goes to a temporary file, and so does its value, unless
// that can be read again from the source.
package index

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options describe the data set.
type Options struct {
	// Version holds all the entries, and Target is the server on which memory is estimated.
	Version  rdb.Version
	Target   rdb.Target
	Prefixes prefix.Rules
	// RDB, if it is set, has each entry as a record at the entry's offset.
	RDB *io.SectionReader
}

// NoExpiry is the expiry time of a key that has none.
const NoExpiry = math.MaxInt64

type key struct {
	memory, expiresAt int64
	// record is an offset in the source, or the complement of one in the temporary file.
	record int64
	// labelEnd is where its label ends among those of its chunk. A label is the database, the type and the name.
	labelEnd uint32
	leaf     prefix.Leaf
}

// A chunk is the keys of one batch. It never changes.
type chunk struct {
	keys     []key
	labelsAt int64
}

// An Index is a sink for the entries of one pass.
type Index struct {
	options Options
	file    *os.File
	written int64 // belongs to the worker whose turn it is

	mutex      sync.Mutex
	tree       *prefix.Tree
	chunks     []chunk
	committed  int64 // bytes of the file
	otherThan0 bool
}

// New returns an empty index, which must be closed.
func New(options Options) (*Index, error) {
	file, err := fsys.CreateTemporary()
	if err != nil {
		return nil, err
	}
	return &Index{options: options, file: file, tree: prefix.NewTreeWithLeaves(options.Prefixes)}, nil
}

// Close removes the temporary file. Snapshots fail from then on.
func (x *Index) Close() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	_, x.chunks = x.file.Close(), nil // nothing in it is needed any more
}

// A Snapshot is the keys that an index had at one moment. It is safe for concurrent use.
type Snapshot struct {
	Root prefix.Group
	// HasOtherDBs is set if a key is outside database 0.
	HasOtherDBs bool

	version      rdb.Version
	source, file *io.SectionReader
	chunks       []chunk
}

// Snapshot returns the keys so far.
func (x *Index) Snapshot() *Snapshot {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return &Snapshot{
		Root: x.tree.Root(), HasOtherDBs: x.otherThan0, chunks: x.chunks,
		version: x.options.Version, source: x.options.RDB, file: io.NewSectionReader(x.file, 0, x.committed),
	}
}

// NewWorker implements pipeline.Sink.
func (x *Index) NewWorker(turn *pipeline.Turn) pipeline.Worker {
	return &worker{index: x, turn: turn, estimator: memory.New(x.options.Target), prefixes: x.tree.NewBatch()}
}

type worker struct {
	index     *Index
	turn      *pipeline.Turn
	estimator *memory.Estimator
	head      [copyHead]byte

	// These wait for the commit. Until then, a key's leaf is the number of its pattern, and copies count from the batch's first.
	prefixes       *prefix.Batch
	keys           []key
	labels, copies []byte
	copied         int64
	otherThan0     bool
}

func (w *worker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		return nil
	}
	size, err := w.estimator.Estimate(e)
	if err != nil {
		return err
	}
	k, totals := key{memory: size.Bytes, expiresAt: NoExpiry, record: e.Offset}, prefix.Totals{Keys: 1, Memory: size.Bytes}
	if e.HasExpiry {
		k.expiresAt, totals.WithTTL = min(e.ExpiresAt, NoExpiry-1), 1
	}
	if w.index.options.RDB == nil || e.Offset == 0 || len(e.Meta) > 0 {
		k.record = ^w.copied
		if err := w.copy(e); err != nil {
			return err
		}
	}
	w.labels = append(binary.AppendUvarint(w.labels, uint64(e.DB)<<typeBits|uint64(e.Value.Type())), e.Key...)
	k.labelEnd, k.leaf = uint32(len(w.labels)), prefix.Leaf(w.prefixes.Add(e.Key, totals))
	w.keys, w.otherThan0 = append(w.keys, k), w.otherThan0 || e.DB != 0
	return nil
}

const typeBits = 4

func parseLabel(label []byte) (db int, typ rdb.Type, name []byte) {
	head, size := binary.Uvarint(label)
	return int(head >> typeBits), rdb.Type(head & (1<<typeBits - 1)), label[size:]
}

// Write receives the bytes of a copy.
func (w *worker) Write(p []byte) (int, error) {
	const mostHeld = 1 << 20
	w.copied += int64(len(p))
	if len(w.copies)+len(p) <= mostHeld {
		w.copies = append(w.copies, p...)
		return len(p), nil
	}
	if err := w.turn.Wait(); err != nil {
		return 0, err
	}
	return len(p), w.flush(p)
}

// flush writes the copies that are held, and then more.
func (w *worker) flush(more []byte) error {
	for _, p := range [][]byte{w.copies, more} {
		if len(p) == 0 {
			continue
		}
		if _, err := w.index.file.Write(p); err != nil {
			return fmt.Errorf("write the index (TMPDIR chooses where): %w", err)
		}
		w.index.written += int64(len(p))
	}
	w.copies = w.copies[:0]
	return nil
}

func (w *worker) Commit() error {
	if len(w.keys) == 0 {
		return nil
	}
	if err := w.flush(w.labels); err != nil {
		return err
	}
	x := w.index
	c := chunk{keys: slices.Clone(w.keys), labelsAt: x.written - int64(len(w.labels))}
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.tree.Take(w.prefixes)
	for i := range c.keys {
		k := &c.keys[i]
		k.leaf = w.prefixes.Leaf(int(k.leaf))
		if k.record < 0 {
			k.record = ^(c.labelsAt - w.copied + ^k.record)
		}
	}
	x.chunks, x.committed, x.otherThan0 = append(x.chunks, c), x.written, x.otherThan0 || w.otherThan0
	w.keys, w.labels, w.copied = w.keys[:0], w.labels[:0], 0
	return nil
}

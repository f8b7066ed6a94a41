// Package digest computes what DEBUG DIGEST answers on Redis 7.2 and later, and on Valkey.
package digest

import (
	"crypto/sha1"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// DefaultMaxGaps takes a few seconds to hash.
const DefaultMaxGaps = 1 << 25

// Options says whose digest to compute.
type Options struct {
	// Fork matters where a hash field has an expiry time, which Valkey's digest leaves out.
	Fork rdb.Fork
	// MaxGaps limits the unused indexes in all arrays together. The digest
	// hashes each, so one huge index would otherwise take for ever.
	MaxGaps uint64
	// Now is the Unix millisecond against which keys are counted as expired. They are summed all the same.
	Now int64
}

// Digester is a [pipeline.Sink] that sums up the keys it is given.
type Digester struct {
	options Options
	gaps    atomic.Uint64
	workers []*worker
}

// New returns a digester of no keys.
func New(options Options) *Digester { return &Digester{options: options} }

// NewWorker implements [pipeline.Sink].
func (d *Digester) NewWorker(*pipeline.Turn) pipeline.Worker {
	w := &worker{Digester: d, room: make([]byte, 0, 128), databases: map[int]*Sum{}}
	d.workers = append(d.workers, w)
	return pipeline.Funcs{OnPut: w.put}
}

// Sum returns the digest, once the pipeline has ended.
func (d *Digester) Sum() Sum {
	databases := map[int]Sum{}
	for _, w := range d.workers {
		for db, keys := range w.databases {
			sum := databases[db]
			sum.xorSum(keys)
			databases[db] = sum
		}
	}
	var total Sum
	for _, db := range slices.Sorted(maps.Keys(databases)) {
		total.mixSum(numberSum(db))
		total.xorSum(new(databases[db]))
	}
	return total
}

// Expired counts the keys in the sum that a server would drop as it loads an RDB.
func (d *Digester) Expired() int64 {
	var n int64
	for _, w := range d.workers {
		n += w.expired
	}
	return n
}

type worker struct {
	*Digester
	databases map[int]*Sum
	expired   int64
	key       Sum
	room      []byte
	fields    fieldSums
}

var expirySum Sum = sha1.Sum([]byte("!!expire!!"))

func (w *worker) put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		return nil
	}
	w.key = Sum{}
	w.key.mix(e.Key)
	if err := w.value(&e.Value); err != nil {
		return err
	}
	if e.HasExpiry {
		w.key.xorSum(&expirySum)
	}
	if e.Expired(w.options.Now) {
		w.expired++
	}
	keys := w.databases[e.DB]
	if keys == nil {
		keys = new(Sum)
		w.databases[e.DB] = keys
	}
	keys.xor(w.key[:])
	return nil
}

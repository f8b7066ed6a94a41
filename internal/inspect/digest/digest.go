// Package digest computes what DEBUG DIGEST answers on Redis 7.2 and later, and on Valkey.
package digest

import (
	"crypto/sha1"
	"crypto/subtle"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Sum is a digest, whole or in the making.
type Sum [sha1.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

func (s *Sum) xorSum(other Sum) { subtle.XORBytes(s[:], s[:], other[:]) }

// xor adds data in a way that ignores order.
func (s *Sum) xor(data []byte) { s.xorSum(sha1.Sum(data)) }

// mix adds data in a way that depends on order.
func (s *Sum) mix(data []byte) { s.mixSum(sha1.Sum(data)) }

func (s *Sum) mixSum(other Sum) {
	s.xorSum(other)
	*s = sha1.Sum(s[:])
}

func numberSum(n int) Sum { return sha1.Sum(binary.BigEndian.AppendUint32(nil, uint32(n))) }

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
	w := &worker{Digester: d, databases: map[int]*Sum{}}
	d.workers = append(d.workers, w)
	return pipeline.Funcs{OnPut: w.put}
}

// Sum returns the digest, once the pipeline has ended.
func (d *Digester) Sum() Sum {
	databases := map[int]Sum{}
	for _, w := range d.workers {
		for db, keys := range w.databases {
			keys := *keys
			keys.xorSum(databases[db])
			databases[db] = keys
		}
	}
	var total Sum
	for _, db := range slices.Sorted(maps.Keys(databases)) {
		total.mixSum(numberSum(db))
		total.xorSum(databases[db])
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
}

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
		w.key.xor([]byte("!!expire!!"))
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

package report

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/rdb"
)

// A comparison is what two builders share to tell what grew. It keeps 16 bytes for each old key.
type comparison struct {
	prefixes *prefix.Comparison
	seed     uint64
	// sizes are spread by the top of their hash, and sorted once all are there.
	sizes [1 << sizeBucketBits][]keySize
	old   *Report
}

const sizeBucketBits = 14

type keySize struct {
	hash   uint64
	memory int64
}

// NewOldBuilder returns a builder for the data set that another is compared against.
func NewOldBuilder(options Options) *Builder {
	b := NewBuilder(options)
	b.comparison, b.side = &comparison{prefixes: prefix.NewComparison(options.Prefixes), seed: rand.Uint64()}, prefix.Old
	return b
}

// Next ends a builder from NewOldBuilder, and returns one whose report says what has changed since.
func (b *Builder) Next() *Builder {
	b.comparison.old = b.Report()
	for _, bucket := range b.comparison.sizes {
		slices.SortFunc(bucket, func(a, b keySize) int { return cmp.Compare(a.hash, b.hash) })
	}
	next := NewBuilder(b.options)
	next.comparison, next.side = b.comparison, prefix.New
	return next
}

func (w *worker) compare(e *rdb.Entry, memory int64) {
	c := w.builder.comparison
	hash := duphash.OfKey(c.seed, e.DB, e.Key)
	if w.builder.side == prefix.Old {
		w.sizes = append(w.sizes, keySize{hash, memory})
		return
	}
	bucket := c.sizes[hash>>(64-sizeBucketBits)]
	if i, found := slices.BinarySearchFunc(bucket, hash, func(s keySize, hash uint64) int { return cmp.Compare(s.hash, hash) }); found {
		w.kept++
		memory -= bucket[i].memory
	}
	if memory > 0 {
		w.byGrowth.offer(memory, &w.key)
	}
}

func (w *worker) commitComparison() {
	c := w.builder.comparison
	c.prefixes.Add(w.prefixes, w.builder.side)
	for _, size := range w.sizes {
		bucket := &c.sizes[size.hash>>(64-sizeBucketBits)]
		*bucket = append(*bucket, size)
	}
	w.sizes = w.sizes[:0]
}

package module

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/murmur"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	cuckooName    = "MBbloomCF"
	cuckooVersion = 4
	// fingerprints is how many there are: a slot is one byte, and 0 is free.
	fingerprints = 255
)

// CuckooSettings are the options of CF.RESERVE.
type CuckooSettings struct{ BucketSize, MaxIterations, Expansion uint64 }

// StandardCuckoo has RedisBloom's standard settings.
var StandardCuckoo = CuckooSettings{BucketSize: 2, MaxIterations: 20, Expansion: 1}

func (s CuckooSettings) isSound() bool {
	return s.BucketSize > 0 && max(s.BucketSize, s.MaxIterations, s.Expansion) <= math.MaxUint16
}

// Cuckoo is a cuckoo filter of RedisBloom.
type Cuckoo struct {
	CuckooSettings
	// SizeIsAssumed is set by replay for a filter that it has created without knowing the server's settings.
	SizeIsAssumed bool

	items, deletes uint64
	// tables are the sub-filters, oldest first, each of whole buckets.
	tables [][]byte
}

func decodeCuckoo(r *reader) Content {
	tables, buckets := r.count(), r.uint()
	c := &Cuckoo{CuckooSettings: StandardCuckoo, items: r.uint()}
	if r.version >= cuckooVersion {
		c.deletes, c.CuckooSettings = r.uint(), CuckooSettings{r.uint(), r.uint(), r.uint()}
	}
	for range tables {
		c.tables = append(c.tables, r.grid(r.uintSince(cuckooVersion, buckets), c.BucketSize, 1))
	}
	if r.require(tables > 0 && c.isSound()) {
		r.require(c.buckets(c.tables[0]) == buckets)
	}
	return c
}

func (c *Cuckoo) buckets(table []byte) uint64 { return uint64(len(table)) / c.BucketSize }

func (c *Cuckoo) bucket(table []byte, hash uint64) []byte {
	return table[hash%c.buckets(table)*c.BucketSize:][:c.BucketSize]
}

func cuckooHash(item []byte) (hash uint64, fingerprint byte) {
	hash = murmur.Sum64(item, 0)
	return hash, byte(hash%fingerprints + 1)
}

func otherHash(hash uint64, fingerprint byte) uint64 { return hash ^ uint64(fingerprint)*0x5BD1E995 }

// slot returns the first slot that holds wanted in a fingerprint's two buckets of a table, or nil.
func (c *Cuckoo) slot(table []byte, hash uint64, fingerprint, wanted byte) *byte {
	for _, h := range [...]uint64{hash, otherHash(hash, fingerprint)} {
		bucket := c.bucket(table, h)
		if i := bytes.IndexByte(bucket, wanted); i >= 0 {
			return &bucket[i]
		}
	}
	return nil
}

// newestSlot is slot for the newest table that has one.
func (c *Cuckoo) newestSlot(hash uint64, fingerprint, wanted byte) *byte {
	for _, table := range slices.Backward(c.tables) {
		if slot := c.slot(table, hash, fingerprint, wanted); slot != nil {
			return slot
		}
	}
	return nil
}

// Has implements Filter.
func (c *Cuckoo) Has(item []byte) bool {
	hash, fingerprint := cuckooHash(item)
	return c.newestSlot(hash, fingerprint, fingerprint) != nil
}

// Load takes the error rate of one full sub-filter for the planned one.
func (c *Cuckoo) Load() Load {
	rate := func(share float64) float64 { return 1 - math.Pow(1-share/fingerprints, 2*float64(c.BucketSize)) }
	load := Load{Items: c.items, Growths: len(c.tables) - 1, PlannedErrorRate: rate(1)}
	for _, table := range c.tables {
		used := len(table) - bytes.Count(table, []byte{0})
		load.Capacity += uint64(len(table))
		load.ErrorRate += (1 - load.ErrorRate) * rate(float64(used)/float64(len(table)))
	}
	return load
}

// View implements Content.
func (c *Cuckoo) View() View {
	return View{Title: "cuckoo filter", Facts: append(c.Load().facts(),
		Fact{"expansion", uintCell(c.Expansion)}, Fact{"buckets", uintCell(c.buckets(c.tables[0]))}, Fact{"bucket_size", uintCell(c.BucketSize)},
		Fact{"max_iterations", uintCell(c.MaxIterations)}, Fact{"deletes", uintCell(c.deletes)})}
}

func (c *Cuckoo) parts(yield PartFunc) error {
	sum := sha256.New()
	sum.Write(fmt.Append(nil, c.CuckooSettings, c.deletes))
	for _, table := range c.tables {
		sum.Write(fmt.Append(nil, ";", len(table), ";"))
		sum.Write(table)
	}
	yield(PartValue, nil, fmt.Appendf(nil, "cuckoo filter, items %d, capacity %d, hash %.12x", c.items, c.Size(), sum.Sum(nil)))
	return nil
}

// Encode implements Editable.
func (c *Cuckoo) Encode() (rdb.Value, error) {
	var w writer
	w.uint(uint64(len(c.tables)), c.buckets(c.tables[0]), c.items, c.deletes, c.BucketSize, c.MaxIterations, c.Expansion)
	for _, table := range c.tables {
		w.uint(c.buckets(table))
		w.text(table)
	}
	return rdb.NewModuleValue(cuckooName, cuckooVersion, w)
}

// Clone implements Editable.
func (c *Cuckoo) Clone() Editable {
	clone := *c
	clone.tables = nil
	for _, table := range c.tables {
		clone.tables = append(clone.tables, bytes.Clone(table))
	}
	return &clone
}

// Size implements Editable.
func (c *Cuckoo) Size() (size int64) {
	for _, table := range c.tables {
		size += int64(len(table))
	}
	return size
}

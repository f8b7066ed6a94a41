package module

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// NewCuckoo returns an empty filter. The capacity must be at least the size of a bucket.
func NewCuckoo(capacity uint64, settings CuckooSettings, allocate Allocator) (*Cuckoo, error) {
	powerOfTwo := func(n uint64) uint64 { return 1 << bits.Len64(n-1) } // and 0 for 0
	settings.Expansion = powerOfTwo(settings.Expansion)
	table, err := allocate(float64(powerOfTwo(capacity/settings.BucketSize)) * float64(settings.BucketSize))
	return &Cuckoo{CuckooSettings: settings, tables: [][]byte{table}}, err
}

// SubFilters returns how many tables the filter has.
func (c *Cuckoo) SubFilters() int { return len(c.tables) }

func (c *Cuckoo) addTable(allocate Allocator) error {
	if c.Expansion == 0 || len(c.tables) == math.MaxUint16 {
		return ErrFull
	}
	table, err := allocate(float64(len(c.tables[0])) * math.Pow(float64(c.Expansion), float64(len(c.tables))))
	if err == nil {
		c.tables = append(c.tables, table)
	}
	return err
}

// Add stores an item, even if the filter has it already.
func (c *Cuckoo) Add(item []byte, allocate Allocator) error {
	hash, fingerprint := cuckooHash(item)
	for {
		if slot := c.newestSlot(hash, fingerprint, 0); slot != nil {
			*slot = fingerprint
			break
		} else if c.displace(hash, fingerprint) {
			break
		}
		if err := c.addTable(allocate); err != nil {
			return err
		}
	}
	c.items++
	return nil
}

// displace makes room in the newest table by moving fingerprints to their other buckets. If that fails, it puts them back.
func (c *Cuckoo) displace(hash uint64, fingerprint byte) bool {
	table := c.tables[len(c.tables)-1]
	var swapped []*byte
	for move := range c.MaxIterations {
		slot := &c.bucket(table, hash)[move%c.BucketSize]
		*slot, fingerprint, swapped = fingerprint, *slot, append(swapped, slot)
		hash = otherHash(hash%c.buckets(table), fingerprint)
		bucket := c.bucket(table, hash)
		if free := bytes.IndexByte(bucket, 0); free >= 0 {
			bucket[free] = fingerprint
			return true
		}
	}
	for i := len(swapped) - 1; i >= 0; i-- {
		*swapped[i], fingerprint = fingerprint, *swapped[i]
	}
	return false
}

// Delete removes one copy of an item, if the filter seems to have it.
func (c *Cuckoo) Delete(item []byte) {
	hash, fingerprint := cuckooHash(item)
	slot := c.newestSlot(hash, fingerprint, fingerprint)
	if slot == nil {
		return
	}
	*slot, c.items, c.deletes = 0, c.items-1, c.deletes+1
	if len(c.tables) > 1 && float64(c.deletes) > float64(c.items)*0.1 {
		c.Compact(false)
	}
}

// Compact moves fingerprints to older tables. Unless thorough is set, it stops after a table that it could not empty.
func (c *Cuckoo) Compact(thorough bool) {
	for i := len(c.tables) - 1; i > 0; i-- {
		emptied := c.drain(i)
		if emptied && i == len(c.tables)-1 {
			c.tables = c.tables[:i]
		} else if !emptied && !thorough {
			break
		}
	}
	c.deletes = 0
}

func (c *Cuckoo) drain(index int) (emptied bool) {
	table, emptied := c.tables[index], true
	for i, fingerprint := range table {
		for older := 0; table[i] != 0 && older < index; older++ {
			if slot := c.slot(c.tables[older], uint64(i)/c.BucketSize, fingerprint, 0); slot != nil {
				*slot, table[i] = fingerprint, 0
			}
		}
		emptied = emptied && table[i] == 0
	}
	return emptied
}

// CuckooFromHeader returns the filter, with every slot free, that the first chunk of CF.LOADCHUNK describes.
func CuckooFromHeader(chunk []byte, allocate Allocator) (*Cuckoo, error) {
	var head struct {
		Items, Buckets, Deletes, Tables      uint64
		BucketSize, MaxIterations, Expansion uint16
	}
	if n, err := binary.Decode(chunk, binary.LittleEndian, &head); err != nil || n != len(chunk) ||
		head.Buckets == 0 || head.BucketSize == 0 || head.Tables == 0 || head.Tables >= math.MaxUint16 || head.Tables > 1 && head.Expansion == 0 {
		return nil, ErrHeader
	}
	first, err := allocate(float64(head.Buckets) * float64(head.BucketSize))
	settings := CuckooSettings{uint64(head.BucketSize), uint64(head.MaxIterations), uint64(head.Expansion)}
	c := &Cuckoo{CuckooSettings: settings, items: head.Items, deletes: head.Deletes, tables: [][]byte{first}}
	for err == nil && uint64(len(c.tables)) < head.Tables {
		err = c.addTable(allocate)
	}
	return c, err
}

// LoadChunk copies a chunk to an offset in the tables laid end to end. It reports whether it fits in one.
func (c *Cuckoo) LoadChunk(offset uint64, chunk []byte) bool {
	return loadChunk(c.tables, offset, chunk)
}

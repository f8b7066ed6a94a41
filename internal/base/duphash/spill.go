package duphash

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// heldBlocks is how many full blocks a SpillingSet keeps in memory: 2 MiB.
const heldBlocks = 1024

// SpillingSet is a Set that moves its hashes to a temporary file as they pile up. If it cannot write
// one it keeps them in memory, since a full disk must not stop a check. It must be closed.
type SpillingSet struct {
	set Set
	// A run in file has the full blocks that were held at one time, bucket by bucket.
	file *os.File
	out  *bufio.Writer
	// runs has for each run the block at which each bucket starts, and where the last ends.
	runs   []*[buckets + 1]int64
	failed bool
}

// Add records a hash.
func (s *SpillingSet) Add(h uint64) {
	s.set.Add(h)
	if s.set.blocks >= heldBlocks && !s.failed {
		s.failed = s.spill() != nil
	}
}

func asBytes(hashes []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(hashes))), len(hashes)*hashSize)
}

// spill changes nothing that is read later unless it succeeds.
func (s *SpillingSet) spill() (err error) {
	if s.file == nil {
		if s.file, err = fsys.CreateTemporary(); err != nil {
			return err
		}
		s.out = bufio.NewWriterSize(s.file, 128<<10)
	}
	run := new([buckets + 1]int64)
	run[0] = int64(len(s.runs)) * heldBlocks
	for i, full := range s.set.full[:] {
		run[i+1] = run[i] + int64(len(full))
		for _, b := range full {
			_, _ = s.out.Write(asBytes(b[:])) // Flush repeats any error
		}
	}
	if err := s.out.Flush(); err != nil {
		return err
	}
	s.runs = append(s.runs, run)
	s.set.dropFull()
	return nil
}

func (s *SpillingSet) appendBucket(dst []uint64, i int) ([]uint64, error) {
	for _, run := range s.runs {
		start, n := len(dst), int(run[i+1]-run[i])*blockLen
		dst = slices.Grow(dst, n)[:start+n]
		if _, err := s.file.ReadAt(asBytes(dst[start:]), run[i]*blockLen*hashSize); err != nil {
			return nil, fmt.Errorf("read a temporary file: %w", err)
		}
	}
	return s.set.appendBucket(dst, i), nil
}

// Close removes the temporary file, if there is one.
func (s *SpillingSet) Close() {
	if s.file != nil {
		_ = s.file.Close() // it held nothing that is still wanted
	}
}

// mostSearches bounds memory: each holds two copies of a bucket, a 128th of what the hashes do.
const mostSearches = 4

// Repeated returns, in no order, the hashes that were added more than once to the sets taken together.
func Repeated(sets []*SpillingSet) ([]uint64, error) {
	var group sync.WaitGroup
	found := make([][]uint64, min(runtime.GOMAXPROCS(0), mostSearches))
	failures := make([]error, len(found))
	for searcher := range found {
		group.Go(func() {
			var search table
			var bucket []uint64
			for i := searcher; i < buckets; i += len(found) {
				bucket = bucket[:0]
				for _, s := range sets {
					if bucket, failures[searcher] = s.appendBucket(bucket, i); failures[searcher] != nil {
						return
					}
				}
				found[searcher] = search.appendRepeatedInBucket(found[searcher], bucket)
			}
		})
	}
	group.Wait()
	return slices.Concat(found...), cmp.Or(failures...)
}

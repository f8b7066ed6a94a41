package migrate

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sort"
	"sync"
)

const (
	// namesInMemory is how many hashes an index gathers before it writes them to the disk. They fill a nameSet of 4 MiB.
	namesInMemory = 3 << 17
	// filterWords make 16 MiB.
	filterWords = 2 << 20
	// blockNames is how many hashes one look at the disk reads.
	blockNames = 128
)

// A nameIndex is an exact set of hashes, most of which lie in sorted files. It is safe for concurrent use.
type nameIndex struct {
	mu sync.Mutex
	// mostRecent replaces namesInMemory.
	mostRecent int
	recent     nameSet
	// files get smaller, so there are few. filter is a Bloom filter of them, which only saves reads.
	files  []*sortedFile
	filter []uint64
	block  [blockNames * hashSize]byte
}

func newNameIndex() *nameIndex {
	return &nameIndex{mostRecent: namesInMemory, recent: nameSet{limit: math.MaxInt}}
}

func (x *nameIndex) close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range x.files {
		f.hashes.close()
	}
}

func (x *nameIndex) has(hash uint64) (bool, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.recent.has(hash) {
		return true, nil
	}
	return x.isOnDisk(hash)
}

// add reports whether the hash is new.
func (x *nameIndex) add(hash uint64) (bool, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if found, err := x.isOnDisk(hash); found || err != nil {
		return false, err
	}
	return x.addRecent(hash)
}

// load is add for one who need not know.
func (x *nameIndex) load(hash uint64) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	_, err := x.addRecent(hash)
	return err
}

func (x *nameIndex) addRecent(hash uint64) (bool, error) {
	isNew := x.recent.add(hash)
	if x.recent.used < x.mostRecent {
		return isNew, nil
	}
	return isNew, x.writeRecent()
}

func filterBits(hash uint64) (bits uint64) {
	for shift := 40; shift < 64; shift += 6 {
		bits |= 1 << (hash >> shift & 63)
	}
	return bits
}

func (x *nameIndex) isOnDisk(hash uint64) (bool, error) {
	if bits := filterBits(hash); x.filter == nil || x.filter[hash%filterWords]&bits != bits {
		return false, nil
	}
	for _, f := range x.files {
		if found, err := f.has(hash, x.block[:]); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (x *nameIndex) writeRecent() error {
	if x.filter == nil {
		x.filter = make([]uint64, filterWords)
	}
	hashes := slices.DeleteFunc(x.recent.slots, func(hash uint64) bool { return hash == 0 })
	slices.Sort(hashes)
	f := newSortedFile()
	for _, hash := range hashes {
		x.filter[hash%filterWords] |= filterBits(hash)
		f.append(hash)
	}
	clear(x.recent.slots)
	x.recent.used = 0
	err := f.finish()
	for err == nil && len(x.files) > 0 && x.files[len(x.files)-1].count <= f.count {
		f, err = merge(x.files[len(x.files)-1], f)
		x.files = x.files[:len(x.files)-1]
	}
	x.files = append(x.files, f)
	return err
}

// A sortedFile holds hashes in order, and the first of each block in memory.
type sortedFile struct {
	hashes spool
	out    *bufio.Writer
	firsts []uint64
	count  int
}

func newSortedFile() *sortedFile {
	f := &sortedFile{hashes: spool{segmentSize: math.MaxInt64}}
	f.out = bufio.NewWriterSize(&f.hashes, 64<<10)
	return f
}

func (f *sortedFile) append(hash uint64) {
	if f.count%blockNames == 0 {
		f.firsts = append(f.firsts, hash)
	}
	f.count++
	_, _ = f.out.Write(binary.LittleEndian.AppendUint64(f.out.AvailableBuffer(), hash)) // finish returns its error
}

func (f *sortedFile) finish() error {
	defer f.hashes.finish(io.EOF)
	return f.out.Flush()
}

// from never waits, since the file is finished.
func (f *sortedFile) from(index int) io.Reader {
	return &spoolReader{ctx: context.Background(), spool: &f.hashes, offset: int64(index) * hashSize}
}

func (f *sortedFile) has(hash uint64, block []byte) (bool, error) {
	next, isFirst := slices.BinarySearch(f.firsts, hash)
	if isFirst || next == 0 {
		return isFirst, nil
	}
	start := (next - 1) * blockNames
	count := min(blockNames, f.count-start)
	if _, err := io.ReadFull(f.from(start), block[:count*hashSize]); err != nil {
		return false, err
	}
	at := func(i int) uint64 { return binary.LittleEndian.Uint64(block[i*hashSize:]) }
	i := sort.Search(count, func(i int) bool { return at(i) >= hash })
	return i < count && at(i) == hash, nil
}

// merge closes both files.
func merge(a, b *sortedFile) (*sortedFile, error) {
	defer a.hashes.close()
	defer b.hashes.close()
	var (
		merged  = newSortedFile()
		readers = [2]*bufio.Reader{bufio.NewReaderSize(a.from(0), 64<<10), bufio.NewReaderSize(b.from(0), 64<<10)}
		left    = [2]int{a.count, b.count}
	)
	for left[0]+left[1] > 0 {
		side, least := -1, uint64(0)
		for i, r := range readers {
			if left[i] == 0 {
				continue
			}
			next, err := r.Peek(hashSize)
			if err != nil {
				return merged, err
			}
			if hash := binary.LittleEndian.Uint64(next); side < 0 || hash < least {
				side, least = i, hash
			}
		}
		merged.append(least)
		_, _ = readers[side].Discard(hashSize) // Peek has them
		left[side]--
	}
	return merged, merged.finish()
}

// A nameSet remembers hashes up to a limit, and then starts again.
type nameSet struct {
	slots       []uint64 // a power of two of them
	used, limit int
}

// slotOf returns the slot that has the hash, or else is free for it.
func (s *nameSet) slotOf(hash uint64) *uint64 {
	mask := uint64(len(s.slots) - 1)
	i := hash & mask
	for s.slots[i] != hash && s.slots[i] != 0 {
		i = (i + 1) & mask
	}
	return &s.slots[i]
}

func (s *nameSet) has(hash uint64) bool { return s.used > 0 && *s.slotOf(hash) == hash }

// add reports whether the hash is new.
func (s *nameSet) add(hash uint64) bool {
	if 4*s.used >= 3*len(s.slots) {
		s.makeRoom()
	}
	slot := s.slotOf(hash)
	if *slot == hash {
		return false
	}
	*slot = hash
	s.used++
	return true
}

func (s *nameSet) makeRoom() {
	old := s.slots
	s.used = 0
	if len(old) > 0 && 2*len(old) > s.limit {
		clear(old)
		return
	}
	s.slots = make([]uint64, max(2*len(old), 1<<10))
	for _, hash := range old {
		if hash != 0 {
			s.add(hash)
		}
	}
}

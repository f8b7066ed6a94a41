package spill

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"
	"sync"
)

// runBytes is how much memory one [Writer] fills before it sorts.
const runBytes = 6 << 20

// A Sorter puts records in the order of their keys. Those with equal keys come in any order.
// The zero value is ready, and must be closed.
type Sorter struct {
	store store
	mutex sync.Mutex
	runs  [][]block
	// unflushed may hold records that are in no run yet.
	unflushed []*Writer
}

// Close removes the temporary file, if there is one.
func (s *Sorter) Close() { s.store.close() }

// A Writer adds records to a sorter for one goroutine.
type Writer struct {
	sorter         *Sorter
	records, block []byte
	items, scratch []item
}

// An item stands for a record while it is sorted.
type item struct {
	// word is eight bytes of the key, so that most steps need not look at the record.
	word  uint64
	start int
}

// NewWriter returns a writer, which may be used until the next Flush. One goroutine must make them all.
func (s *Sorter) NewWriter() *Writer {
	w := &Writer{sorter: s}
	s.unflushed = append(s.unflushed, w)
	return w
}

// Add copies in a record.
func (w *Writer) Add(key, payload []byte) error {
	const itemBytes = 2 * 16
	w.items = append(w.items, item{wordOf(key, 0), len(w.records)})
	w.records = AppendRecord(w.records, key, payload)
	if len(w.records)+itemBytes*len(w.items) < runBytes {
		return nil
	}
	return w.flush()
}

// Flush ends the writers, and lets go of their memory.
func (s *Sorter) Flush() error {
	for _, w := range s.unflushed {
		if err := w.flush(); err != nil {
			return err
		}
		*w = Writer{}
	}
	s.unflushed = nil
	return nil
}

func (w *Writer) flush() error {
	w.scratch = slices.Grow(w.scratch[:0], len(w.items))[:len(w.items)]
	w.sort(w.items, 0)
	var run []block
	for items := w.items; len(items) > 0; {
		for w.block = w.block[:0]; len(items) > 0 && len(w.block) < blockSize/2; items = items[1:] {
			records := w.records[items[0].start:]
			_, _, rest := NextRecord(records)
			w.block = append(w.block, records[:len(records)-len(rest)]...)
		}
		b, err := w.sorter.store.put(w.block)
		if err != nil {
			return err
		}
		run = append(run, b)
	}
	w.records, w.items = w.records[:0], w.items[:0]
	w.sorter.mutex.Lock()
	defer w.sorter.mutex.Unlock()
	w.sorter.runs = append(w.sorter.runs, run)
	return nil
}

// wordOf returns the eight bytes of a key from depth on, with zeros for those that it lacks.
func wordOf(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}

func (w *Writer) key(it item) []byte {
	key, _, _ := NextRecord(w.records[it.start:])
	return key
}

func (w *Writer) compare(a, b item) int {
	switch {
	case a.word < b.word:
		return -1
	case a.word > b.word:
		return 1
	}
	return bytes.Compare(w.key(a), w.key(b))
}

// sort is a radix sort of items whose keys agree up to depth, and whose words are from there.
func (w *Writer) sort(items []item, depth int) {
	const few = 24
	for len(items) > few {
		var differing uint64
		for _, it := range items {
			differing |= it.word ^ items[0].word
		}
		if differing != 0 {
			w.distribute(items, depth, max(bits.Len64(differing)-8, 0))
			return
		}
		depth += 8
		longest := 0
		for i, it := range items {
			key := w.key(it)
			items[i].word, longest = wordOf(key, depth), max(longest, len(key))
		}
		if longest <= depth {
			break
		}
	}
	slices.SortFunc(items, w.compare)
}

// distribute orders items by the eight bits of their words above shift, and then sorts each share.
func (w *Writer) distribute(items []item, depth, shift int) {
	var next [256]int32
	for _, it := range items {
		next[byte(it.word>>shift)]++
	}
	var start int32
	for i, count := range next {
		next[i], start = start, start+count
	}
	for _, it := range items {
		at := &next[byte(it.word>>shift)]
		w.scratch[*at], *at = it, *at+1
	}
	copy(items, w.scratch)
	start = 0
	for _, end := range next {
		if end-start > 1 {
			w.sort(items[start:end], depth)
		}
		start = end
	}
}

// A Reader merges the runs of a sorter.
type Reader struct {
	store *store
	// heap has the run with the least key first.
	heap    []*cursor
	started bool
}

type cursor struct {
	// high and low are the first words of the key.
	high, low          uint64
	key, payload, rest []byte
	blocks             []block
	room               []byte
}

func (c *cursor) before(other *cursor) bool {
	switch {
	case c.high != other.high:
		return c.high < other.high
	case c.low != other.low:
		return c.low < other.low
	}
	return bytes.Compare(c.key, other.key) < 0
}

func (c *cursor) advance(s *store) (err error) {
	if len(c.rest) == 0 {
		if c.rest, err = s.get(c.blocks[0], &c.room); err != nil {
			return err
		}
		c.blocks = c.blocks[1:]
	}
	c.key, c.payload, c.rest = NextRecord(c.rest)
	c.high, c.low = wordOf(c.key, 0), wordOf(c.key, 8)
	return nil
}

// Sorted ends the writers, and starts on the records.
func (s *Sorter) Sorted() (*Reader, error) {
	if err := s.Flush(); err != nil {
		return nil, err
	}
	r := &Reader{store: &s.store}
	for _, run := range s.runs {
		if len(run) == 0 {
			continue
		}
		c := &cursor{blocks: run}
		if err := c.advance(r.store); err != nil {
			return nil, err
		}
		r.heap = append(r.heap, c)
	}
	slices.SortFunc(r.heap, func(a, b *cursor) int { return bytes.Compare(a.key, b.key) })
	return r, nil
}

// Next returns the next record, which is lent until the next call, or io.EOF.
func (r *Reader) Next() (key, payload []byte, err error) {
	if r.started && len(r.heap) > 0 {
		if c, last := r.heap[0], len(r.heap)-1; len(c.rest)+len(c.blocks) == 0 {
			r.heap[0], r.heap = r.heap[last], r.heap[:last]
		} else if err := c.advance(r.store); err != nil {
			return nil, nil, err
		}
		r.settle()
	}
	r.started = true
	if len(r.heap) == 0 {
		return nil, nil, io.EOF
	}
	return r.heap[0].key, r.heap[0].payload, nil
}

// settle moves the first run down the heap to its place.
func (r *Reader) settle() {
	heap := r.heap
	for at, child := 0, 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[at]) {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
	}
}

package module

import (
	"bytes"
	"math"

	"github.com/rdbtool/rdbtool/rdb"
)

// reader hands out the items of a value. After one that is missing or of the wrong kind, it has failed and gives zeros.
type reader struct {
	version int
	items   []rdb.ModuleItem
	failed  bool
	// linkedKeys are the items so far that name another key.
	linkedKeys []*rdb.ModuleItem
}

func newReader(v *rdb.Value, version int) (*reader, error) {
	r := &reader{version: version}
	return r, v.ModuleItems(func(item rdb.ModuleItem) error {
		item.Text = bytes.Clone(item.Text)
		r.items = append(r.items, item)
		return nil
	})
}

// byItems makes a decoder of a function that must take every item.
func byItems(decode func(*reader) Content) func(*rdb.Value, int) (Content, error) {
	return func(v *rdb.Value, version int) (Content, error) {
		r, err := newReader(v, version)
		if err != nil {
			return nil, err
		}
		if content := decode(r); r.done() {
			return content, nil
		}
		return nil, ErrOpaque
	}
}

func (r *reader) done() bool { return !r.failed && len(r.items) == 0 }

// require reports whether all is well so far, the condition included.
func (r *reader) require(condition bool) bool {
	r.failed = r.failed || !condition
	return !r.failed
}

func (r *reader) next(isText, isFloat bool) (item rdb.ModuleItem) {
	if r.require(len(r.items) > 0 && r.items[0].IsText == isText && r.items[0].IsFloat64 == isFloat && !r.items[0].IsFloat32) {
		item, r.items = r.items[0], r.items[1:]
	}
	return item
}

func (r *reader) uint() uint64   { return r.next(false, false).Bits }
func (r *reader) float() float64 { return math.Float64frombits(r.next(false, true).Bits) }
func (r *reader) text() []byte   { return r.next(true, false).Text }

// uintSince reads an integer that older versions lack.
func (r *reader) uintSince(version int, otherwise uint64) uint64 {
	if r.version < version {
		return otherwise
	}
	return r.uint()
}

// cString reads text that is stored with a NUL after it.
func (r *reader) cString() []byte {
	text, terminated := bytes.CutSuffix(r.text(), []byte{0})
	r.require(terminated)
	return text
}

// linkedKey reads the name of another key. It is never nil.
func (r *reader) linkedKey() []byte {
	items := r.items
	name := append([]byte{}, r.text()...)
	if !r.failed {
		r.linkedKeys = append(r.linkedKeys, &items[0])
	}
	return name
}

// count reads how many things follow, each of at least one item.
func (r *reader) count() int {
	if n := r.uint(); r.require(n <= uint64(len(r.items))) {
		return int(n)
	}
	return 0
}

// grid reads a block that must hold rows by columns of cells, and at least one.
func (r *reader) grid(rows, columns, cellSize uint64) []byte {
	block := r.text()
	size := uint64(len(block))
	r.require(rows > 0 && columns > 0 && size%rows == 0 && size/rows%cellSize == 0 && size/rows/cellSize == columns)
	return block
}

// writer collects the items of a value. It borrows their text.
type writer []rdb.ModuleItem

func (w *writer) uint(values ...uint64) {
	for _, n := range values {
		*w = append(*w, rdb.ModuleItem{Bits: n})
	}
}

func (w *writer) float(f float64) {
	*w = append(*w, rdb.ModuleItem{IsFloat64: true, Bits: math.Float64bits(f)})
}

func (w *writer) text(text []byte) { *w = append(*w, rdb.ModuleItem{IsText: true, Text: text}) }

package module

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/rdbtool/rdbtool/internal/base/murmur"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	countMinName = "CMSk-TYPE"
	counterSize  = 4
)

// CountMin is a count-min sketch of RedisBloom.
type CountMin struct {
	width, depth, total uint64
	// counters are little-endian, row after row.
	counters []byte
}

func decodeCountMin(r *reader) Content {
	s := &CountMin{width: r.uint(), depth: r.uint(), total: r.uint()}
	s.counters = r.grid(s.depth, s.width, counterSize)
	return s
}

// NewCountMin returns an empty sketch.
func NewCountMin(width, depth uint64, allocate Allocator) (*CountMin, error) {
	counters, err := allocate(float64(width) * float64(depth) * counterSize)
	return &CountMin{width: width, depth: depth, counters: counters}, err
}

func (s *CountMin) counter(item []byte, row uint64) []byte {
	return s.counters[(row*s.width+uint64(murmur.Sum32(item, uint32(row)))%s.width)*counterSize:]
}

// Increase adds to the count of an item. Counters stop at their highest value.
func (s *CountMin) Increase(item []byte, n uint32) {
	for row := range s.depth {
		counter := s.counter(item, row)
		binary.LittleEndian.PutUint32(counter, uint32(min(uint64(binary.LittleEndian.Uint32(counter))+uint64(n), math.MaxUint32)))
	}
	s.total += uint64(n)
}

// Merge makes s the weighted sum of the sources, which may include s. It reports false, having changed
// nothing, if their sizes differ or a counter would overflow.
func (s *CountMin) Merge(sources []*CountMin, weights []uint32) bool {
	sums, total := make([]byte, len(s.counters)), uint64(0)
	for i, source := range sources {
		if source.width != s.width || source.depth != s.depth {
			return false
		}
		for at := 0; at < len(sums); at += counterSize {
			sum := uint64(binary.LittleEndian.Uint32(sums[at:])) + uint64(binary.LittleEndian.Uint32(source.counters[at:]))*uint64(weights[i])
			if sum > math.MaxUint32 {
				return false
			}
			binary.LittleEndian.PutUint32(sums[at:], uint32(sum))
		}
		total += source.total * uint64(weights[i])
	}
	s.counters, s.total = sums, total
	return true
}

// View implements Content.
func (s *CountMin) View() View {
	return View{Title: "count-min sketch", Facts: []Fact{{"width", uintCell(s.width)}, {"depth", uintCell(s.depth)}, {"count", uintCell(s.total)}}}
}

func (s *CountMin) parts(yield PartFunc) error {
	yield(PartValue, nil, fmt.Appendf(nil, "count-min sketch, width %d, depth %d, count %d, hash %.12x", s.width, s.depth, s.total, sha256.Sum256(s.counters)))
	return nil
}

// Encode implements Editable.
func (s *CountMin) Encode() (rdb.Value, error) {
	var w writer
	w.uint(s.width, s.depth, s.total)
	w.text(s.counters)
	return rdb.NewModuleValue(countMinName, 0, w)
}

// Clone implements Editable.
func (s *CountMin) Clone() Editable {
	return &CountMin{s.width, s.depth, s.total, bytes.Clone(s.counters)}
}

// Size implements Editable.
func (s *CountMin) Size() int64 { return int64(len(s.counters)) }

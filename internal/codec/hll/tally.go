package hll

import (
	"encoding/binary"
	"sync"
)

// A tally sums up registers of at most maxRunValue: the high bits count the zeros, and the low bits have
// 2^(32-value) for each of the others. The sum is exact in a float64, so it equals that of a histogram.
type tally uint64

const zerosShift = 48

func (t tally) zeros() int      { return int(t >> zerosShift) }
func (t tally) weight() float64 { return float64(t&(1<<zerosShift-1)) / (1 << maxRunValue) }

func tallyOf(value uint8) tally {
	if value == 0 {
		return 1 << zerosShift
	}
	return 1 << maxRunValue >> value
}

type tallyTables struct {
	// pairs is by the bits of two dense registers. The others are by the only byte of a run.
	pairs   [1 << 12]tally
	runs    [256]tally
	lengths [256]uint8
}

var tables = sync.OnceValue(func() *tallyTables {
	t := new(tallyTables)
	for i := range t.pairs {
		t.pairs[i] = tallyOf(uint8(i&63)) + tallyOf(uint8(i>>6))
	}
	for i := range t.runs {
		r := Sketch{byte(i)}.runAt(0)
		t.runs[i], t.lengths[i] = tallyOf(r.value)*tally(r.length), uint8(r.length)
	}
	return t
})

// tally reports false for a damaged sketch, and for one with a register that may be too high.
func (s Sketch) tally() (tally, bool) {
	if s.isDense() {
		return tables().dense(s[headerSize:])
	}
	return tables().sparse(s)
}

func (t *tallyTables) dense(data []byte) (sum tally, ok bool) {
	const topBits = 0x820820820820 // of eight registers
	var seen uint64
	for ; len(data) >= 12; data = data[12:] {
		a, b := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[4:])>>16
		seen |= a | b
		sum += t.pairs[a&0xfff] + t.pairs[a>>12&0xfff] + t.pairs[a>>24&0xfff] + t.pairs[a>>36&0xfff] +
			t.pairs[b&0xfff] + t.pairs[b>>12&0xfff] + t.pairs[b>>24&0xfff] + t.pairs[b>>36&0xfff]
	}
	return sum, seen&topBits == 0
}

func (t *tallyTables) sparse(s Sketch) (sum tally, ok bool) {
	covered := 0
	for offset := headerSize; offset < len(s); offset++ {
		if b := s[offset]; t.lengths[b] > 0 {
			sum, covered = sum+t.runs[b], covered+int(t.lengths[b])
			continue
		}
		r := s.runAt(offset)
		if r.size == 0 {
			return 0, false
		}
		sum, covered, offset = sum+tallyOf(0)*tally(r.length), covered+r.length, offset+1
	}
	return sum, covered == registers
}

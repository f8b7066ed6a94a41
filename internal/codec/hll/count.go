package hll

import (
	"encoding/binary"
	"math"
)

// registerFile holds unpacked registers.
type registerFile [registers]uint8

// include raises each register to at least its value in s.
func (f *registerFile) include(s Sketch) error {
	if s.isDense() {
		for i := range f {
			f[i] = max(f[i], s.getDense(i))
		}
		return nil
	}
	first := 0
	for offset := headerSize; offset < len(s); {
		r := s.runAt(offset)
		if r.size == 0 || first+r.length > registers {
			return ErrInvalid
		}
		for i := first; r.value > 0 && i < first+r.length; i++ {
			f[i] = max(f[i], r.value)
		}
		first, offset = first+r.length, offset+r.size
	}
	if first != registers {
		return ErrInvalid
	}
	return nil
}

// Count returns the estimated number of elements, and caches it in the header.
func (s Sketch) Count() (uint64, error) {
	if s[headerSize-1]&staleBit != 0 {
		count, err := CountUnion([]Sketch{s})
		if err != nil {
			return 0, err
		}
		binary.LittleEndian.PutUint64(s[countAt:], count)
	}
	return binary.LittleEndian.Uint64(s[countAt:]), nil
}

// CountUnion estimates how many elements are in at least one of the sketches,
// by the method of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches".
func CountUnion(sketches []Sketch) (uint64, error) {
	var union registerFile
	for _, s := range sketches {
		if err := union.include(s); err != nil {
			return 0, err
		}
	}
	var histogram [64]int
	for _, value := range &union {
		histogram[value]++
	}
	const (
		m       = float64(registers)
		highest = 64 - indexBits + 1
		alpha   = 0.5 / math.Ln2
	)
	z := m * tau((m-float64(histogram[highest]))/m)
	for value := highest - 1; value > 0; value-- {
		z = (z + float64(histogram[value])) / 2
	}
	z += m * sigma(float64(histogram[0])/m)
	return uint64(min(math.Round(alpha*m*m/z), 1<<63)), nil
}

func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	for sum, weight := x, 1.0; ; weight *= 2 {
		x *= x
		next := sum + x*weight
		if next == sum {
			return sum
		}
		sum = next
	}
}

func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	for sum, weight := 1-x, 0.5; ; weight /= 2 {
		x = math.Sqrt(x)
		next := sum - (1-x)*(1-x)*weight
		if next == sum {
			return sum / 3
		}
		sum = next
	}
}

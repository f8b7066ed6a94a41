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
		for i := 0; i < registers; i += 4 {
			_, word, _ := s.denseGroup(i)
			four := f[i : i+4]
			four[0], four[1] = max(four[0], uint8(word&63)), max(four[1], uint8(word>>6&63))
			four[2], four[3] = max(four[2], uint8(word>>12&63)), max(four[3], uint8(word>>18))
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
		count, err := s.count()
		if err != nil {
			return 0, err
		}
		binary.LittleEndian.PutUint64(s[countAt:], count)
	}
	return binary.LittleEndian.Uint64(s[countAt:]), nil
}

func (s Sketch) count() (uint64, error) {
	if t, ok := s.tally(); ok {
		return estimate(t.weight(), t.zeros()), nil
	}
	return CountUnion([]Sketch{s})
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
	const m, highest = float64(registers), 64 - indexBits + 1
	z := m * tau((m-float64(histogram[highest]))/m)
	for value := highest - 1; value > 0; value-- {
		z = (z + float64(histogram[value])) / 2
	}
	return estimate(z, histogram[0]), nil
}

// estimate takes the sum of 2^-value over the registers that are not zero, and the number of the others.
func estimate(weight float64, zeros int) uint64 {
	const m, alpha = float64(registers), 0.5 / math.Ln2
	return uint64(min(math.Round(alpha*m*m/(weight+m*sigma(float64(zeros)/m))), 1<<63))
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

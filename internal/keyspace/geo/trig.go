package geo

import "math"

// The functions of package math are often one unit off in the last place, which
// would show in stored distances. These round correctly, as the C libraries
// that servers use nearly always do.

// wide is the unevaluated sum hi + lo, good for about 106 bits.
type wide struct{ hi, lo float64 }

func exactSum(a, b float64) wide {
	hi := a + b
	fromB := hi - a
	return wide{hi, (a - (hi - fromB)) + (b - fromB)}
}

func (a wide) plus(b wide) wide {
	s := exactSum(a.hi, b.hi)
	return exactSum(s.hi, s.lo+a.lo+b.lo)
}

func (a wide) times(b wide) wide {
	hi := float64(a.hi * b.hi)
	return exactSum(hi, math.FMA(a.hi, b.hi, -hi)+a.hi*b.lo+a.lo*b.hi)
}

func (a wide) over(b float64) wide {
	hi := a.hi / b
	return exactSum(hi, (math.FMA(-hi, b, a.hi)+a.lo)/b)
}

// shiftedSin returns the sine of x plus a number of quarter turns.
func shiftedSin(x float64, quarters int) wide {
	const halfPiHi = 0x1.921fb54442d18p0
	turns := math.Round(x / halfPiHi)
	r := wide{hi: x}.plus(wide{halfPiHi, math.Pi/2 - halfPiHi}.times(wide{hi: -turns}))
	quadrant := (int(turns) + quarters) & 3

	// Sum the Taylor series of the sine or cosine of r.
	term, power := r, 1.0
	if quadrant&1 == 1 {
		term, power = wide{hi: 1}, 0
	}
	if quadrant >= 2 {
		term = wide{-term.hi, -term.lo}
	}
	sum, square := term, r.times(r)
	for ; math.Abs(term.hi) > 0x1p-80*math.Abs(sum.hi) && power < 30; power += 2 {
		term = term.times(square).over(-(power + 1) * (power + 2))
		sum = sum.plus(term)
	}
	return sum
}

func sin(x float64) float64 { return shiftedSin(x, 0).hi }

func cos(x float64) float64 { return shiftedSin(x, 1).hi }

// asin and atan2 improve the library's answer by one Newton step.
func asin(x float64) float64 {
	angle := math.Asin(x)
	if x >= 1 {
		return angle
	}
	return angle - shiftedSin(angle, 0).plus(wide{hi: -x}).hi/math.Cos(angle)
}

func atan2(y, x float64) float64 {
	angle := math.Atan2(y, x)
	if y == 0 {
		return angle
	}
	miss := shiftedSin(angle, 1).times(wide{hi: y}).plus(shiftedSin(angle, 0).times(wide{hi: -x}))
	return angle + miss.hi/math.Hypot(x, y)
}

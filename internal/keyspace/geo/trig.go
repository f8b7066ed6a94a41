package geo

import (
	"math"
	"sync"
)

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

// stepsPerRadian is how close the angles of the table lie. It ends at 1.5, short of where a cosine nears zero.
const stepsPerRadian = 256

var sinesAndCosines = sync.OnceValue(func() (table [][2]wide) {
	for step := range 3 * stepsPerRadian / 2 {
		x := float64(step) / stepsPerRadian
		table = append(table, [2]wide{shiftedSin(x, 0), shiftedSin(x, 1)})
	}
	return table
})

// quickSin is shiftedSin for no or one quarter turn, several times as fast, and good for about 66 bits.
func quickSin(x float64, quarters int) wide {
	table, size := sinesAndCosines(), math.Abs(x)
	if !(size*stepsPerRadian < float64(len(table)-1)) {
		return shiftedSin(x, quarters)
	}
	step := int(size*stepsPerRadian + 0.5)
	value, slope := table[step][quarters], table[step][1-quarters]
	if quarters == 1 {
		slope = wide{-slope.hi, -slope.lo}
	}
	h := size - float64(step)/stepsPerRadian
	square := h * h
	rest := value.hi*square*(-1.0/2+square*(1.0/24-square/720)) + slope.hi*h*square*(-1.0/6+square*(1.0/120-square/5040))
	sum := value.plus(slope.times(wide{hi: h}))
	sum = exactSum(sum.hi, sum.lo+rest)
	if x < 0 && quarters == 0 {
		return wide{-sum.hi, -sum.lo}
	}
	return sum
}

// isSettled reports whether an error as small as that of quickSin cannot change how a rounds.
func (a wide) isSettled() bool { return a.hi+float64(a.lo*1.01) == a.hi }

func roundedSin(x float64, quarters int) float64 {
	if quick := quickSin(x, quarters); quick.isSettled() {
		return quick.hi
	}
	return shiftedSin(x, quarters).hi
}

func sin(x float64) float64 { return roundedSin(x, 0) }

func cos(x float64) float64 { return roundedSin(x, 1) }

// asin and atan2 improve the library's answer by one Newton step.
func asin(x float64) float64 {
	angle := math.Asin(x)
	if x >= 1 {
		return angle
	}
	improve := func(sine wide) wide { return exactSum(angle, -sine.plus(wide{hi: -x}).hi/math.Cos(angle)) }
	if quick := improve(quickSin(angle, 0)); x < 0.5 && quick.isSettled() {
		return quick.hi
	}
	return improve(shiftedSin(angle, 0)).hi
}

func atan2(y, x float64) float64 {
	angle := math.Atan2(y, x)
	if y == 0 {
		return angle
	}
	miss := shiftedSin(angle, 1).times(wide{hi: y}).plus(shiftedSin(angle, 0).times(wide{hi: -x}))
	return angle + miss.hi/math.Hypot(x, y)
}

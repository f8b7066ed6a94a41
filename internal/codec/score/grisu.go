package score

import (
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// The cached powers of ten are 10^firstPower, 10^(firstPower+powerStep) and so on.
const (
	firstPower = -348
	powerStep  = 8
	powerCount = 87
)

// power is mantissa × 2^exponent, with the top bit of mantissa set.
type power struct {
	mantissa uint64
	exponent int
}

var powersOfTen = sync.OnceValue(func() *[powerCount]power {
	var table [powerCount]power
	for i := range table {
		n := int64(firstPower + i*powerStep)
		exact := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(n, -n)), nil))
		if n < 0 {
			exact.Inv(exact)
		}
		rounded := new(big.Float).SetPrec(64).SetRat(exact)
		table[i].exponent = rounded.MantExp(rounded) - 64
		table[i].mantissa, _ = rounded.SetMantExp(rounded, 64).Uint64()
	}
	return &table
})

// times returns the rounded upper half of a × p.mantissa.
func (p power) times(a uint64) uint64 {
	hi, lo := bits.Mul64(a, p.mantissa)
	return hi + lo>>63
}

// grisu2 finds digits such that digits × 10^scale reads back as f, which must be
// positive and finite. It is Loitsch's Grisu2 algorithm; digits starts out empty.
func grisu2(digits []byte, f float64) (_ []byte, scale int) {
	const hidden = 1 << 52
	raw := math.Float64bits(f)
	fraction, exponent := raw%hidden, -1074
	if biased := int(raw / hidden); biased > 0 {
		fraction, exponent = fraction+hidden, biased-1075
	}

	// Everything between low and high rounds to f.
	shift := bits.LeadingZeros64(2*fraction + 1)
	exponent -= 1 + shift
	high, exact, low := (2*fraction+1)<<shift, fraction<<(shift+1), (2*fraction-1)<<shift
	if fraction == hidden {
		low = (4*fraction - 1) << (shift - 1)
	}

	// Scale them so that the binary point lies 32 to 60 bits from the right.
	powers := powersOfTen()
	row := (int(float64(-(exponent+87))*(math.Ln2/math.Ln10)) - firstPower) / powerStep
	for -(exponent + powers[row].exponent + 64) > 60 {
		row++
	}
	for -(exponent + powers[row].exponent + 64) < 32 {
		row--
	}
	p := powers[row]
	point := uint(-(exponent + p.exponent + 64))
	scale = -(firstPower + row*powerStep)
	high = p.times(high) - 1
	gap, room := high-p.times(exact), high-(p.times(low)+1)

	// Take digits from high until the rest of it lies within the interval.
	whole, part := high>>point, high&(1<<point-1)
	for place, unit := 9, uint64(1e9); place >= 0; place, unit = place-1, unit/10 {
		digits = appendDigit(digits, whole/unit)
		whole %= unit
		if rest := whole<<point + part; rest <= room {
			return approach(digits, rest, gap, room, unit<<point), scale + place
		}
	}
	for {
		part, room, gap = part*10, room*10, gap*10
		scale--
		digits = appendDigit(digits, part>>point)
		part &= 1<<point - 1
		if part < room {
			return approach(digits, part, gap, room, 1<<point), scale
		}
	}
}

func appendDigit(digits []byte, digit uint64) []byte {
	if digit == 0 && len(digits) == 0 {
		return digits
	}
	return append(digits, '0'+byte(digit))
}

// approach lowers the last digit, which is worth step, while that brings the
// digits nearer to the exact value. All distances count down from the top of
// the interval: rest to the digits, gap to the value, room to the bottom.
func approach(digits []byte, rest, gap, room, step uint64) []byte {
	for rest < gap && room-rest >= step && (rest+step < gap || gap-rest > rest+step-gap) {
		digits[len(digits)-1]--
		rest += step
	}
	return digits
}

package script

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
)

func mathLibrary() []builtin {
	unary := func(name string, f func(float64) float64) builtin {
		return builtin{name, single(func(a arguments) float64 { return f(a.number(0)) })}
	}
	binary := func(name string, f func(x, y float64) float64) builtin {
		return builtin{name, single(func(a arguments) float64 { a.spend(powerSteps); return f(a.number(0), a.number(1)) })}
	}
	extreme := func(name string, beats func(x, best float64) bool) builtin {
		return builtin{name, single(func(a arguments) float64 {
			best := a.number(0)
			for i := range a.values {
				if x := a.number(i); beats(x, best) {
					best = x
				}
			}
			return best
		})}
	}
	const radiansPerDegree = float64(math.Pi) / 180
	return []builtin{
		unary("abs", math.Abs), unary("ceil", math.Ceil), unary("floor", math.Floor), unary("sqrt", math.Sqrt),
		unary("exp", math.Exp), unary("log", math.Log), unary("log10", log10),
		unary("sin", math.Sin), unary("cos", math.Cos), unary("tan", math.Tan),
		unary("asin", math.Asin), unary("acos", math.Acos), unary("atan", math.Atan),
		unary("sinh", math.Sinh), unary("cosh", math.Cosh), unary("tanh", math.Tanh),
		unary("deg", func(x float64) float64 { return x / radiansPerDegree }),
		unary("rad", func(x float64) float64 { return x * radiansPerDegree }),
		binary("fmod", math.Mod), binary("mod", math.Mod), binary("pow", power), binary("atan2", math.Atan2),
		binary("ldexp", func(x, y float64) float64 { return math.Ldexp(x, int(int32(truncate(y)))) }),
		extreme("min", func(x, best float64) bool { return x < best }),
		extreme("max", func(x, best float64) bool { return x > best }),
		{"modf", func(a arguments) []value { whole, part := math.Modf(a.number(0)); return []value{whole, part} }},
		{"frexp", func(a arguments) []value {
			part, power := math.Frexp(a.number(0))
			return []value{part, float64(power)}
		}},
		{"random", single(mathRandom)},
		{"randomseed", func(a arguments) []value { a.seedRandom(uint32(a.integer(0))); return nil }},
	}
}

// powerSteps is the cost of a power, and of the slowest functions of two numbers.
const powerSteps = 100

// power rounds a whole power once, as C does, where math.Pow rounds at each multiplication.
func power(x, y float64) float64 {
	const precision = 192
	rough := math.Pow(x, y)
	if y != math.Trunc(y) || math.Abs(y) > 2048 || rough == 0 || math.IsInf(rough, 0) || math.IsNaN(x) ||
		y == 0 || x == 2 || y >= 0 && x == math.Trunc(x) && math.Abs(rough) < 1<<53 {
		return rough
	}
	one, square := big.NewFloat(1), big.NewFloat(x).SetPrec(precision)
	result := big.NewFloat(1).SetPrec(precision)
	for n := int(math.Abs(y)); n > 0; n /= 2 {
		if n%2 == 1 {
			result.Mul(result, square)
		}
		square.Mul(square, square)
	}
	if y < 0 {
		result.Quo(one, result)
	}
	exact, _ := result.Float64()
	return exact
}

// log10 is exact for powers of ten, as C's is. Scripts count digits with it.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); math.Abs(whole) < 300 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

// seedRandom starts the sequence of POSIX lrand48, which old servers restart for each script.
func (m *Machine) seedRandom(seed uint32) { m.random = uint64(seed)<<16 | 0x330e }

func mathRandom(a arguments) float64 {
	a.random = (a.random*0x5deece66d + 0xb) % (1 << 48)
	fraction := float64(a.random>>17%math.MaxInt32) / math.MaxInt32
	if len(a.values) == 0 {
		return fraction
	}
	low, high := int32(1), int32(a.integer(len(a.values)-1))
	if len(a.values) > 1 {
		low = int32(a.integer(0))
	}
	if low > high || len(a.values) > 2 {
		panic(raise("bad arguments to 'random'"))
	}
	return math.Floor(fraction*float64(high-low+1)) + float64(low)
}

var bitLibrary = []builtin{
	bitFunction("tobit", func(a arguments) uint32 { return a.word(0) }),
	bitFunction("bnot", func(a arguments) uint32 { return ^a.word(0) }),
	bitFunction("bswap", func(a arguments) uint32 { return bits.ReverseBytes32(a.word(0)) }),
	bitFunction("lshift", func(a arguments) uint32 { return a.word(0) << (a.word(1) % 32) }),
	bitFunction("rshift", func(a arguments) uint32 { return a.word(0) >> (a.word(1) % 32) }),
	bitFunction("arshift", func(a arguments) uint32 { return uint32(int32(a.word(0)) >> (a.word(1) % 32)) }),
	bitFunction("rol", func(a arguments) uint32 { return bits.RotateLeft32(a.word(0), int(a.word(1)%32)) }),
	bitFunction("ror", func(a arguments) uint32 { return bits.RotateLeft32(a.word(0), -int(a.word(1)%32)) }),
	bitFold("band", func(x, y uint32) uint32 { return x & y }),
	bitFold("bor", func(x, y uint32) uint32 { return x | y }),
	bitFold("bxor", func(x, y uint32) uint32 { return x ^ y }),
	{"tohex", single(func(a arguments) string {
		format, digits := "%08x", a.integerOr(1, 8)
		if digits < 0 {
			format, digits = "%08X", -max(digits, -8)
		}
		return fmt.Sprintf(format, a.word(0))[8-min(digits, 8):]
	})},
}

// word rounds a number to an integer, by adding one whose last place is 1, and keeps 32 bits of it.
func (a arguments) word(i int) uint32 { return uint32(math.Float64bits(a.number(i) + (1<<52 + 1<<51))) }

func bitFunction(name string, body func(arguments) uint32) builtin {
	return builtin{name, single(func(a arguments) float64 { return float64(int32(body(a))) })}
}

func bitFold(name string, combine func(x, y uint32) uint32) builtin {
	return bitFunction(name, func(a arguments) uint32 {
		result := a.word(0)
		for i := 1; i < len(a.values); i++ {
			result = combine(result, a.word(i))
		}
		return result
	})
}

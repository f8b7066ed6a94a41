package keyspace

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/score"
)

// parseFloat reads a double as a server does. NaN is not one.
func parseFloat(arg []byte) (float64, error) {
	f, ok := score.Parse(arg)
	if !ok || math.IsNaN(f) {
		return 0, errNotFloat
	}
	return f, nil
}

func (c *call) addScore(f float64) {
	switch {
	case !c.wantsReply:
	case c.ks.Writer.Lacks(release.ShortScores) && !math.IsInf(f, 0):
		c.addBulk(strconv.AppendFloat(nil, f, 'g', 17, 64))
	default:
		c.addBulk(score.Append(nil, f))
	}
}

// The float increments compute in C's long double. These are its limits on x86-64.
const (
	longDoubleBits    = 64
	longDoubleMaxExp  = 16384
	longDoubleMinExp  = -16445
	longDoubleMaxText = 5 << 10
)

var (
	maxLongDouble = new(big.Float).SetMantExp(new(big.Float).SetUint64(math.MaxUint64), longDoubleMaxExp-longDoubleBits)

	finiteText   = regexp.MustCompile(`^(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,5})?|0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(p[+-]?\d{1,5})?)$`)
	infiniteText = regexp.MustCompile(`^(?i)[+-]?inf(inity)?$`)
)

func longDouble(n int64) *big.Float { return new(big.Float).SetPrec(longDoubleBits).SetInt64(n) }

func parseLongDouble(text []byte) (*big.Float, error) {
	if len(text) >= longDoubleMaxText {
		return nil, errNotFloat
	}
	if !finiteText.Match(text) {
		if infiniteText.Match(text) {
			return longDouble(0).SetInf(text[0] == '-'), nil
		}
		return nil, errNotFloat
	}
	// Going through an exact fraction rounds only once.
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return nil, errNotFloat
	}
	f := longDouble(0).SetRat(exact)
	if exp := f.MantExp(nil); exp > longDoubleMaxExp || exp < longDoubleMinExp {
		return nil, errNotFloat
	}
	return f, nil
}

// formatLongDouble gives 17 decimals without their trailing zeros.
func formatLongDouble(f *big.Float) []byte {
	text := bytes.TrimSuffix(bytes.TrimRight(f.Append(nil, 'f', 17), "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}

// addLongDoubles returns the text of old plus by. If old does not exist it counts as zero.
func addLongDoubles(old []byte, exists bool, by []byte) ([]byte, error) {
	sum, err := parseLongDouble(by)
	if err != nil {
		return nil, err
	}
	if exists && !sum.IsInf() {
		before, err := parseLongDouble(old)
		if err != nil {
			return nil, err
		}
		sum.Add(sum, before)
	}
	if sum.IsInf() || sum.MantExp(nil) > longDoubleMaxExp {
		return nil, errOverflow
	}
	return formatLongDouble(sum), nil
}

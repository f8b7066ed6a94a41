package score

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAppendSpellsScoresAsServersDo(t *testing.T) {
	for want, f := range map[string]float64{
		"0": 0, "-0": math.Copysign(0, -1), "inf": math.Inf(1), "-inf": math.Inf(-1),
		"-7": -7, "1.5": 1.5, "10000000": 1e7, "120000000": 12e7, "1e+8": 1e8, "1.2e+9": 12e8,
		"0.000001": 1e-6, "0.001234567": 0.001234567, "1.5e-6": 1.5e-6,
		"1.23451234567e+4": 12345.1234567, "5e-324": 5e-324,
		"99999999999999990000000": 1e23, "1626983080611305.7": 1626983080611305.8,
	} {
		if got := string(Append(nil, f)); got != want {
			t.Errorf("Append(%v) = %s, want %s", f, got, want)
		}
	}
}

func TestTextReadsBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 50000 {
		short := float64(rng.Int64()>>rng.IntN(64)) / math.Pow10(rng.IntN(8))
		for _, f := range []float64{math.Float64frombits(rng.Uint64()), short} {
			text := Append(nil, f)
			if got, ok := Parse(text); !math.IsNaN(f) && (!ok || got != f) {
				t.Fatalf("%v is formatted %s, which reads as %v, %v", f, text, got, ok)
			}
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]float64{
		"1.": 1, ".5": 0.5, "+3": 3, "-1E2": -100, "0x10": 16, "0x1e": 30, "0x1.8p1": 3, "0e9": 0,
		"+inf": math.Inf(1), "-Infinity": math.Inf(-1),
	} {
		if got, ok := Parse([]byte(text)); !ok || got != want {
			t.Errorf("Parse(%q) = %v, %v, want %v", text, got, ok, want)
		}
	}
	for _, text := range []string{"", "-", ".", "nan", " 1", "1 ", "1_0", "1.2.3", "1e999", "1e-999", "0x", "1e"} {
		if got, ok := Parse([]byte(text)); ok {
			t.Errorf("Parse(%q) = %v, want a refusal", text, got)
		}
	}
}

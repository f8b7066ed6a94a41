package restore

import (
	"testing"
	"time"
)

func TestParseRate(t *testing.T) {
	for text, want := range map[string]Rate{
		"5000": {Keys: 5000}, "5000/s": {Keys: 5000}, "20mb": {Bytes: 20 << 20}, " 1 KB/s": {Bytes: 1024},
		"0": {}, "-3": {}, "fast": {}, "": {}, "5k": {},
	} {
		if got, err := ParseRate(text); got != want || (err != nil) != (want == Rate{}) {
			t.Errorf("ParseRate(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestPacerKeepsTheRateAndMakesNoBurstAfterAStall(t *testing.T) {
	const step = time.Second / stepsPerSecond
	for _, rate := range []Rate{{Keys: 1000}, {Bytes: 50_000}} {
		p, now := pacer{rate: rate}, time.Unix(1_800_000_000, 0)
		for range 2 {
			start := now
			for range 101 {
				now = now.Add(p.reserve(now, 100, 5000))
			}
			if took := now.Sub(start); took != 10*time.Second-step {
				t.Errorf("at %+v, ten seconds' worth took %v", rate, took)
			}
			now = now.Add(time.Hour)
		}
	}
}

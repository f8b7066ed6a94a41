package geo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

// The expected values are replies of a server. Searches are compared with
// servers through replay, in package rewrite.
func TestScoresAndDistances(t *testing.T) {
	palermo, catania := Point{13.361389, 38.115556}.Score(), Point{15.087269, 37.502669}.Score()
	if palermo != 3479099956230698 || catania != 3479447370796909 {
		t.Errorf("the scores are %.0f and %.0f", palermo, catania)
	}
	if got, want := FromScore(palermo), (Point{13.36138933897018433, 38.11555639549629859}); got != want {
		t.Errorf("the position is %v, want %v", got, want)
	}
	if got := fmt.Sprintf("%.4f", Current.Distance(FromScore(palermo), FromScore(catania))); got != "166274.1516" {
		t.Errorf("the distance is %s, want 166274.1516", got)
	}
}

func TestShortCutsGiveTheAnswersOfTheLongWay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 100_000 {
		x := math.Ldexp(random.Float64()*4-2, -random.IntN(1+random.IntN(30)))
		if sin(x) != shiftedSin(x, 0).hi || cos(x) != shiftedSin(x, 1).hi {
			t.Fatalf("the sine and cosine of %x are %x and %x", x, sin(x), cos(x))
		}
		a := Point{random.Float64()*360 - 180, random.Float64()*170 - 85}
		b := Point{a.Lon + 90*x*float64(random.IntN(2)), a.Lat * (1 - x*x/2)}
		distance := Current.Distance(a, b)
		for _, limit := range []float64{distance, math.Nextafter(distance, 0), distance * 0.99999, distance * 1.00001} {
			if Current.isWithin(a, b, limit) != (distance <= limit) {
				t.Fatalf("%v and %v are %v apart: wrong answer for %v", a, b, distance, limit)
			}
		}
	}
}

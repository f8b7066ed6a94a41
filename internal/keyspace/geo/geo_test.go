package geo

import (
	"fmt"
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

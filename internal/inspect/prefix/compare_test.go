package prefix

import (
	"fmt"
	"testing"
)

// word is a name that does not look like an ID.
func word(n int) (text string) {
	for ; n > 0; n /= 20 {
		text += string(rune('g' + n%20))
	}
	return text
}

func TestFoldingIsNoChange(t *testing.T) {
	rules := Rules{Depth: 4}
	c, batch := NewComparison(rules), NewTree(rules).NewBatch()
	for side := range Side(2) {
		for i := range 40_000 {
			if side == New {
				i = 39_999 - i
			}
			batch.Add(fmt.Appendf(nil, "user:%s:%s:%d", word(1+i%900), word(1+i%7), i), Totals{Keys: 1, Memory: 50})
		}
		c.Add(batch, side)
		NewTree(rules).Take(batch)
	}
	var keys int64
	var walk func([]Compared)
	walk = func(groups []Compared) {
		for _, g := range groups {
			walk(g.Children)
			if g.Pair[Old] != g.Pair[New] {
				t.Errorf("%s: %+v", g.Prefix, g.Pair)
			} else if len(g.Children) == 0 {
				keys += g.Pair[New].Keys
			}
		}
	}
	walk(c.Groups())
	if keys != 40_000 {
		t.Errorf("the groups have %d keys", keys)
	}
}

package glob

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func wantSetLikeItsPatterns(t *testing.T, patterns []string, key []byte) {
	t.Helper()
	set, want := Set{}, false
	for _, pattern := range patterns {
		set.Add(pattern)
		want = want || Match([]byte(pattern), key)
	}
	if set.Match(key) != want {
		t.Fatalf("for %q, the set of %q does not say %v", key, patterns, want)
	}
}

func TestSetMatchesAsItsPatternsDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	text := func(letters string, most int) string {
		b := make([]byte, r.IntN(most+1))
		for i := range b {
			b[i] = letters[r.IntN(len(letters))]
		}
		return string(b)
	}
	for i := range 20_000 {
		patterns, around := make([]string, 5+r.IntN(6)), []string{"", "*"}[i%2]
		for i := range patterns {
			patterns[i] = around + "a" + text(`aabbcc*?[]^-\`, 6) + around
			patterns[i] = patterns[i][r.IntN(2):]
		}
		wantSetLikeItsPatterns(t, patterns, []byte(text(`aabbcc*\`, 7)+strings.Repeat("d", i%50/49*300)))
	}
}

func TestPatternsThatShareTextAreFiledApart(t *testing.T) {
	for _, form := range []string{"user:%d", "user:%d:*", "*:%d", "*:%d:*", "user:*:%d:cart", "user:*:%d:*:cart"} {
		var set Set
		for i := range 2000 {
			set.Add(fmt.Sprintf(form, i))
		}
		var fullest func(*trie) int
		fullest = func(node *trie) int {
			most := len(node.patterns)
			for _, child := range node.children {
				most = max(most, fullest(child))
			}
			return most
		}
		if most := max(fullest(set.starts), fullest(set.ends), fullest(set.inners), len(set.withoutText)); most != 1 {
			t.Errorf("%d patterns like %q are tried together", most, form)
		}
	}
}

func FuzzSet(f *testing.F) {
	f.Add("a*\n*b\n*c*\n[d\n\\\n\nx?y*z", []byte("xay-z"))
	f.Fuzz(func(t *testing.T, patterns string, key []byte) {
		wantSetLikeItsPatterns(t, strings.Split(patterns, "\n"), key)
	})
}

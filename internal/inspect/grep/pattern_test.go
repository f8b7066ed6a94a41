package grep

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"testing"
)

func TestShortcutsFindWhatTheExpressionFinds(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []string{"a", "a", "b", "K", "k", "\u212a", "é", "É", "\xff", "\xcb"}
	for _, expression := range []string{"", "a", "ab", "aabaa", "kab", "éa", "(ab)+k", "a.b", "ab|k", "(?:ab)*k", "(?i:k)a", `\x{fffd}a`, "^ab", "b{2}a$"} {
		for _, flags := range []string{"", "(?i)"} {
			p, err := Compile(expression, false, flags != "")
			if err != nil {
				t.Fatal(err)
			}
			oracle := regexp.MustCompile(flags + expression)
			f := finder{pattern: p}
			for range 1000 {
				var text []byte
				for range random.IntN(1 + random.IntN(100)) {
					text = append(text, letters[random.IntN(len(letters))]...)
				}
				want := append(oracle.FindIndex(text), -1, -1)
				f.start, f.end, f.formats = -1, -1, nil
				f.search(text)
				if len(f.formats) == 0 && (f.start != want[0] || f.end != want[1]) {
					t.Fatalf("%s in %q: from %d to %d, want %v", oracle, text, f.start, f.end, want[:2])
				}
			}
		}
	}
}

func TestACapitalIsSeenAnywhere(t *testing.T) {
	for size := 8; size < 100; size++ {
		text := bytes.Repeat([]byte("a"), size)
		if mayHaveCapital(text) {
			t.Errorf("%s has one", text)
		}
		for i := range text {
			text[i] = 'Z'
			if !mayHaveCapital(text) {
				t.Errorf("%s has none", text)
			}
			text[i] = 'a'
		}
	}
}

package jsonl

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapeByWordsAsByCharacters(f *testing.F) {
	var all []rune
	for r := range rune(0x11000) {
		all = append(all, r, '"')
	}
	f.Add([]byte(string(all)))
	for shift := range 9 {
		for _, odd := range []string{"\u0085", "\u061c", "\u2028", "\u202e", "\x7f", "\n", "\xff", "\xe5\x90", "\x90", `"\`, "¢Üܐ"} {
			start := "größe " + strings.Repeat("x", shift) + "名前" + odd
			f.Add([]byte(start))
			f.Add([]byte(start + "город"))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want []byte
		for _, r := range string(text) {
			want = appendRune(want, r)
		}
		if got, ok := appendEscaped(nil, text); ok != utf8.Valid(text) || ok && !bytes.Equal(got, want) {
			t.Errorf("got %.200q, %v, want %.200q", got, ok, want)
		}
	})
}

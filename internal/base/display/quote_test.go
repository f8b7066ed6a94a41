package display

import (
	"strconv"
	"testing"
)

func FuzzAppendQuoted(f *testing.F) {
	var all []rune
	for r := range rune(0x11000) {
		all = append(all, r)
	}
	for _, seed := range []string{"", `"`, `{"a":"b\\"}`, "größe\x00\n\xff\xe2\x80名\ufffd\x7f", string(all)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if got, want := string(AppendQuoted([]byte("x"), text)), "x"+strconv.Quote(string(text)); got != want {
			t.Errorf("got %.200s, want %.200s", got, want)
		}
	})
}

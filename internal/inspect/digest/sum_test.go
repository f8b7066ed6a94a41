package digest

import (
	"crypto/sha1"
	"strings"
	"testing"
)

func TestSetIsSHA1AtEverySize(t *testing.T) {
	data := []byte(strings.Repeat("some \x80\x00 data", 12))
	for size := range data {
		var got Sum
		got.set(data[:size])
		if want := Sum(sha1.Sum(data[:size])); got != want {
			t.Errorf("%d bytes: got %v, want %v", size, got, want)
		}
	}
}

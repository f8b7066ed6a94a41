package lzf

import (
	"bytes"
	"testing"
)

func TestHeadIsTheStartOfTheText(t *testing.T) {
	// A literal, a short match, a literal and a long match.
	packed := []byte{1, 'a', 'b', 0x20, 1, 0, 'c', 0xE0, 27, 0}
	text := append([]byte("ababa"), bytes.Repeat([]byte("c"), 37)...)
	for n := range len(text) + 2 {
		head := make([]byte, n)
		head = head[:Head(head, packed[:min(2*n, len(packed))])]
		if want := text[:min(n, len(text))]; !bytes.Equal(head, want) {
			t.Errorf("the first %d bytes are %q, want %q", n, head, want)
		}
	}
	if n := Head(make([]byte, 8), []byte{0, 'a', 0x20, 5}); n != 1 {
		t.Errorf("a match before the start gave %d bytes", n)
	}
}

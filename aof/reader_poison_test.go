//go:build poison

package aof

import (
	"bytes"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/poison"
)

func TestACommandIsOverwrittenAtTheNextCall(t *testing.T) {
	r := NewReader(bytes.NewReader(AppendCommand(AppendCommand(nil, "DEL", "a"), "DEL", "b")))
	first, err := r.Next()
	if err != nil || string(first.Args[1]) != "a" {
		t.Fatal(first, err)
	}
	key, raw := first.Args[1], first.Raw
	if second, err := r.Next(); err != nil || string(second.Args[1]) != "b" {
		t.Fatal(second, err)
	}
	if key[0] != poison.Byte || bytes.Count(raw, []byte{poison.Byte}) != len(raw) {
		t.Errorf("%q and %q outlast their loan", key, raw)
	}
}

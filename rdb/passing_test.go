package rdb

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestADroppedValueIsCheckedAsItPasses(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	member := func(letter string) string { return "\x80\x00\x30\x00\x00" + strings.Repeat(letter, 3<<20) }
	file := func(members string) string {
		return "REDIS0009\x02\x01s\x03" + members + "\x00\x01k\x01v\xff\x00\x00\x00\x00\x00\x00\x00\x00"
	}
	sound := file(member("a") + member("b") + "\x01c")
	for _, c := range []struct {
		name, data string
		isSound    bool
	}{
		{"sound", sound, true},
		{"a member twice", file(member("a") + member("a") + "\x01c"), false},
		{"bad compression first", file("\xc3\x02\x09\xff\xff" + member("a") + member("b")), false},
		{"cut short", sound[:5<<20], false},
	} {
		r, err := NewReader(bytes.NewBufferString(c.data))
		if err != nil {
			t.Fatal(err)
		}
		access{}.DropLarge(r, true)
		keys := ""
		for err == nil {
			var e *Entry
			if e, err = r.Next(); err == nil {
				keys, err = keys+string(e.Key), e.Value.Check()
			}
		}
		if damage, ok := errors.AsType[*FormatError](err); c.isSound && (!errors.Is(err, io.EOF) || keys != "sk") || !c.isSound && (!ok || string(damage.Key) != "s") {
			t.Errorf("%s: got the keys %q and %v", c.name, keys, err)
		}
	}
}

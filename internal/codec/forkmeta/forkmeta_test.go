package forkmeta

import "testing"

// JSON lines hold these bytes, so they are pinned.
func TestLayout(t *testing.T) {
	m := Meta{KeyDB: true, Flags: 2, MemcachedFlags: 300, Expiry: map[string]int64{"b": 1, "a": -1}}
	if got, want := string(m.Bytes()), "\xff\x01\x02\xac\x02\x01a\x01\x01b\x02"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("\xff\x01\x02\xac\x02\x01a\x01\x01b\x02"))
	f.Fuzz(func(t *testing.T, meta []byte) {
		if again := Parse(meta).Bytes(); again != nil && !Valid(again) {
			t.Errorf("%q becomes %q, which is not valid", meta, again)
		}
	})
}

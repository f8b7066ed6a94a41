package keyname

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"plain", `"a\xff\n"`, "base64:/w==", "\xac\xed*", " a\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		Globs(name)
		if !slices.ContainsFunc(Meanings(name), func(meant []byte) bool { return bytes.Equal(meant, []byte(name)) }) {
			t.Errorf("%q does not stand for itself", name)
		}
	})
}

package keylist

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"a b\né*\n", "a b\r\né*", "a b\ré*\r", "\ufeffa b\n\n \n\ufeffé*\n\n", " a b\t\né* \r\n", "a b\né*\na b\n",
		"\xff\xfea\x00 \x00b\x00\r\x00\n\x00\xe9\x00*\x00", "\xfe\xff\x00a\x00 \x00b\x00\n\x00\xe9\x00*",
		"\"a b\"\n\"é*\"\n", " 9) \"a b\"\n10) \"\\xc3\\xa9*\"\n", "base64:YSBi\n\"base64:w6kq\"\n",
	} {
		var l Lists
		if err := l.Read(strings.NewReader(text)); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if want := `2 of the list's 2 names selected no key`; !strings.HasPrefix(l.Unmet(), want) {
			t.Errorf("%q: %s", text, l.Unmet())
		}
		for name, want := range map[string]bool{"a b": true, "é*": true, "éx": false, "a": false, "": false, "a b\r": false} {
			if l.Names.Has([]byte(name)) != want {
				t.Errorf("%q: having %q is not %v", text, name, want)
			}
		}
		if l.Unmet() != "" {
			t.Errorf("%q: %s", text, l.Unmet())
		}
	}
}

func TestOddNamesStayAsTheyAre(t *testing.T) {
	names := []string{"\xff\x01", " pad ", `"quoted"`, "{tag}a", `{"a":1}`, "#1", "base64:YQ==", `a\n`, "a,b"}
	var l Lists
	if err := l.Read(strings.NewReader(strings.Join(names, "\n") + "\n\"x\"\"y\"\nbase64:")); err != nil {
		t.Fatal(err)
	}
	for _, name := range append(names, `x"y`, "") {
		if !l.Names.Has([]byte(name)) {
			t.Errorf("%q is missing", name)
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{"a\nREDIS0011\x00": "line 2: it holds a NUL", `{"db":0,"key":"a"}`: "jq -r .key", `{"key":"a"}`: "jq -r .key"} {
		if err := new(Lists).Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`1) "a\x41"`)
	f.Add(" base64:YQ==")
	f.Fuzz(func(t *testing.T, line string) {
		var l Lists
		err := l.Read(strings.NewReader("first\n" + line + "\r\n"))
		if err == nil && !strings.ContainsAny(line, "\n\ufeff") && strings.TrimSpace(line) != "" && !l.Names.Has([]byte(line)) {
			t.Errorf("%q does not stand for itself", line)
		}
	})
}

func TestALongListAfterAShortOne(t *testing.T) {
	const names = 50_000
	var l Lists
	var long strings.Builder
	for i := range names {
		fmt.Fprintf(&long, "user:%d\n", 2*i)
	}
	if err := errors.Join(l.Read(strings.NewReader("user:0\nabsent")), l.Read(strings.NewReader(long.String()))); err != nil {
		t.Fatal(err)
	}
	for i := range 2*names - 2 {
		if l.Names.Has(fmt.Appendf(nil, "user:%d", i)) != (i%2 == 0) {
			t.Fatalf("wrong about user:%d", i)
		}
	}
	if want := `2 of the list's 50,001 names selected no key: "absent", "user:99998"`; l.Unmet() != want {
		t.Error(l.Unmet())
	}
}

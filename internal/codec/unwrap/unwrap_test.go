package unwrap

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

var messages = map[string]string{
	"\x82\x01\xc4\x02\xff\x00\xa1t\xd6\xff\x00\x00\x00\x3c":                 `{"1":"base64:/wA=","t":"1970-01-01T00:01:00Z"}`,
	"\x93\xca\x7f\xc0\x00\x00\xd4\x05a\xcf\xff\xff\xff\xff\xff\xff\xff\xff": `["NaN",{"extension":5,"data":"a"},18446744073709551615]`,
	"\x80\x04K\x01.":                     "", // a pickle
	"\xdd\xff\xff\xff\xff\x01":           "",
	"\x91\xdb\xff\xff\xff\xffa":          "",
	"\x81\x90\x01":                       "",
	strings.Repeat("\x91", 600) + "\x01": "",
}

func TestMessagePack(t *testing.T) {
	for data, want := range messages {
		if got, ok := messagePackAsJSON([]byte(data)); ok != (want != "") || ok && string(got) != want {
			t.Errorf("%.40q gives %s (%v), want %s", data, got, ok, want)
		}
	}
}

func TestIDsAreNotBase64(t *testing.T) {
	for _, id := range []string{"Password", "9E107D9D372BB6826BD81D3542A419D6", "xK9mQ2vLp8ZrT4wYb7Nc", "language12345678"} {
		if data, ok := DecodeBase64(nil, []byte(id)); ok {
			t.Errorf("%s stands for %q", id, data)
		}
	}
}

func TestARunGoesOnAfterAFullLine(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("some text ", 9)))
	run := encoded[:76] + "\r\n" + encoded[76:]
	text := "a short_word, then " + run + "\nand more"
	if start, end := NextRun([]byte(text)); start < 0 || text[start:end] != run {
		t.Errorf("the run is from %d to %d", start, end)
	}
}

func TestWhatFollowsAGzipMember(t *testing.T) {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	if _, err := w.Write([]byte("text")); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	var x Expander
	for after, want := range map[string]string{"\n": "text", "\x00\x00": "text", member.String() + "\r\n": "texttext", "x": "", member.String()[:15]: ""} {
		if c := x.Open([]byte(member.String() + after)); (c.Err == nil) != (want != "") || c.Err == nil && string(c.Data) != want {
			t.Errorf("with %q it gives %q (%v)", after, c.Data, c.Err)
		}
	}
}

func TestTheHeadOfAStoredBlockMayBeChance(t *testing.T) {
	data := []byte("\x78\x9c\x01\x34\x12\xcb\xed" + strings.Repeat("\xfe", 1000))
	if _, err := new(Expander).Expand(nil, data, Zlib, MaxExpanded); !IsChance(err) {
		t.Error(err)
	}
}

func FuzzOpen(f *testing.F) {
	for data := range messages {
		f.Add([]byte(data))
	}
	f.Add([]byte("\x78\x9c\x8b\x8e\x05\x00\x01\x15\x00\xb9"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c := new(Expander).Open(data); c.Kind == Document && !json.Valid(c.Data) {
			t.Errorf("%v gives %q", c.Formats, c.Data)
		}
	})
}

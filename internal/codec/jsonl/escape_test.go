package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/rdb"
)

// checkString holds the encoding of text against the standard library's decoder.
func checkString(t *testing.T, text string) {
	t.Helper()
	var out bytes.Buffer
	enc, value := NewEncoder(&out, Options{}), rdb.StringValue([]byte(text))
	if err := enc.EncodeValue(&value); err != nil || enc.Flush() != nil {
		t.Fatal(err)
	}
	want, got := text, ""
	if !utf8.ValidString(text) || strings.HasPrefix(text, "base64:") {
		want = "base64:" + base64.StdEncoding.EncodeToString([]byte(text))
	}
	if err := json.Unmarshal(out.Bytes(), &got); err != nil || got != want {
		t.Fatalf("%.80q was written as %.80q (%v)", text, out.Bytes(), err)
	}
	if bytes.ContainsAny(out.Bytes(), "\x00\n\r\x1b\x7f\u0085\u009b\u061c\u200f\u2028\u202e\u2066") {
		t.Fatalf("%.80q is not safe in a terminal", out.Bytes())
	}
}

func TestEveryByteAtEveryPlace(t *testing.T) {
	for _, filler := range []string{"a", `"`} {
		for size := range 19 {
			for place := range size {
				for c := range 256 {
					text := []byte(strings.Repeat(filler, size))
					text[place] = byte(c)
					checkString(t, string(text))
				}
			}
		}
	}
}

func TestRandomStrings(t *testing.T) {
	parts := []string{"a", "plain text", `"`, `\`, `":"`, "~", " ", "#", "]", "\n", "\x1b", "\x7f", "é", "键", "😀",
		"\u0085", "\u009b", "\u061c", "\u200f", "\u2028", "\u202e", "\u2066", "\ufffd", "base64:", "\xed\xa0\x80", "\xe9"}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		var text strings.Builder
		choice := 1 + rng.IntN(len(parts))
		for range rng.IntN(24) {
			text.WriteString(parts[rng.IntN(choice)])
		}
		checkString(t, text.String())
	}
}

func TestLongStrings(t *testing.T) {
	long := "a" + strings.Repeat("😀\"键\x01", flushAbove/8)
	for _, text := range []string{long, long + "\xff", "base64:" + long} {
		checkString(t, text)
	}
}

func TestScores(t *testing.T) {
	for f, want := range map[float64]string{
		1.5: "1.5", -3: "-3", 0.1: "0.1", 1798761600000: "1798761600000", 1 << 53: "9.007199254740992e+15", 1e-7: "1e-07",
		math.Copysign(0, -1): "-0.0", math.Inf(1): `"inf"`, math.Inf(-1): `"-inf"`,
	} {
		if got := string(appendScore(nil, f)); got != want {
			t.Errorf("%v: got %s, want %s", f, got, want)
		}
	}
	rng := rand.New(rand.NewPCG(2, 2))
	for range 50000 {
		f := float64(rng.Int64N(1e17)>>rng.IntN(57)) / math.Pow10(rng.IntN(24)-4)
		text := appendScore(nil, f)
		if got, err := strconv.ParseFloat(string(text), 64); err != nil || got != f || !json.Valid(text) {
			t.Fatalf("%v was written as %s", f, text)
		}
	}
}

func TestArrayWriter(t *testing.T) {
	for lines, want := range map[string]string{"": "[]\n", "{}\n": "[\n{}\n]\n", "{}\n[1]\n2\n": "[\n{},\n[1],\n2\n]\n"} {
		for cut := range len(lines) + 1 {
			var out strings.Builder
			w := NewArrayWriter(&out)
			for _, piece := range []string{lines[:cut], lines[cut:]} {
				if _, err := w.Write([]byte(piece)); err != nil {
					t.Fatal(err)
				}
			}
			if err := w.Close(); err != nil || out.String() != want {
				t.Errorf("%q cut at %d: got %q, %v", lines, cut, out.String(), err)
			}
		}
	}
}

func TestShortDecimalsAreSpelledAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		f := float64(random.Int64N(2e15)>>random.IntN(50)-100) / math.Pow10(random.IntN(7))
		if got, want := string(appendScore(nil, f)), strconv.FormatFloat(f, 'f', -1, 64); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestAppendDocumentDropsOnlyTheSpaceBetweenTokens(t *testing.T) {
	const document = " {\"a b\" :\t[ 1 ,\r\n\"\\\\\" , \"\\\" \x7f\u0085é\u202e!\" ] }\n"
	if got, want := string(AppendDocument(nil, []byte(document))), `{"a b":[1,"\\","\" \u007f\u0085é\u202e!"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShortStringsDoNotDependOnSpareRoom(t *testing.T) {
	for size := 1; size < 40; size++ {
		for at := range size {
			for _, odd := range []string{"x", `"`, `\`, "\n", "\x7f", "\xff", "é", Base64Prefix} {
				text := []byte(strings.Repeat("abcdefg", 6)[:at] + odd + strings.Repeat("0123456", 6)[at+1:size])
				if got, want := AppendString(make([]byte, 0, 64), text), AppendString(nil, text); string(got) != string(want) {
					t.Fatalf("%q: got %s, want %s", text, got, want)
				}
			}
		}
	}
}

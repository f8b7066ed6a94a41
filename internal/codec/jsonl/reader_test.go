package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rdbtool/rdbtool/rdb"
)

// normalize reads lines and writes them again.
func normalize(t testing.TB, lines string) (string, error) {
	target, err := Survey(strings.NewReader(lines))
	if err != nil {
		return "", err
	}
	// One byte at a time puts the end of the buffer inside every token.
	out, err := dump(t, NewReader(iotest.OneByteReader(strings.NewReader(lines)), target))
	return string(out), err
}

const goodLine = `{"db":0,"key":"k","type":"string","value":"v"}` + "\n"

func keyLine(typ, value string) string {
	return fmt.Sprintf(`{"key":"a","type":%q,"value":%s}`, typ, value)
}

var badLines = map[string]string{
	`SET a b`:                                `expected an object in { } but found "SET a b"`,
	`{"key":"a","value":"b"}`:                `no "type"`,
	`{"type":"string","value":"b"}`:          `no "key"`,
	`{"key":"a","type":"string"}`:            `no "value"`,
	`{'key':'a'}`:                            `a name in double quotes`,
	`{"key":"a","key":"b"}`:                  `has "key" twice`,
	`{"key":"a","ttl":5}`:                    `unknown field "ttl"`,
	`{"db":-1}`:                              `db is "-1", not a whole number from 0 to`,
	`{"expires_at_ms":1.5}`:                  `expires_at_ms is "1.5"`,
	`{"key":"a","type":"string","value":"b"`: `expected a comma or } but found "{`,
	`{"key":"a","type":"string","value":"b}`: `still open at the end of the line`,
	`{"key":"a","type":"string","encoding":"string","elements":1,"size":2}`:            `without --no-values`,
	`{"key":"a","type":"hash","value":{"f":1},"field_expires_at_ms":{"g":5}}`:          `names "g"`,
	`{"key":"a","type":"set","value":[1],"field_expires_at_ms":{"1":5}}`:               `only a hash`,
	`{"key":"a","type":"string","value":1,"meta":"xyz"}`:                               `"meta" is not`,
	`{"value":[[1]],"key":"a","type":"list"}`:                                          `expected a string or a number`,
	`{"value":` + strings.Repeat("[", 100):                                             `nested`,
	`{"type":"function","value":"return 1"}`:                                           `#!lua`,
	keyLine("strng", `1`):                                                              `unknown type "strng"`,
	keyLine("string", `"C:\dir"`):                                                      `write a backslash as`,
	keyLine("string", "\"caf\xe9\""):                                                   `not UTF-8`,
	keyLine("string", `"\ud83d"`):                                                      `half a character`,
	keyLine("string", `"base64:*"`):                                                    `not standard base64`,
	keyLine("string", `007`):                                                           `put it in double quotes`,
	keyLine("string", `{"a":1}`):                                                       `expected a string or a number`,
	keyLine("list", `[]`):                                                              `cannot have 0 elements`,
	keyLine("list", `[null]`):                                                          `null is not a value`,
	keyLine("list", `"a"`):                                                             `expected an array`,
	keyLine("hash", `{"f":1,"f":2}`):                                                   `holds "f" twice, as "1" and as "2"`,
	keyLine("zset", `{"m":1,"m":2}`):                                                   `holds "m" twice`,
	keyLine("zset", `{"m":NaN}`):                                                       `score "NaN"`,
	keyLine("zset", `[{"member":"m"}]`):                                                `no "score"`,
	keyLine("module", `{"data":"base64:"}`):                                            `module data`,
	keyLine("stream", `{"entries":[{"id":2,"fields":[1,1]},{"id":1,"fields":[1,1]}]}`): `1-0 comes after 2-0`,
	keyLine("stream", `{"entries":[{"id":"*","fields":[1,1]}]}`):                       `not a stream ID`,
	keyLine("stream", `{"groups":[{"name":"g","pending":[{"id":1}]}]}`):                `do not match`,
	keyLine("array", `{"items":[{"index":1,"value":1},{"index":1,"value":2}]}`):        `"index 1" twice`,
}

func TestBadLineIsNamed(t *testing.T) {
	for bad, cause := range badLines {
		_, err := normalize(t, goodLine+"\r\n"+bad+"\n"+goodLine)
		if named, ok := errors.AsType[*LineError](err); !ok || named.Line != 3 || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want line 3 and %s", bad, err, cause)
		}
	}
}

func TestUTF16IsNamed(t *testing.T) {
	for _, start := range []string{"\xFF\xFE{\x00\"\x00", "\xFE\xFF\x00{\x00\"", "{\x00\"\x00"} {
		if _, err := normalize(t, start); !Recognize([]byte(start)) || err == nil || !strings.Contains(err.Error(), "UTF-16") {
			t.Errorf("%q: recognized %v, error %v", start, Recognize([]byte(start)), err)
		}
	}
}

func TestRecognize(t *testing.T) {
	for start, want := range map[string]bool{
		goodLine: true, byteOrderMark + "\r\n {": true, "[\n{": true, "[]": true,
		"": false, "[section]": false, "REDIS0009": false, "*2\r\n": false,
	} {
		if Recognize([]byte(start)) != want {
			t.Errorf("%q: want %v", start, want)
		}
	}
}

func TestArrayFormAndEveryCutOfIt(t *testing.T) {
	var array bytes.Buffer
	w := NewArrayWriter(&array)
	if _, err := io.Copy(w, iotest.OneByteReader(strings.NewReader(goodLine+goodLine))); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	whole := strings.TrimSpace(array.String())
	if objects := unmarshal[[]struct{ Key string }](array.Bytes()); len(objects) != 2 {
		t.Errorf("%s is not an array of two", whole)
	}
	if got, err := normalize(t, whole); got != goodLine+goodLine {
		t.Errorf("got %s, %v", got, err)
	}
	for size := 1; size < len(whole); size++ {
		if _, err := normalize(t, whole[:size]); err == nil {
			t.Errorf("%q passed as whole", whole[:size])
		}
	}
}

func TestReadFailureIsNoEndAndNoBadLine(t *testing.T) {
	for size := range len(goodLine) + 1 {
		_, err := Survey(io.MultiReader(strings.NewReader(goodLine[:size]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if _, blamed := errors.AsType[*LineError](err); blamed || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}

const farExpiry = `{"key":"h","type":"hash","value":{"f":1},"field_expires_at_ms":{"f":99999999999999999}}`

var oldestVersions = map[string]string{
	"":                                       "REDIS0009",
	keyLine("stream", `{"idempotency":{}}`):  "REDIS0009",
	`{"type":"function","value":"#!lua x"}`:  "REDIS0010",
	keyLine("stream", `{"entries_added":5}`): "REDIS0010",
	keyLine("stream", `{"groups":[{"name":"g","consumers":[{"name":"c","active_at_ms":-1}]}]}`): "REDIS0011",
	`{"key":"h","type":"hash","value":{"f":1},"field_expires_at_ms":{"f":5}}`:                   "REDIS0012",
	keyLine("stream", `{"idempotency":{"max_size":5}}`):                                         "REDIS0013",
	`{"key":"a","type":"string","value":1,"meta":"base64:AQG/vxkCBwA="}`:                        "REDIS0013",
	keyLine("array", `{"items":[{"index":0,"value":1}]}`):                                       "REDIS0014",
	farExpiry: "VALKEY080",
}

func TestSurveyFindsTheOldestVersion(t *testing.T) {
	for lines, want := range oldestVersions {
		if target, err := Survey(strings.NewReader(goodLine + lines)); err != nil || target.Version().String() != want {
			t.Errorf("%s: got %v, %v; want %s", lines, target, err, want)
		}
	}
	if _, err := Survey(strings.NewReader(farExpiry + keyLine("array", `{"items":[{"index":0,"value":1}]}`))); err == nil {
		t.Error("data of both forks found a server")
	}
}

func TestKeyAttributesComeBack(t *testing.T) {
	const lines = `{"db":2,"key":"","type":"string","expires_at_ms":5,"idle_seconds":9,"freq":255,"meta":"base64:AQG/vxkCBwA=","value":""}` + "\n"
	if got, err := normalize(t, lines); got != lines {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestValueLargerThanMemoryAllows(t *testing.T) {
	item := `"` + strings.Repeat("x", 1<<20) + `"`
	lines := `{"db":0,"key":"k","type":"list","value":[` + strings.Repeat(item+",", 17) + item + "]}\n" + goodLine
	if got, err := dump(t, NewReader(strings.NewReader(lines), rdb.Targets()[0])); string(got) != lines {
		t.Errorf("%d bytes became %d: %v", len(lines), len(got), err)
	}
}

// FuzzReader demands that whatever is accepted is sound, and is written in a form that reads back the same.
func FuzzReader(f *testing.F) {
	for _, seeds := range []map[string]string{badLines, oldestVersions} {
		for seed := range seeds {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, lines string) {
		once, err := normalize(t, lines)
		if _, named := errors.AsType[*LineError](err); named {
			return
		} else if err != nil {
			t.Fatalf("the error names no line: %v", err)
		}
		twice, err := normalize(t, once)
		if err != nil {
			t.Fatalf("%s is refused: %v", once, err)
		}
		// The first round may settle on an older version, which has fewer counters.
		if thrice, err := normalize(t, twice); thrice != twice {
			t.Fatalf("%s became %s: %v", twice, thrice, err)
		}
	})
}

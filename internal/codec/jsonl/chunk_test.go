package jsonl

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rdbtool/rdbtool/rdb"
)

// readInChunks returns the target, the entries and the error of some lines. With a size of 0, there are no chunks.
func readInChunks(t testing.TB, lines string, size int) string {
	defer func(usual int) { chunkSize = usual }(chunkSize)
	chunkSize = size
	target, err := Survey(strings.NewReader(lines))
	if err != nil {
		return err.Error()
	}
	out, err := dump(t, NewReader(strings.NewReader(lines), target))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%v\n%s", target, out)
}

// firstBatch is what the parser that reads in order takes before any chunk.
var firstBatch = strings.Repeat(goodLine, mostObjects)

// FuzzChunks demands that chunks change neither an entry nor an error.
func FuzzChunks(f *testing.F) {
	for _, seeds := range []map[string]string{badLines, oldestVersions} {
		for seed := range seeds {
			f.Add(seed, uint8(200))
		}
	}
	for _, seed := range []string{
		keyLine("zset", "[\n"+strings.Repeat(`{"member":"m","score":1},`+"\n", 40)+`{"member":"n","score":2}]`),
		`{"key":"a","type":"hash","value":` + "\n" + goodLine + "}",
		"[\n" + strings.Repeat(strings.TrimSpace(goodLine)+",\r\n", 20) + "]\r\r" + goodLine + "]",
		"[\n" + strings.Repeat(goodLine, 20),
		farExpiry + "\n" + strings.Repeat(goodLine, 20) + keyLine("array", `{"items":[{"index":0,"value":1}]}`),
		keyLine("stream", `{"layout":"valkey-9.1"}`) + "\n" + strings.Repeat(goodLine, 20) + keyLine("stream", `{"layout":"redis-8.8"}`),
	} {
		f.Add(seed, uint8(60))
		f.Add(seed, uint8(250))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		more := strings.Repeat(goodLine, 30)
		lines := firstBatch + more + text + "\n" + more
		if got, want := readInChunks(t, lines, int(size)), readInChunks(t, lines, 0); got != want {
			t.Errorf("got ...%s\nwant ...%s", got[max(len(got)-300, 0):], want[max(len(want)-300, 0):])
		}
	})
}

func manyLines() string { return strings.Repeat(goodLine, 20*chunkSize/len(goodLine)) }

func TestAFaultAfterManyChunksIsNamed(t *testing.T) {
	lines := manyLines()
	_, err := Survey(strings.NewReader(lines + `{"key":"a"}` + "\n" + lines))
	if named, ok := errors.AsType[*LineError](err); !ok || named.Line != int64(strings.Count(lines, "\n")+1) {
		t.Errorf("got %v", err)
	}
	_, err = Survey(io.MultiReader(strings.NewReader(lines), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if _, blamed := errors.AsType[*LineError](err); blamed || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestAWrongGuessNeverReachesTheEnd(t *testing.T) {
	defer func(usual int) { chunkSize = usual }(chunkSize)
	chunkSize = 256
	for late, version := range oldestVersions {
		for _, after := range []string{"", manyLines()} {
			lines := firstBatch + manyLines() + late + "\n" + after
			guess := must(SurveyStart(strings.NewReader(lines)))
			if guess.IsSure || guess.Target != rdb.Targets()[0] {
				t.Fatalf("the guess is %+v", guess)
			}
			if _, err := dump(t, guess.NewReader(strings.NewReader(lines))); (err == nil) != (version == "REDIS0009") {
				t.Errorf("%s: got %v", late, err)
			}
		}
	}
}

func TestEveryByteAtEveryPlaceOfAWord(t *testing.T) {
	for c := range 256 {
		for before := range 17 {
			for _, text := range []string{string([]byte{byte(c)}), `\` + string([]byte{byte(c)}), string(rune(c))} {
				text = strings.Repeat("#", before) + text + `]!\"        "        `
				whole, slow := lexer{buf: []byte(text)}, lexer{src: iotest.OneByteReader(strings.NewReader(text)), buf: make([]byte, 0, 32)}
				got, want := whole.restOfString(make([]byte, 0, 64)), slow.restOfString(nil)
				if fmt.Sprint(whole.err) != fmt.Sprint(slow.err) || whole.err == nil && string(got) != string(want) {
					t.Fatalf("%q: got %q, %v; want %q, %v", text, got, whole.err, want, slow.err)
				}
			}
		}
	}
}

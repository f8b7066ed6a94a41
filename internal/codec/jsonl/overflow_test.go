package jsonl

import (
	"io"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/rdb"
)

func TestALongStringComesThroughBeforeOrAfterItsType(t *testing.T) {
	const times = mostHeld/5 + 100_000
	want, quoted := "<"+strings.Repeat("é\"ab", times), `"<`+strings.Repeat(`é\"ab`, times)+`"`
	for _, line := range []string{`{"key":"k","type":"string","value":` + quoted + "}", `{"value":` + quoted + `,"key":"k","type":"string"}`} {
		var batch rdb.Batch
		if err := NewReader(strings.NewReader(line), rdb.Targets()[0]).ReadBatch(&batch); err != nil {
			t.Fatal(err)
		}
		if got, err := batch.Entries[0].Value.AppendString(nil); err != nil || string(got) != want {
			t.Errorf("%.20s: got %d bytes of %d: %v", line, len(got), len(want), err)
		}
	}
}

type endlessDigits struct{}

func (endlessDigits) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = '1'
	}
	return len(p), nil
}

func TestAnEndlessTokenIsRefused(t *testing.T) {
	defer func(limit int64) { longestString = limit }(longestString)
	longestString = mostHeld
	for _, start := range []string{`{"type":"string","value":"`, `{"value":["`, `{"`, `{"db":`} {
		_, err := Survey(io.MultiReader(strings.NewReader(start), endlessDigits{}))
		if err == nil || !strings.Contains(err.Error(), "longer than the limit") {
			t.Errorf("%s: %v", start, err)
		}
	}
}

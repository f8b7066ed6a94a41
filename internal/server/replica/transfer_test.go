package replica

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestMarkedReaderStopsAtTheMark(t *testing.T) {
	mark := strings.Repeat("ab", endMarkSize/2-1) + "cd"
	for size := range 200 {
		data := strings.Repeat(mark[:endMarkSize-1], 6)[:size]
		for _, slow := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
			in := bufio.NewReaderSize(slow(strings.NewReader(data+mark+"next")), 64)
			got, err := io.ReadAll(&markedReader{in: in, mark: []byte(mark)})
			if rest, _ := io.ReadAll(in); err != nil || string(got) != data || string(rest) != "next" {
				t.Fatalf("got %q then %q, want %q: %v", got, rest, data, err)
			}
		}
	}
}

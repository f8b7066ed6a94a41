package resp

import (
	"fmt"
	"strings"
	"testing"
)

func TestALongArgumentOfAFileTakesAboutItsOwnSize(t *testing.T) {
	value, ping := strings.Repeat("v", 16*usualBuffer), "*1\r\n$4\r\nPING\r\n"
	text := fmt.Sprintf("%s*2\r\n$4\r\nECHO\r\n$%d\r\n%s\r\n%[1]s", ping, len(value), value)
	s := NewFile(strings.NewReader(text), int64(len(text)))
	for _, want := range []string{"PING", value, "PING"} {
		if err := s.Next(); err != nil || string(s.Args[len(s.Args)-1]) != want {
			t.Fatalf("at %.10q: %v", want, err)
		}
	}
	if s.Offset() != int64(len(text)) || cap(s.buf) > len(value)*5/4 {
		t.Errorf("it ends at %d of %d, with a buffer of %d", s.Offset(), len(text), cap(s.buf))
	}
}

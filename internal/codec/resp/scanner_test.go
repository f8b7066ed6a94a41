package resp

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// Sizes on both sides of each number of digits, and of each size of the buffer.
func TestArgumentsOfEverySize(t *testing.T) {
	sizes := []int{0, 1, 9, 10, 99, 100, 999, 1000, firstBuffer - 20, firstBuffer, usualBuffer - 20, usualBuffer, 3 * usualBuffer, 0}
	var log []byte
	for _, size := range sizes {
		log = testserver.AppendCommand(log, "ECHO", strings.Repeat("\n", size))
	}
	for _, s := range []*Scanner{New(bytes.NewReader(log)), NewFile(bytes.NewReader(log), int64(len(log)))} {
		for _, size := range sizes {
			if err := s.Next(); err != nil || len(s.Args) != 2 || len(s.Args[1]) != size {
				t.Fatalf("size %d: %v", size, err)
			}
		}
		if err := s.Next(); !errors.Is(err, io.EOF) || s.Offset() != int64(len(log)) {
			t.Errorf("got %v at %d", err, s.Offset())
		}
	}
}

func TestDeclaredSizesTakeNoMemory(t *testing.T) {
	rest := strings.Repeat("x", 8*usualBuffer)
	for _, log := range []string{"*999999999999\r\n$1\r\nx\r\n", "*1\r\n$999999999999\r\nx", "*1\r\n$2000000\r\n" + rest} {
		s := NewFile(strings.NewReader(log), int64(len(log)))
		if _, ok := errors.AsType[*Fault](s.Next()); !ok || cap(s.buf) > firstBuffer {
			t.Errorf("%.30q: a buffer of %d bytes, fault %v", log, cap(s.buf), ok)
		}
	}
}

func TestScanningAllocatesNothingPerCommand(t *testing.T) {
	log := bytes.Repeat(testserver.AppendCommand(nil, "SET", "key", "value"), 50000)
	s := New(bytes.NewReader(log))
	if allocations := testing.AllocsPerRun(40000, func() { _ = s.Next() }); allocations > 0 || len(s.Args) != 3 {
		t.Errorf("%v allocations a command", allocations)
	}
}

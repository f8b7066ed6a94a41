package source

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/inline"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/rewrite"
)

// isTyped reports whether a file holds commands as they are typed. One that is named as
// an AOF never does: no server loads those from one, so they can only be damage there.
func isTyped(head []byte, name string) bool {
	// Some settings of a server, such as "save 60 1", look like commands.
	return inline.Recognize(head) && !configLine.Match(head) && !strings.Contains(strings.ToLower(name), ".aof")
}

// convertTyped puts an AOF of the same commands in the place of the source's bytes.
func (s *Source) convertTyped() error {
	defer s.events.Begin("Buffering", s.Size)()
	var text io.Reader = s.unread
	if s.unread == nil {
		text = s.file()
	}
	file, err := fsys.CreateTemporary()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, file)
	lines, size, err := inline.ToRESP(file, text, time.Now())
	if _, ok := errors.AsType[*inline.LineError](err); ok {
		return &Error{s.Path, err}
	} else if err != nil {
		return err
	}
	s.lines, s.stored, s.storedAs, s.unread = lines, resp.Section(file, size), "", nil
	s.head, err = resp.Bytes(s.stored, 0, headSize)
	return err
}

// WithLine adds to an error about a typed command the line that it is on.
func (s *Source) WithLine(err error) error {
	var number int64
	if failed, ok := errors.AsType[*rewrite.CommandError](err); ok {
		number = failed.Number
	} else if damaged, ok := errors.AsType[*aof.FormatError](err); ok {
		number = damaged.Number
	}
	if s.lines == nil || number == 0 {
		return err
	}
	return fmt.Errorf("%w\nCommand %d is on line %d; the offset is not that in the typed text", err, number, s.lines.Of(number))
}

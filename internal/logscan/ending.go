package logscan

import (
	"bytes"
	"errors"
	"io"
)

// An ending is what is known of the last command of a file. Keeping it spares
// a search for each of many unfinished records.
type ending struct {
	from  int64 // the file has been searched from here on
	found bool  // a command starts at from and reaches the end
}

// unfinished turns the end of the input inside a record into a Fault.
func (s *Scanner) unfinished(err error) error {
	if !errors.Is(err, io.EOF) {
		return err
	}
	fault := &Fault{Cause: ErrTorn}
	if s.file == nil {
		fault.At = s.base + int64(len(s.buf))
		if lastCommand(s.buf[s.pos+1:]) >= 0 {
			fault.Cause = ErrSwallowed
		}
		return fault
	}
	fault.At = s.file.Size()
	if err := s.ending.search(s.file, s.Offset()+1); err != nil {
		return err
	}
	if s.ending.found && s.ending.from > s.Offset() {
		fault.Cause = ErrSwallowed
	}
	return fault
}

// search looks for the last command in ever longer tails of file, back to limit.
func (e *ending) search(file *io.SectionReader, limit int64) error {
	for !e.found && e.from > limit {
		from := max(limit, file.Size()-max(firstBuffer, 2*(file.Size()-e.from)))
		tail := make([]byte, file.Size()-from)
		if _, err := file.ReadAt(tail, from); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		e.from = from
		if i := lastCommand(tail); i >= 0 {
			e.from, e.found = from+int64(i), true
		} else if len(tail) > 1 && !bytes.HasSuffix(tail, []byte("\r\n")) {
			e.from = 0
		}
	}
	return nil
}

// lastCommand returns the start of a whole command that reaches exactly to the
// end of b, or to an annotation that does, or -1 if there is none.
func lastCommand(b []byte) int {
	if !bytes.HasSuffix(b, []byte("\r\n")) {
		return -1
	}
	lastLine := bytes.LastIndexByte(b[:len(b)-1], '\n') + 1
	annotated := b[lastLine] == '#'
	// Candidates can share their arguments. Input on which trying them all
	// takes more than linear time is too much like commands to be cut.
	budget := len(b)
	for start := len(b); ; {
		if start = bytes.LastIndexByte(b[:start], '*'); start < 0 {
			return -1
		}
		count, i := number(b, start, '*')
		if count <= 0 {
			continue
		}
		for ; count > 0; count-- {
			if budget--; budget < 0 {
				return start
			}
			size, next := number(b, i, '$')
			if size < 0 || size > int64(len(b)-next-2) {
				break
			}
			i = next + int(size) + 2
		}
		if count == 0 && (i == len(b) || annotated && i == lastLine) {
			return start
		}
	}
}

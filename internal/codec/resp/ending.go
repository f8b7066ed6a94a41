package resp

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
	if record := s.buf[s.pos:]; len(record) > 0 && record[0] == '#' && bytes.Contains(record, []byte("\r*")) {
		return s.fault(bytes.IndexByte(record, '\r'), ErrCarriageReturn)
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
		}
	}
	return nil
}

// lastCommand returns the start of a whole command that b ends with, or -1 if
// there is none. Annotations, a torn command and NULs may follow it: an AOF
// with a changed length can have been through a power cut as well.
func lastCommand(b []byte) int {
	b = bytes.TrimRight(b, "\x00")
	// Candidates can share their arguments. Input on which trying them all
	// takes more than linear time is too much like commands to be cut.
	budget := len(b)
	for start := len(b); ; {
		if start = bytes.LastIndexByte(b[:start], '*'); start < 0 {
			return -1
		}
		end := commandEnd(b, start, &budget)
		for end >= 0 && end < len(b) && b[end] == '#' {
			line, _, whole := bytes.Cut(b[end:min(end+MaxAnnotation, len(b))], []byte("\n"))
			end, budget = end+len(line), budget-len(line)
			if whole {
				end++
			}
		}
		if end >= 0 && commandEnd(b, end, &budget) == short || budget < 0 {
			return start
		}
	}
}

// commandEnd returns the end of the command at b[i], or short or malformed. It spends one of budget on each argument.
func commandEnd(b []byte, i int, budget *int) int {
	count, i := Number(b, i, '*')
	if count == 0 {
		return malformed
	}
	for ; count > 0; count-- {
		size, next := Number(b, i, '$')
		*budget--
		if size < 0 {
			return int(size)
		} else if size > int64(len(b)-next-2) {
			return short
		}
		i = next + int(size) + 2
	}
	if count < 0 {
		return int(count)
	}
	return i
}

// Package resp frames the records of an append-only file: commands and
// annotations. It knows nothing of transactions, parts or what commands mean,
// and serves both the reader of AOFs and the code that repairs them.
package resp

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
)

const (
	// firstBuffer keeps short inputs cheap. A buffer that a read fills is
	// doubled up to usualBuffer, which still fits a core's cache.
	firstBuffer = 4 << 10
	usualBuffer = 256 << 10

	// MaxAnnotation is the length of the longest annotation line.
	MaxAnnotation = 1024
	// MaxArguments is the most that one command may have. Each takes 24 bytes beyond its own.
	MaxArguments = 5_000_000
	// maxDigits keeps a declared count or length from overflowing.
	maxDigits = 18
	// maxEmptyReads is how often a source may return no bytes and no error.
	maxEmptyReads = 100
)

// A Scanner reads records. Its buffer grows only for bytes of one record
// that are really there, whatever lengths the input declares.
type Scanner struct {
	// Args and Raw describe the current record until the next call.
	// An annotation has no Args.
	Args [][]byte
	Raw  []byte

	src    io.Reader
	file   *io.SectionReader // src, unless that is a stream
	ending ending            // of file
	err    error             // what src returned last
	buf    []byte
	pos    int   // of the next record in buf
	base   int64 // offset of buf[0]
	held   int64 // offset that Seek must be able to reach, or -1
}

// New returns a Scanner of a stream.
func New(r io.Reader) *Scanner {
	return &Scanner{src: r, held: -1}
}

// NewFile returns a Scanner of the first size bytes of r.
func NewFile(r io.ReaderAt, size int64) *Scanner {
	s := new(Scanner)
	s.ResetFile(r, size)
	return s
}

// ResetFile makes s what NewFile returns, but keeps a buffer of the usual size.
func (s *Scanner) ResetFile(r io.ReaderAt, size int64) {
	file, buf := Section(r, size), s.buf[:0]
	*s = Scanner{src: file, file: file, ending: ending{from: size}, held: -1}
	if cap(buf) <= usualBuffer {
		s.buf = buf
	}
}

// Offset is where the next record starts. An error does not change it.
func (s *Scanner) Offset() int64 { return s.base + int64(s.pos) }

// Hold lets MoveTo return to the present offset. A stream is kept in memory
// from here until then.
func (s *Scanner) Hold() {
	if s.file == nil {
		s.held = s.Offset()
	}
}

// MoveTo makes offset the start of the next record. In a stream it must be
// the offset that was held.
func (s *Scanner) MoveTo(offset int64) error {
	s.held = -1
	if offset >= s.base && offset <= s.base+int64(len(s.buf)) {
		s.pos = int(offset - s.base)
		return nil
	}
	s.buf, s.pos, s.base, s.err = s.buf[:0], 0, offset, nil
	_, err := s.file.Seek(offset, io.SeekStart)
	return err
}

// Peek returns the bytes from Offset on, at least n unless the input ends first.
func (s *Scanner) Peek(n int) ([]byte, error) {
	if err := s.await(n); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s.buf[s.pos:], nil
}

// Next advances to the next record. It returns io.EOF between records,
// a *Fault for bytes that are no record, and otherwise the source's error.
func (s *Scanner) Next() error {
	if s.takeCommand() {
		return nil
	}
	if err := s.await(1); err != nil {
		return err
	}
	if s.buf[s.pos] == '#' {
		return s.takeAnnotation()
	}
	if err := s.awaitCommand(); err != nil {
		return err
	}
	s.takeCommand()
	return nil
}

// takeCommand is the hot path: it takes a well-formed command that lies whole
// in the buffer, and leaves every other case to awaitCommand.
func (s *Scanner) takeCommand() bool {
	b := s.buf[s.pos:]
	var count int64
	i := len("*3\r\n")
	if len(b) >= i && b[0] == '*' && b[1]-'1' <= 8 && string(b[2:4]) == "\r\n" {
		count = int64(b[1] - '0')
	} else if count, i = Number(b, 0, '*'); count <= 0 || count > MaxArguments {
		return false
	}
	args := s.Args[:0]
	for ; count > 0; count-- {
		var size int64
		// Nearly all lengths have up to three digits.
		switch h := b[i:]; {
		case len(h) < 6 || h[0] != '$' || h[1]-'0' > 9:
			return false
		case string(h[2:4]) == "\r\n":
			size, i = int64(h[1]-'0'), i+4
		case string(h[3:5]) == "\r\n" && h[2]-'0' <= 9:
			size, i = int64(h[1]-'0')*10+int64(h[2]-'0'), i+5
		case string(h[4:6]) == "\r\n" && h[2]-'0' <= 9 && h[3]-'0' <= 9:
			size, i = int64(h[1]-'0')*100+int64(h[2]-'0')*10+int64(h[3]-'0'), i+6
		default:
			if size, i = Number(b, i, '$'); size < 0 {
				return false
			}
		}
		if size > int64(len(b)-i-2) {
			return false
		}
		end := i + int(size)
		if string(b[end:end+2]) != "\r\n" {
			return false
		}
		args = append(args, b[i:end:end])
		i = end + 2
	}
	s.Args, s.Raw = args, b[:i:i]
	s.pos += i
	return true
}

// What Number returns in place of a value.
const (
	short     = -1
	malformed = -2
)

// Number reads marker, digits and CRLF at b[i]. It returns the value and the
// index after the line, or short or malformed, which are negative, and the index where it stopped.
func Number(b []byte, i int, marker byte) (value int64, next int) {
	if i >= len(b) {
		return short, i
	}
	if b[i] != marker {
		return malformed, i
	}
	i++
	first := i
	for ; i < len(b) && b[i]-'0' <= 9 && i-first < maxDigits; i++ {
		value = value*10 + int64(b[i]-'0')
	}
	switch {
	case i == len(b):
		return short, i
	case i == first || b[i] != '\r':
		return malformed, i
	case i+1 == len(b):
		return short, i + 1
	case b[i+1] != '\n':
		return malformed, i + 1
	}
	return value, i + 2
}

// awaitCommand reads until the command at pos is whole, or says why it is not.
// It looks at each byte once, however small the reads are.
func (s *Scanner) awaitCommand() error {
	count, i, err := s.awaitNumber(0, '*')
	if err != nil {
		return err
	}
	if count == 0 {
		return s.fault(0, ErrNoArguments)
	}
	for n := range count {
		size, start, err := s.awaitNumber(i, '$')
		if err != nil {
			return err
		}
		// A count alone may be damage, so the limit is on the arguments that are there.
		if n == MaxArguments {
			return TooManyArguments(s.Offset(), count)
		}
		end := int(min(int64(start)+size, math.MaxInt-2))
		if err := s.awaitEnd(end); err != nil {
			if fault, ok := errors.AsType[*Fault](err); ok {
				fault.Length = s.Offset() + int64(i)
			}
			return err
		}
		i = end + 2
	}
	s.Args = slices.Grow(s.Args[:0], int(count))
	return nil
}

// awaitEnd reads through the CRLF that must stand at byte end of the record.
func (s *Scanner) awaitEnd(end int) error {
	if s.file != nil && s.pos+end-len(s.buf) > usualBuffer {
		// Look before loading, so that a wrong length costs no memory.
		var found [2]byte
		n, err := s.file.ReadAt(found[:], s.Offset()+int64(end))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := s.checkEnd(end, found[:n]); err != nil {
			return err
		}
		// The bytes are there, and doubling up to them would take three times their size.
		if size := end + usualBuffer; size > 2*cap(s.buf) {
			s.buf, s.base, s.pos = append(make([]byte, 0, size), s.buf[s.pos:]...), s.Offset(), 0
		}
	}
	b, err := s.Peek(end + 2)
	if err != nil {
		return err
	}
	return s.checkEnd(end, b[min(end, len(b)):])
}

func (s *Scanner) checkEnd(end int, found []byte) error {
	for j, want := range []byte("\r\n") {
		if j == len(found) {
			return s.unfinished(io.EOF)
		}
		if found[j] != want {
			return s.unexpected(end+j, found[j], ErrArgumentEnd)
		}
	}
	return nil
}

func (s *Scanner) awaitNumber(i int, marker byte) (value int64, next int, err error) {
	for {
		value, next = Number(s.buf[s.pos:], i, marker)
		switch {
		case value >= 0:
			return value, next, nil
		case value == short:
			if err := s.await(next + 1); err != nil {
				return 0, 0, s.unfinished(err)
			}
		case next == 0:
			return 0, 0, s.notARecord()
		case next == i:
			return 0, 0, s.unexpected(next, s.buf[s.pos+next], ErrNoArgument)
		default:
			return 0, 0, s.unexpected(next, s.buf[s.pos+next], ErrNumber)
		}
	}
}

func (s *Scanner) takeAnnotation() error {
	for i := 1; i < MaxAnnotation; i++ {
		if err := s.await(i + 1); err != nil {
			return s.unfinished(err)
		}
		switch s.buf[s.pos+i] {
		case '\n':
			s.Args, s.Raw = s.Args[:0], s.buf[s.pos:s.pos+i+1]
			s.pos += i + 1
			return nil
		case 0:
			// A hole that starts here would otherwise pass as a comment.
			return s.fault(i, ErrNUL)
		}
	}
	return s.fault(0, ErrLongAnnotation)
}

// await reads until the buffer holds n bytes from pos on.
func (s *Scanner) await(n int) error {
	for empty := 0; len(s.buf)-s.pos < n; {
		if s.err != nil {
			return s.err
		}
		if len(s.buf) == cap(s.buf) {
			s.makeRoom()
		}
		var got int
		got, s.err = s.src.Read(s.buf[len(s.buf):cap(s.buf)])
		s.buf = s.buf[:len(s.buf)+got]
		if got > 0 {
			empty = 0
		} else if empty++; empty == maxEmptyReads && s.err == nil {
			s.err = io.ErrNoProgress
		}
	}
	return nil
}

// makeRoom drops the bytes that are done with, and grows the buffer if the
// rest takes up more than half of it.
func (s *Scanner) makeRoom() {
	from := s.pos
	if s.held >= 0 {
		from = int(s.held - s.base)
	}
	keep, room := s.buf[from:], s.buf[:0]
	if size := cap(s.buf); size < usualBuffer || len(keep) > size/2 {
		room = make([]byte, 0, max(firstBuffer, 2*size))
	}
	s.buf = append(room, keep...)
	s.pos -= from
	s.base += int64(from)
}

// Timestamp returns the Unix seconds of a "#TS:" annotation.
func Timestamp(annotation []byte) (seconds int64, ok bool) {
	if !bytes.HasPrefix(annotation, []byte("#TS")) {
		return 0, false
	}
	seconds, _ = Number(annotation, len("#TS"), ':')
	return seconds, seconds >= 0
}

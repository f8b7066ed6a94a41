package resp

import (
	"bytes"
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// The causes of a Fault.
var (
	ErrTorn           = errors.New("the file ends inside a command")
	ErrSwallowed      = errors.New("an unfinished argument holds whole commands up to the end of the file, so its length may have been changed")
	ErrNUL            = errors.New("NUL bytes in place of commands, as a power cut or a failing disk leaves them")
	ErrLineFeed       = errors.New("a line ends in LF, not CRLF, as after an editor or a text-mode copy")
	ErrCarriageReturn = errors.New("a line ends in CR, not CRLF, as after an editor")
	ErrByteOrderMark  = errors.New("a byte-order mark, as an editor adds it")
	ErrBlankLine      = errors.New("a blank line")
	ErrInline         = errors.New("plain text where a command should start; an AOF cannot hold inline commands")
	ErrRDB            = errors.New("an RDB where a command should start; only the start of an AOF can hold one")
	ErrNoCommand      = errors.New("no command starts here")
	ErrNoArguments    = errors.New("a command with no name")
	ErrNoArgument     = errors.New("a command has fewer arguments than it declares")
	ErrNumber         = errors.New("a count or length is not a number")
	ErrArgumentEnd    = errors.New("an argument does not end where its length says")
	ErrLongAnnotation = errors.New("an annotation is longer than 1024 bytes")
)

// TooManyArguments returns the error for a command past MaxArguments. It is a limit, and so no Fault.
func TooManyArguments(offset, count int64) error {
	return fault.Limitf("the command at offset %d has %d arguments, and the limit is %d. "+
		"Load the AOF in a server and run BGREWRITEAOF, which splits it", offset, count, MaxArguments)
}

// ByteOrderMark is what some editors put at the start of a file.
const ByteOrderMark = "\xef\xbb\xbf"

// A Fault is a record that cannot be framed.
type Fault struct {
	At    int64 // the first byte that is wrong or missing
	Cause error
	// Length is the offset of the "$" line that puts the end of an argument
	// at the fault, or 0 if the fault is elsewhere.
	Length int64
}

func (f *Fault) Error() string { return f.Cause.Error() }
func (f *Fault) Unwrap() error { return f.Cause }

func (s *Scanner) fault(i int, cause error) error {
	return &Fault{At: s.Offset() + int64(i), Cause: cause}
}

// unexpected reports byte i of the record, by a likelier cause if it has one.
func (s *Scanner) unexpected(i int, b byte, cause error) error {
	switch {
	case b == 0:
		cause = ErrNUL
	case b == '\n' && errors.Is(cause, ErrNumber):
		cause = ErrLineFeed
	}
	return s.fault(i, cause)
}

// notARecord names what stands where a record should start.
func (s *Scanner) notARecord() error {
	rest, err := s.Peek(len("VALKEY0"))
	if err != nil {
		return err
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(rest, []byte(prefix)) }
	cause := ErrNoCommand
	switch first := rest[0]; {
	case first == 0:
		cause = ErrNUL
	case starts("\n"), starts("\r\n"):
		cause = ErrBlankLine
	case starts(ByteOrderMark), starts("\xff\xfe"), starts("\xfe\xff"):
		cause = ErrByteOrderMark
	case starts("REDIS0"), starts("VALKEY0"):
		cause = ErrRDB
	case first|0x20 >= 'a' && first|0x20 <= 'z':
		cause = ErrInline
	}
	return s.fault(0, cause)
}

package aof

import (
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// A FormatError is damage in an AOF or its manifest.
type FormatError struct {
	File string // empty if the input has no name
	// Offset is the start of the command, transaction or manifest line at fault.
	Offset int64
	// Number is that of the command at fault, or 0 if the fault is in none.
	Number int64
	Err    error
}

func (e *FormatError) Error() string {
	if e.Number == 0 {
		return fmt.Sprintf("%s: %v", place(e.File, e.Offset), e.Err)
	}
	return fmt.Sprintf("%s: command %d: %v", place(e.File, e.Offset), e.Number, e.Err)
}

// Is makes it an error about the data.
func (*FormatError) Is(target error) bool { return target == fault.ErrData }

func (e *FormatError) Unwrap() error { return e.Err }

// A TornError says that an AOF ends inside its last command or transaction.
// No command of that tail has been returned.
type TornError struct {
	File string // empty if the input has no name
	// Offset is the length of the file without the tail.
	Offset int64
	// Size is the length of the tail.
	Size int64
	// Number is that of the last command before the tail, or 0 if there is none.
	Number int64
	// InTransaction says that the tail starts with a MULTI.
	InTransaction bool
}

func (e *TornError) Error() string {
	unit := "command"
	if e.InTransaction {
		unit = "transaction"
	}
	return fmt.Sprintf("%s: the last %s is torn (%d bytes after command %d)", place(e.File, e.Offset), unit, e.Size, e.Number)
}

// Is makes it an error about the data.
func (*TornError) Is(target error) bool { return target == fault.ErrData }

func place(file string, offset int64) string {
	if file == "" {
		return fmt.Sprintf("offset %d", offset)
	}
	return fmt.Sprintf("%q: offset %d", file, offset)
}

package rdb

import (
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// Causes of a [FormatError] that callers may want to tell apart.
var (
	ErrNotRDB    = errors.New("not an RDB: it does not start with REDIS or VALKEY and a version")
	ErrTruncated = errors.New("the data is cut short")
	ErrChecksum  = errors.New("wrong checksum")
	// ErrCommandsFollow means that the RDB is the preamble of an AOF.
	ErrCommandsFollow = errors.New("commands follow the RDB, so this is an AOF with a preamble")
)

// FormatError reports data that is damaged or not understood.
type FormatError struct {
	// Offset is the byte at which the fault showed; the damage may lie before it.
	Offset int64
	// Key is the key being read, or nil if there is none or it is not known.
	Key []byte
	Err error
}

func (e *FormatError) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("offset %d, key %s: %v", e.Offset, quoteKey(e.Key), e.Err)
	}
	return fmt.Sprintf("offset %d: %v", e.Offset, e.Err)
}

// Is makes it an error about the data.
func (*FormatError) Is(target error) bool { return target == fault.ErrData }

func (e *FormatError) Unwrap() error { return e.Err }

// UnsupportedError reports sound data that a version or server cannot hold.
type UnsupportedError struct {
	What string // such as "arrays"
	By   string // such as "redis-7.2" or "REDIS0011"
	Key  []byte // nil if there is none or it is not known
}

func (e *UnsupportedError) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("key %s: %s cannot hold %s", quoteKey(e.Key), e.By, e.What)
	}
	return e.By + " cannot hold " + e.What
}

// Is makes it an error about the data.
func (*UnsupportedError) Is(target error) bool { return target == fault.ErrData }

// quoteKey keeps an error to one readable line whatever the key holds.
func quoteKey(key []byte) string {
	const longest = 200
	if len(key) > longest {
		return fmt.Sprintf("%q... (%d bytes)", key[:longest], len(key))
	}
	return fmt.Sprintf("%q", key)
}

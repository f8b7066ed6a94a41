// Package fault lets an error say that the data is its cause, and not the command line or I/O.
package fault

import (
	"errors"
	"fmt"
)

type dataError struct{ error }

func (e dataError) Unwrap() error { return e.error }

// Data marks an error as one about damaged, different or unsupported data, or a choice that is needed.
func Data(err error) error { return dataError{err} }

// Dataf is Data for a new error.
func Dataf(format string, args ...any) error { return Data(fmt.Errorf(format, args...)) }

// IsData reports whether Data has marked err, or an error that it wraps.
func IsData(err error) bool {
	_, ok := errors.AsType[dataError](err)
	return ok
}

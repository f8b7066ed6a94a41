// Package fault lets an error say that the data is its cause, and not the command line or I/O.
package fault

import (
	"errors"
	"fmt"
)

// ErrData is what [errors.Is] finds in an error about damaged, different or unsupported data, or a choice that is
// needed. A type of error says so with its Is method, and any other error through [Data].
var ErrData = errors.New("damaged, different or unsupported data")

type dataError struct{ error }

func (e dataError) Unwrap() error { return e.error }

func (dataError) Is(target error) bool { return target == ErrData }

// Data marks an error as one about the data.
func Data(err error) error { return dataError{err} }

// Dataf is Data for a new error.
func Dataf(format string, args ...any) error { return Data(fmt.Errorf(format, args...)) }

// IsData reports whether err, or an error that it wraps, is about the data.
func IsData(err error) bool { return errors.Is(err, ErrData) }

type limitError struct{ dataError }

// Limitf is Dataf for data that is past a limit, and may well be undamaged.
func Limitf(format string, args ...any) error {
	return limitError{dataError{fmt.Errorf(format, args...)}}
}

// IsLimit reports whether err, or an error that it wraps, is from Limitf.
func IsLimit(err error) bool { return Has[limitError](err) }

// Has reports whether err, or an error that it wraps, is an E.
func Has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

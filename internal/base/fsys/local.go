package fsys

import (
	"bytes"
	"io"
	"os"
	"strings"
)

// IsLocal reports whether r is known to be a file or memory, and so costs no more to read out of order.
func IsLocal(r io.ReaderAt) bool {
	switch r := r.(type) {
	case *os.File, *bytes.Reader, *strings.Reader:
		return true
	case *io.SectionReader:
		outer, _, _ := r.Outer()
		return IsLocal(outer)
	case interface{ Unwrap() io.ReaderAt }:
		return IsLocal(r.Unwrap())
	}
	return false
}

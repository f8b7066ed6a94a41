package fsys

import (
	"errors"
	"io"
)

// Hold is not needed on Windows, which neither removes nor replaces an open file.
func Hold(string) (io.Closer, error) { return nil, errors.ErrUnsupported }

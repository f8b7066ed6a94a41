// Package spool makes private temporary files for data that is too large for
// memory and must be read more than once.
package spool

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Create returns an empty file in the system's temporary directory. It
// vanishes when it is closed or the process ends, however it ends.
func Create() (*os.File, error) {
	f, err := createVanishing(filepath.Join(os.TempDir(), "rdbtool-"+rand.Text()))
	if err != nil {
		return nil, fmt.Errorf("make a temporary file (TMPDIR chooses where): %w", err)
	}
	return f, nil
}

// Copy returns a file from Create that holds all of r, and its size.
func Copy(r io.Reader) (*os.File, int64, error) {
	f, err := Create()
	if err != nil {
		return nil, 0, err
	}
	size, err := io.Copy(f, r)
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, size, nil
}

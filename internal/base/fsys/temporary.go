package fsys

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// CreateTemporary returns an empty file in the system's temporary directory. It
// vanishes when it is closed or the process ends, however it ends.
func CreateTemporary() (*os.File, error) {
	f, err := createVanishing(filepath.Join(os.TempDir(), "rdbtool-"+rand.Text()))
	if err != nil {
		return nil, fmt.Errorf("make a temporary file (TMPDIR chooses where): %w", err)
	}
	return f, nil
}

// CopyToTemporary returns a file from CreateTemporary that holds all of r, and its size.
func CopyToTemporary(r io.Reader) (*os.File, int64, error) {
	f, err := CreateTemporary()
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

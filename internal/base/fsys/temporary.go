package fsys

import (
	"crypto/rand"
	"fmt"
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

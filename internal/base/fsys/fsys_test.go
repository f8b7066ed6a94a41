package fsys

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRenameNewKeepsWhatIsThere(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	if err := (OS{}).RenameNew(from, to); !errors.Is(err, fs.ErrExist) {
		t.Errorf("over an empty directory: %v", err)
	}
	if err := (OS{}).RenameNew(from, filepath.Join(to, "free")); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(from); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the old name: %v", err)
	}
}

func TestLockAdmitsOneWriter(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		lock, err := OS{}.Lock(dir)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := (OS{}).Lock(dir); !errors.Is(err, ErrLocked) {
			t.Errorf("second lock: %v", err)
		}
		if err := lock.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

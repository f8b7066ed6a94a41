package fsys

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

const openDirFlags = os.O_RDONLY

// Sync does nothing: Windows cannot sync a directory that is open for reading.
func (osDir) Sync() error { return nil }

// Lock implements FS, with an unshared file that vanishes when it is closed.
func (OS) Lock(dir string) (io.Closer, error) {
	path := filepath.Join(dir, ".lock")
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		err = ErrLocked
	}
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

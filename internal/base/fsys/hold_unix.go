//go:build unix

package fsys

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Hold locks a file or directory until Close or the end of the process. It fails with ErrLocked
// if another holds it or has just replaced it, and with errors.ErrUnsupported where there are no locks.
func Hold(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	switch err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case err == nil && hasName(f, path):
		return dirLock{f}, nil
	case err == nil, errors.Is(err, unix.EWOULDBLOCK):
		err = ErrLocked
	default:
		err = errors.ErrUnsupported
	}
	_ = f.Close()
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

func hasName(f *os.File, path string) bool {
	opened, _ := f.Stat()
	named, _ := os.Stat(path)
	return os.SameFile(opened, named) // false if either failed
}

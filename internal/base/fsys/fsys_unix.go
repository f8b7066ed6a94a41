//go:build unix

package fsys

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const openDirFlags = os.O_RDONLY | unix.O_DIRECTORY

func (d osDir) Sync() error {
	err := d.File.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // this file system has no way to sync a directory
	}
	return err
}

type dirLock struct{ dir *os.File }

// Lock implements FS. It locks the directory itself, and so leaves no file in it.
func (OS) Lock(dir string) (io.Closer, error) {
	f, err := os.OpenFile(dir, openDirFlags, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
	}
	return dirLock{f}, nil
}

func (l dirLock) Close() error {
	// Closing alone would leave the lock with a child that is between fork and exec.
	return errors.Join(unix.Flock(int(l.dir.Fd()), unix.LOCK_UN), l.dir.Close())
}

package fsys

import (
	"errors"

	"golang.org/x/sys/unix"
)

func renameExclusive(from, to string) error { return renameWith(from, to, unix.RENAME_NOREPLACE) }

func exchange(a, b string) error { return renameWith(a, b, unix.RENAME_EXCHANGE) }

func renameWith(from, to string, flags uint) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flags)
	if errors.Is(err, unix.EINVAL) { // the answer of a file system that lacks the flag
		return errors.ErrUnsupported
	}
	return err
}

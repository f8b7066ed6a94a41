package disk

import (
	"errors"
	"os"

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

// Uncache lets the system reuse the memory that holds a range of a file, as far as that is on the disk.
func Uncache(f File, offset, length int64) {
	if file, ok := f.(*os.File); ok {
		_ = unix.Fadvise(int(file.Fd()), offset, length, unix.FADV_DONTNEED) // it is only advice
	}
}

package fsys

import (
	"os"

	"golang.org/x/sys/unix"
)

// Uncache lets the system reuse the memory that holds a range of a file, as far as that is on the disk.
func Uncache(f File, offset, length int64) {
	if file, ok := f.(*os.File); ok {
		_ = unix.Fadvise(int(file.Fd()), offset, length, unix.FADV_DONTNEED) // it is only advice
	}
}

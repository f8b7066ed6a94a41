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

// WidenStandardPipes lets a pipe at standard input or output hold 1 MiB, so that its two ends seldom wait for each other.
func WidenStandardPipes() {
	const wanted = 1 << 20
	for fd := range uintptr(2) {
		if size, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err == nil && size < wanted {
			_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, wanted) // a narrow one is only slower
		}
	}
}

package publish

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// isLocal reports whether only this machine's kernel can open the files under path.
func isLocal(path string) bool {
	const zfs, jfs, ubifs = 0x2fc12fc1, 0x3153464a, 0x24051905
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.REISERFS_SUPER_MAGIC, zfs, jfs, ubifs:
		return true
	}
	return false
}

// askKernel says how other processes have a file open, in whatever namespace they run. The kernel
// grants a read lease only if nobody writes, and a write lease only to the sole descriptor.
func askKernel(path string, info fs.FileInfo) (access, error) {
	if !isLocal(path) {
		return unused, errors.New("another machine may share its file system")
	}
	own, known := self.descriptors(listing{"": info})
	var fd int
	if len(own) == 1 {
		fd = own[0] // a second one would count as a reader
	} else {
		file, err := os.Open(path)
		if err != nil {
			return unused, err
		}
		defer func() { _ = file.Close() }()
		fd = int(file.Fd())
	}
	switch err := tryLease(fd, unix.F_RDLCK, info); {
	case errors.Is(err, unix.EAGAIN):
		return writing, nil
	case errors.Is(err, unix.EACCES):
		return unused, errors.New("only its owner and root may ask who has it open")
	case err != nil:
		return unused, fmt.Errorf("the system grants no file lease (%w)", err)
	}
	if known && len(own) <= 1 && errors.Is(tryLease(fd, unix.F_WRLCK, info), unix.EAGAIN) {
		return reading, nil
	}
	return unused, nil
}

// tryLease gives a lease back at once, since holding it would stall a server that starts.
func tryLease(fd, kind int, info fs.FileInfo) error {
	try := func() error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
		if err == nil {
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		}
		return err
	}
	if err := try(); !errors.Is(err, unix.EACCES) || os.Geteuid() != 0 {
		return err
	}
	// Root in a container usually lacks CAP_LEASE, and so asks as the file's owner.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	uid, _ := owner(info)
	before, err := unix.SetfsuidRetUid(uid)
	if err != nil {
		return unix.EACCES
	}
	defer func() { _ = unix.Setfsuid(before) }() // going back is always allowed
	return try()
}

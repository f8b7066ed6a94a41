package publish

import "io/fs"

func owner(fs.FileInfo) (uid, gid int) { return -1, -1 }

func sameDevice(_, _ fs.FileInfo) bool { return true }

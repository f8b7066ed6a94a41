//go:build !linux

package fsys

// Uncache does nothing on this system.
func Uncache(File, int64, int64) {}

// WidenStandardPipes does nothing on this system.
func WidenStandardPipes() {}

//go:build !linux

package fsys

// Uncache does nothing on this system.
func Uncache(File, int64, int64) {}

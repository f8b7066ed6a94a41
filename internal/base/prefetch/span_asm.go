//go:build (amd64 || arm64) && !purego

package prefetch

import "unsafe"

// span asks for each line of 64 bytes that holds some of the size bytes at p.
//
//go:noescape
func span(p unsafe.Pointer, size uintptr)

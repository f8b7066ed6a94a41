// Package prefetch asks the processor to bring memory into its cache, without waiting for it.
// Where there is no assembly for that, it does nothing.
package prefetch

import "unsafe"

// Value asks for *p. It never reads it, so p may be nil.
func Value[T any](p *T) { span(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// Slice asks for all of s.
func Slice[T any](s []T) {
	start := unsafe.SliceData(s)
	span(unsafe.Pointer(start), uintptr(len(s))*unsafe.Sizeof(*start))
}

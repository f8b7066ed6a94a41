// Package prefetch asks the processor to bring memory into its cache, without waiting for it.
// Where there is no assembly for that, it does nothing.
package prefetch

import "unsafe"

// Value asks for *p. It never reads it, so p may be nil.
func Value[T any](p *T) { span(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// Bytes asks for all of b.
func Bytes(b []byte) { span(unsafe.Pointer(unsafe.SliceData(b)), uintptr(len(b))) }

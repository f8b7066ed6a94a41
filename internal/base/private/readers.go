package private

// Readers sets an rdb.Reader up for a pass that has no use for values.
type Readers[Reader any] interface {
	// DropLarge keeps r from copying a large value to a temporary file, so that one cannot be read.
	// With check, r checks it as it passes. Either way, the value's own Check then finds nothing.
	DropLarge(r *Reader, check bool)
}

package source

import "io"

// Records returns a file in which each entry can be read again at its offset, or nil if the source is none.
func (d *Data) Records() *io.SectionReader {
	if d.Kind != RDB || d.storedAs != "" {
		return nil
	}
	return d.stored
}

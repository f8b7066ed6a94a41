package private

import "io"

// FileValues makes values that stay in a file until they are decoded.
type FileValues[Value, Encoding any] interface {
	// ValueIn returns the value that WriteTo wrote to all of file.
	ValueIn(e Encoding, file *io.SectionReader) Value
}

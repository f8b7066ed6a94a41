// Package funclib reads the first line of a function library.
package funclib

import "bytes"

// Name returns the name in the first line of a function library, such
// as "#!lua name=mylib", or nil if it has no such line.
func Name(source []byte) []byte {
	header, _, hasBody := bytes.Cut(source, []byte("\n"))
	if hasBody && bytes.HasPrefix(header, []byte("#!")) {
		for word := range bytes.FieldsSeq(header) {
			if key, name, _ := bytes.Cut(word, []byte("=")); bytes.EqualFold(key, []byte("name")) && len(name) > 0 {
				return bytes.Trim(name, `"'`)
			}
		}
	}
	return nil
}

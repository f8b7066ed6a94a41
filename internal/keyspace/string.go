package keyspace

import "bytes"

// maxStringSize is the servers' default limit on a string that a command grows.
const maxStringSize = 512 << 20

// str is a string value. Commands change data in place.
type str struct{ data []byte }

func (s *str) clone() object { return &str{bytes.Clone(s.data)} }

// extend pads the string with zero bytes until it has at least size of them.
func (s *str) extend(size int) {
	if size > len(s.data) {
		s.data = append(s.data, make([]byte, size-len(s.data))...)
	}
}

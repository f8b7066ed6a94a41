// Package poison finds code that keeps lent bytes for too long. Such code usually works, until the
// buffer is used again. In a build with the tag "poison", lenders overwrite what has expired and never
// use that memory again, so the mistake shows every time. They call this package only under "if Enabled".
package poison

// Byte is what expired memory is filled with.
const Byte = 0xDB

// Overwrite fills p up to its capacity.
func Overwrite(p []byte) {
	p = p[:cap(p)]
	for n := copy(p, []byte{Byte}); n < len(p); {
		n += copy(p[n:], p[:n])
	}
}

// Loans are copies that expire together. The zero value has none.
type Loans struct{ copies [][]byte }

// Lend returns a copy of p with the same capacity, which lasts until Expire.
func (l *Loans) Lend(p []byte) []byte {
	p = append(make([]byte, 0, cap(p)), p...)
	l.copies = append(l.copies, p)
	return p
}

// Expire overwrites the copies.
func (l *Loans) Expire() {
	for _, p := range l.copies {
		Overwrite(p)
	}
	l.copies = nil
}

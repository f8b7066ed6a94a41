// Package checksum computes the two checksums of Redis and Valkey: the CRC-64
// that ends an RDB or a DUMP payload, and the cluster slot of a key.
package checksum

import "encoding/binary"

// jones is the polynomial 0xAD93D23594C935A9, reflected: the top bit stands for x^0.
const jones = 0x95AC9329AC4BC9B5

// Update returns the CRC-64/Jones of the bytes that gave crc, followed by p.
// The CRC of no bytes is 0.
func Update(crc uint64, p []byte) uint64 {
	return update(crc, p)
}

// timesX returns a·x^n modulo the polynomial.
func timesX(a uint64, n int) uint64 {
	for range n {
		a = a>>1 ^ jones&-(a&1)
	}
	return a
}

// tables[k][b] is the CRC of byte b followed by k zero bytes.
var tables = func() (t [8][256]uint64) {
	for b := range 256 {
		crc := uint64(b)
		for k := range t {
			crc = timesX(crc, 8)
			t[k][b] = crc
		}
	}
	return t
}()

func updateByTables(crc uint64, p []byte) uint64 {
	t := &tables
	for ; len(p) >= 8; p = p[8:] {
		crc ^= binary.LittleEndian.Uint64(p)
		crc = t[7][byte(crc)] ^ t[6][byte(crc>>8)] ^ t[5][byte(crc>>16)] ^ t[4][byte(crc>>24)] ^
			t[3][byte(crc>>32)] ^ t[2][byte(crc>>40)] ^ t[1][byte(crc>>48)] ^ t[0][crc>>56]
	}
	for _, b := range p {
		crc = t[0][byte(crc)^b] ^ crc>>8
	}
	return crc
}

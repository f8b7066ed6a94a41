package salvage

import (
	"encoding/binary"
	"io"
	"math/bits"
	"sync"

	"github.com/rdbtool/rdbtool/checksum"
)

// A Correction is one wrong byte that the RDB's checksum has located.
type Correction struct {
	Offset int64 `json:"offset"`
	// Bits are those that were flipped.
	Bits byte `json:"bits"`
}

// verify reports whether the first size bytes of the file end in their own
// checksum, or would with one byte corrected.
//
// A CRC is linear: the difference between the stored and the computed sum is
// the CRC of the error alone. Running the CRC backwards from there leaves a
// single byte exactly when it arrives at the only wrong one. Other damage does
// so by chance once in 2^56 bytes.
func (f *file) verify(size int64) (fix *Correction, ok bool) {
	body := size - checksumSize
	stored := f.between(body, size)
	if body <= 0 || len(stored) < checksumSize || binary.LittleEndian.Uint64(stored) == 0 {
		return nil, false
	}
	difference := binary.LittleEndian.Uint64(stored)
	var crc uint64
	for offset := int64(0); offset < body && f.err == nil; offset += longestKey {
		crc = checksum.Update(crc, f.between(offset, min(offset+longestKey, body)))
	}
	if difference ^= crc; difference == 0 {
		return nil, true
	}
	undo := undoTables()
	for offset := body; offset > -8; offset -= 8 {
		if i := bits.TrailingZeros64(difference) / 8; difference>>(8*i) <= 0xff && offset+int64(i) >= 0 {
			return &Correction{offset + int64(i), byte(difference >> (8 * i))}, true
		}
		d := difference
		difference = undo[0][byte(d)] ^ undo[1][byte(d>>8)] ^ undo[2][byte(d>>16)] ^ undo[3][byte(d>>24)] ^
			undo[4][byte(d>>32)] ^ undo[5][byte(d>>40)] ^ undo[6][byte(d>>48)] ^ undo[7][d>>56]
		if offset%longestKey < 8 && f.ctx.Err() != nil {
			break
		}
	}
	return nil, false
}

// undoTables has, for each byte of a CRC, what it was eight zero bytes earlier.
var undoTables = sync.OnceValue(func() (tables *[8][256]uint64) {
	// Each step of the CRC adds one of 256 words, and no two have the same top byte.
	var step [256]uint64
	for i := range 256 {
		word := checksum.Update(0, []byte{byte(i)})
		step[word>>56] = word<<8 | uint64(i)
	}
	tables = new([8][256]uint64)
	for i := range 8 * 256 {
		crc := uint64(i%256) << (i / 256 * 8)
		for range 8 {
			crc = crc<<8 ^ step[crc>>56]
		}
		tables[i/256][i%256] = crc
	}
	return tables
})

// corrected is a file with one byte put right.
type corrected struct {
	io.ReaderAt
	Correction
}

func (c corrected) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(p, offset)
	if i := c.Offset - offset; i >= 0 && i < int64(n) {
		p[i] ^= c.Bits
	}
	return n, err
}

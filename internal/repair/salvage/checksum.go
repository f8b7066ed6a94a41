package salvage

import (
	"encoding/binary"
	"io"
	"math/bits"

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
	if i := bits.TrailingZeros64(difference) / 8; difference>>(8*i) <= 0xff {
		return &Correction{body + int64(i), byte(difference >> (8 * i))}, true
	}

	// Each step of the CRC adds one of 256 words, and no two have the same top byte.
	var undo [256]uint64
	for i := range 256 {
		word := checksum.Update(0, []byte{byte(i)})
		undo[word>>56] = word<<8 | uint64(i)
	}
	for offset := body - 1; offset >= 0; offset-- {
		if difference = difference<<8 ^ undo[difference>>56]; difference <= 0xff {
			return &Correction{offset, byte(difference)}, true
		}
		if offset%longestKey == 0 && f.ctx.Err() != nil {
			break
		}
	}
	return nil, false
}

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

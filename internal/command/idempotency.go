package command

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// ContentID is the message ID that IDMPAUTO derives from an entry's fields, whatever their order.
func ContentID(fields [][]byte) []byte {
	var sum, xor xxh3.Uint128
	var text []byte
	for pair := range slices.Chunk(fields, 2) {
		text = append(binary.LittleEndian.AppendUint64(append(text[:0], pair[0]...), uint64(len(pair[0]))), pair[1]...)
		h := xxh3.Hash128(text)
		sum.Lo, sum.Hi, xor.Lo, xor.Hi = sum.Lo+h.Lo, sum.Hi+h.Hi, xor.Lo^h.Lo, xor.Hi^h.Hi
	}
	id := binary.LittleEndian.AppendUint64(text[:0], sum.Lo^bits.RotateLeft64(xor.Hi, 1))
	return binary.LittleEndian.AppendUint64(id, sum.Hi^bits.RotateLeft64(xor.Lo, 1))
}

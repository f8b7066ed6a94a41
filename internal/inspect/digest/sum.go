package digest

import (
	"crypto/sha1"
	"encoding"
	"encoding/binary"
	"encoding/hex"
)

// Sum is a digest, whole or in the making.
type Sum [sha1.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

func (s *Sum) xorSum(other *Sum) {
	order := binary.LittleEndian
	order.PutUint64(s[:], order.Uint64(s[:])^order.Uint64(other[:]))
	order.PutUint64(s[8:], order.Uint64(s[8:])^order.Uint64(other[8:]))
	order.PutUint32(s[16:], order.Uint32(s[16:])^order.Uint32(other[16:]))
}

// xor adds data in a way that ignores order.
func (s *Sum) xor(data []byte) {
	var other Sum
	other.set(data)
	s.xorSum(&other)
}

// mix adds data in a way that depends on order.
func (s *Sum) mix(data []byte) {
	s.xor(data)
	s.set(s[:])
}

func (s *Sum) mixSum(other *Sum) {
	s.xorSum(other)
	s.set(s[:])
}

// set makes s the SHA-1 of data. The digest takes up to five hashes of a few bytes for each element,
// and sha1.Sum spends more on ending such a hash than on its one block. So this pads the block, and reads the state.
func (s *Sum) set(data []byte) {
	const sizeAt = sha1.BlockSize - 8
	if len(data) >= sizeAt {
		*s = sha1.Sum(data)
		return
	}
	var block [sha1.BlockSize]byte
	block[copy(block[:], data)] = 0x80
	binary.BigEndian.PutUint64(block[sizeAt:], uint64(len(data))*8)
	h := sha1.New()
	h.Write(block[:])
	// Go keeps this form readable by later releases: a mark of four bytes, and then the five words. It cannot fail.
	var room [2 * sha1.BlockSize]byte
	state, _ := h.(encoding.BinaryAppender).AppendBinary(room[:0])
	*s = Sum(state[4:])
}

func numberSum(n int) *Sum {
	return new(Sum(sha1.Sum(binary.BigEndian.AppendUint32(nil, uint32(n)))))
}

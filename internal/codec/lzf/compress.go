package lzf

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

const (
	hashBits = 14
	// trialSize is how much a huge string may pack to before it is judged. A huge bitmap packs to less.
	trialSize = 16 << 20
)

// A Compressor packs strings. Its zero value is ready for use by one goroutine
// at a time. It takes 64 KiB, so keep and reuse it.
type Compressor struct {
	// seen maps the hash of three bytes to where they last stood. Positions count
	// on from one call to the next, so what an earlier call left lies before the
	// start of the input and is ignored without being cleared.
	seen     [1 << hashBits]uint32
	consumed uint64
}

func hash(word uint32) uint32 {
	return (word << 8) * 0x9E3779B1 >> (32 - hashBits)
}

// Append appends the packed form of src to dst. If that form would take more
// than limit bytes, or a huge string hardly packs at its start, it returns dst at its
// old length, and false. The packed form depends on src alone.
func (c *Compressor) Append(dst, src []byte, limit int) ([]byte, bool) {
	if c.consumed+uint64(len(src)) >= math.MaxUint32 {
		*c = Compressor{}
	}
	base := uint32(c.consumed) + 1
	c.consumed += uint64(len(src))

	start := len(dst)
	allowed := min(limit, trialSize)
	dst = slices.Grow(dst, max(0, min(allowed, len(src))))
	pending := 0 // src[pending:i] waits to be written as literals
	for i, distance := c.findMatch(src, 0, base); distance != 0; i, distance = c.findMatch(src, i, base) {
		if size := len(dst) - start + i - pending; size > allowed {
			if size > limit || size > i-i/16 {
				return dst[:start], false
			}
			// Growing step by step would leave several times the string as garbage.
			allowed, dst = limit, slices.Grow(dst, int(float64(len(src)-i)*float64(size)/float64(i))+size/8+len(src)/32)
		}
		n := minMatch + commonPrefix(src[i+minMatch:min(i+maxMatch, len(src))], src[i+minMatch-distance:])
		if at, count := len(dst), i-pending; count <= maxLiteral && pending+maxLiteral <= len(src) && at+1+maxLiteral <= cap(dst) {
			// Most runs are short or empty, and a copy of a fixed size needs no branch on that.
			out, in := (*[1 + maxLiteral]byte)(dst[at:at+1+maxLiteral]), (*[maxLiteral]byte)(src[pending:pending+maxLiteral])
			out[0], *(*block)(out[1:]), *(*block)(out[17:]) = byte(count-1), block(in[:]), block(in[16:])
			dst = dst[:at+count+min(count, 1)]
		} else {
			dst = appendLiterals(dst, src[pending:i])
		}
		dst = appendMatch(dst, n, distance)
		i += n
		pending = i
		if i+3 <= len(src) {
			c.seen[hash(binary.LittleEndian.Uint32(src[i-2:]))] = base + uint32(i-2)
			c.seen[hash(binary.LittleEndian.Uint32(src[i-1:]))] = base + uint32(i-1)
		}
	}
	rest := len(src) - pending
	if len(dst)-start+rest+(rest+maxLiteral-1)/maxLiteral > limit {
		return dst[:start], false
	}
	return appendLiterals(dst, src[pending:]), true
}

// findMatch returns the first place from start on whose three bytes were seen before, and how far back. It returns 0 if there is none.
func (c *Compressor) findMatch(src []byte, start int, base uint32) (at, distance int) {
	for i := max(start, 0); i < len(src)-3; i++ {
		word := binary.LittleEndian.Uint32(src[i : i+4 : len(src)])
		slot, position := &c.seen[hash(word)], base+uint32(i)
		back := position - *slot
		*slot = position
		if back-1 < uint32(min(i, maxDistance)) && (binary.LittleEndian.Uint32(src[i-int(back):])^word)<<8 == 0 {
			return i, int(back)
		}
		if i-start >= 256 { // hurry through data that does not pack
			i += min((i-start)>>8, 15)
		}
	}
	return 0, 0
}

// commonPrefix counts the leading bytes that a shares with b, which is no shorter.
func commonPrefix(a, b []byte) int {
	n := 0
	for ; n+8 <= len(a); n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}

func appendLiterals(dst, literals []byte) []byte {
	for len(literals) > 0 {
		n := min(len(literals), maxLiteral)
		dst = append(append(dst, byte(n-1)), literals[:n]...)
		literals = literals[n:]
	}
	return dst
}

func appendMatch(dst []byte, n, distance int) []byte {
	// Short and long matches alternate at random, so tell them apart without a branch.
	long := int(uint(longMatch-1-n) >> (bits.UintSize - 1))
	low, at := byte(distance-1), len(dst)
	return append(dst, byte(min(n-2, 7))<<5|byte((distance-1)>>8), low^(low^byte(n-longMatch))&byte(-long), low)[:at+2+long]
}

// Package lzf packs and unpacks the LZF strings of an RDB.
//
// The packed form is a run of tokens, with no header and no terminator:
//
//	000LLLLL <L+1 bytes>          a literal of 1 to 32 bytes
//	LLLddddd dddddddd             a match of L+2 bytes (3 to 8), d+1 bytes back
//	111ddddd LLLLLLLL dddddddd    a match of L+9 bytes (9 to 264), d+1 bytes back
//
// A match may overlap its own output, and then repeats it.
package lzf

import (
	"errors"
	"math"
)

const (
	maxLiteral  = 32
	minMatch    = 3
	longMatch   = 9
	maxMatch    = 264
	maxDistance = 8192
)

// Slack is how many bytes of spare capacity Decompress may overwrite.
const Slack = 32

var (
	errCut      = errors.New("LZF data ends inside a token")
	errDistance = errors.New("LZF data refers to bytes before its start")
	errTooLong  = errors.New("LZF data unpacks to more than its declared size")
	errTooShort = errors.New("LZF data unpacks to less than its declared size")
)

// MaxPlainSize returns a bound on what the given number of packed bytes can
// unpack to. A larger declared size is false, and needs no memory to refuse.
func MaxPlainSize(packed uint64) uint64 {
	const ratio = maxMatch / 3 // a long match takes three bytes
	return min(packed, math.MaxUint64/ratio) * ratio
}

// Decompress unpacks src into dst, whose length is the exact plain size. Any
// error means that src is damaged.
//
// It copies in blocks of a fixed size, and so may overwrite up to Slack bytes of
// the capacity of dst beyond its length. It is fastest with that much to spare;
// pass dst[:n:n] if those bytes are in use.
func Decompress(dst, src []byte) error { return decompressFrom(dst, src, 0) }

// decompressFrom unpacks src into dst[start:]. Matches may refer to the bytes before that.
func decompressFrom(dst, src []byte, start int) error {
	room := dst[:min(cap(dst), len(dst)+Slack)]
	d, s := decompressBlocks(room, src, start)
	if d > len(dst) {
		return errTooLong
	}
	_, err := decompressExactly(dst, src, d, s)
	return err
}

// Head unpacks only as much of src as fills dst, and returns the bytes written.
// Twice the length of dst is enough of src. It stops early at damage.
func Head(dst, src []byte) int {
	n, _ := decompressExactly(dst, src, 0, 0)
	return n
}

type block = [16]byte

// decompressBlocks unpacks tokens for as long as they are sound and dst has room
// for whole blocks. It returns the positions that it reached in dst and src.
// It calls no function, which keeps all of its state in registers.
func decompressBlocks(dst, src []byte, start int) (d, s int) {
	d = max(start, 0) // which spares bounds checks
	dst, src = dst[:len(dst):len(dst)], src[:len(src):len(src)]
	for s < len(src)-2 && d <= len(dst)-Slack {
		out := (*[Slack]byte)(dst[d : d+Slack])
		token := (*[3]byte)(src[s : s+3])
		control := int(token[0])
		if control < maxLiteral {
			n := control + 1
			switch {
			case s+1+maxLiteral <= len(src):
				in := (*[maxLiteral]byte)(src[s+1 : s+1+maxLiteral])
				*(*block)(out[:16]) = block(in[:16])
				*(*block)(out[16:]) = block(in[16:])
			case s+1+n <= len(src):
				for i, b := range src[s+1 : s+1+n] {
					out[i%Slack] = b
				}
			default:
				return d, s
			}
			d, s = d+n, s+1+n
			continue
		}

		// Short and long matches alternate at random, so tell them apart without a branch.
		long := (control + 32) >> 8
		n := control>>5 + 2 + int(token[1])&-long
		distance := (control&31)<<8 + int(token[1+long&1]) + 1
		from := d - distance
		switch {
		case from < 0:
			return d, s
		case n <= 16 && n <= distance:
			*(*block)(out[:16]) = block(dst[from : from+16])
		case d+n+16 > len(dst):
			return d, s
		case distance >= 16:
			for i := 0; i < n; i += 16 {
				*(*block)(dst[d+i : d+i+16]) = block(dst[from+i : from+i+16])
			}
		default:
			pattern := block(dst[from : from+16])
			for i := 0; i < n; i += distance {
				*(*block)(dst[d+i : d+i+16]) = pattern
			}
		}
		d, s = d+n, s+2+long
	}
	return d, s
}

// decompressExactly unpacks src[s:] into dst[d:] as far as it can. It returns how much of dst is filled, and names any fault.
func decompressExactly(dst, src []byte, d, s int) (int, error) {
	for s < len(src) {
		control := int(src[s])
		s++
		if control < maxLiteral {
			n := control + 1
			copied := copy(dst[d:], src[s:min(s+n, len(src))])
			if n > len(src)-s {
				return d + copied, errCut
			}
			if copied < n {
				return d + copied, errTooLong
			}
			d, s = d+n, s+n
			continue
		}
		n := control>>5 + 2
		if n == longMatch && s < len(src) {
			n += int(src[s])
			s++
		}
		if s == len(src) {
			return d, errCut
		}
		from := d - (control&31)<<8 - int(src[s]) - 1
		s++
		if from < 0 {
			return d, errDistance
		}
		fits := n <= len(dst)-d
		for end := min(d+n, len(dst)); d < end; {
			d += copy(dst[d:end], dst[from:d])
		}
		if !fits {
			return d, errTooLong
		}
	}
	if d < len(dst) {
		return d, errTooShort
	}
	return d, nil
}

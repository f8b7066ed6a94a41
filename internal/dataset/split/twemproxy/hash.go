package twemproxy

import (
	"crypto/md5"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/rdbtool/rdbtool/internal/base/murmur"
)

// hashes holds the functions by their names in a configuration. Several differ from the published
// ones, so no library has them: above all, they take a byte as signed, as C does on x86.
var hashes = map[string]func(key []byte) uint32{
	"one_at_a_time": oneAtATime,
	"md5":           func(key []byte) uint32 { sum := md5.Sum(key); return binary.LittleEndian.Uint32(sum[:]) },
	"crc16":         crc16,
	"crc32":         func(key []byte) uint32 { return crc32.ChecksumIEEE(key) >> 16 & 0x7fff },
	"crc32a":        crc32.ChecksumIEEE,
	// Only the low half of the 64-bit constants reaches the result.
	"fnv1_64":  fnv1(0x84222325, 0x1b3),
	"fnv1a_64": fnv1a(0x84222325, 0x1b3),
	"fnv1_32":  fnv1(0x811c9dc5, 0x1000193),
	"fnv1a_32": fnv1a(0x811c9dc5, 0x1000193),
	"hsieh":    hsieh,
	"murmur":   murmur2,
	"jenkins":  lookup3,
}

func signed(c byte) uint32 { return uint32(int8(c)) }

func fnv1(start, prime uint32) func([]byte) uint32 {
	return func(key []byte) uint32 {
		h := start
		for _, c := range key {
			h = h*prime ^ signed(c)
		}
		return h
	}
}

func fnv1a(start, prime uint32) func([]byte) uint32 {
	return func(key []byte) uint32 {
		h := start
		for _, c := range key {
			h = (h ^ signed(c)) * prime
		}
		return h
	}
}

func oneAtATime(key []byte) (h uint32) {
	for _, c := range key {
		h = (h + signed(c)) * (1<<10 + 1)
		h ^= h >> 6
	}
	h *= 1<<3 + 1
	return (h ^ h>>11) * (1<<15 + 1)
}

var crc16Table = func() (table [256]uint16) {
	for i := range table {
		sum := uint16(i) << 8
		for range 8 {
			sum = sum<<1 ^ sum>>15*0x1021
		}
		table[i] = sum
	}
	return table
}()

// crc16 keeps the bits that XMODEM's sum shifts out.
func crc16(key []byte) (h uint32) {
	for _, c := range key {
		h = h<<8 ^ uint32(crc16Table[byte(h>>8)^c])
	}
	return h
}

// hsieh is SuperFastHash, begun at zero.
func hsieh(key []byte) (h uint32) {
	half := func(b []byte) uint32 { return uint32(binary.LittleEndian.Uint16(b)) }
	for ; len(key) >= 4; key = key[4:] {
		h += half(key)
		h ^= h<<16 ^ half(key[2:])<<11
		h += h >> 11
	}
	mix := func(left, right int) {
		h ^= h << left
		h += h >> right
	}
	switch len(key) {
	case 3:
		h += half(key)
		h ^= h<<16 ^ signed(key[2])<<18
		h += h >> 11
	case 2:
		h += half(key)
		mix(11, 17)
	case 1:
		h += uint32(key[0])
		mix(10, 1)
	}
	mix(3, 5)
	mix(4, 17)
	mix(25, 6)
	return h
}

func murmur2(key []byte) uint32 { return murmur.Sum32(key, 0xdeadbeef*uint32(len(key))) }

// lookup3 is Jenkins's hashlittle with the seed 13.
func lookup3(key []byte) uint32 {
	start := 0xdeadbeef + uint32(len(key)) + 13
	s := [3]uint32{start, start, start}
	for {
		var block [12]byte
		key = key[copy(block[:], key):]
		for i := range s {
			s[i] += binary.LittleEndian.Uint32(block[4*i:])
		}
		if len(key) == 0 {
			break
		}
		for i, turn := range [...]int{4, 6, 8, 16, 19, 4} {
			this, next, last := i%3, (i+1)%3, (i+2)%3
			s[this] = (s[this] - s[last]) ^ bits.RotateLeft32(s[last], turn)
			s[last] += s[next]
		}
	}
	for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		this, last := (i+2)%3, (i+1)%3
		s[this] = (s[this] ^ s[last]) - bits.RotateLeft32(s[last], turn)
	}
	return s[2]
}

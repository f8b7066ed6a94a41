// Package swar works on eight bytes of text at once, as a little-endian word. A mark is the high bit of a byte.
package swar

import "encoding/binary"

// Each times a byte fills a word with it. Marks has all eight marks.
const (
	Each  = 0x0101010101010101
	Marks = 0x80 * Each
)

// Load returns the first eight bytes of text.
func Load(text []byte) uint64 { return binary.LittleEndian.Uint64(text) }

// Store writes the first eight bytes of dst.
func Store(dst []byte, word uint64) { binary.LittleEndian.PutUint64(dst, word) }

// Unprintable is zero if all eight bytes lie between space and tilde.
func Unprintable(word uint64) uint64 { return (word | (word + Each) | (word - ' '*Each)) & Marks }

// Equal marks the bytes that are b.
func Equal(word uint64, b byte) uint64 {
	const low = 0x7F * Each
	word ^= uint64(b) * Each
	return ^(word&low + low | word) & Marks
}

// Escape writes word with escape before each marked byte, and returns the length. It has no branch,
// because in values that are themselves JSON the quotes come too thick and too unevenly to predict.
func Escape(out *[16]byte, word, marks uint64, escape byte) int {
	Store(out[:], uint64(escape)*Each)
	Store(out[8:], uint64(escape)*Each)
	// The product holds, in each byte, the number of marks up to and including it.
	places := marks>>7*Each + 0x0706050403020100
	out[places&15] = byte(word)
	out[places>>8&15] = byte(word >> 8)
	out[places>>16&15] = byte(word >> 16)
	out[places>>24&15] = byte(word >> 24)
	out[places>>32&15] = byte(word >> 32)
	out[places>>40&15] = byte(word >> 40)
	out[places>>48&15] = byte(word >> 48)
	out[places>>56&15] = byte(word >> 56)
	return int(places>>56) + 1
}

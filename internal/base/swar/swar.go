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

// Escape copies whole words of text, with escape before each quote and each escape, which is ASCII. It needs room in dst
// for twice the text. With onlyPrintable, it stops at a word for which [Unprintable] is not zero.
func Escape(dst, text []byte, escape byte, onlyPrintable bool) (read, written int) {
	const low = 0x7F * Each
	escapes := uint64(escape) * Each
	var recent uint64 // the marks of the last few words, so that the branch on them is easy to predict
	for ; read <= len(text)-8 && written <= len(dst)-16; read += 8 {
		word, out := Load(text[read:read+8:len(text)]), (*[16]byte)(dst[written:written+16:len(dst)])
		if onlyPrintable && Unprintable(word) != 0 {
			break
		}
		marks := ^(((word&low^'"'*Each)+low)&((word&low^escapes)+low) | word) & Marks
		recent = recent>>1&(0x7C*Each) | marks
		if recent == 0 {
			Store(out[:], word)
			written += 8
			continue
		}
		// In values that are themselves JSON, the quotes come too thick and too unevenly for a branch on each.
		Store(out[:], escapes)
		Store(out[8:], escapes)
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
		written += int(places>>56) + 1
	}
	return read, written
}

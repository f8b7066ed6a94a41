package jsonl

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// MovesTerminal reports whether a terminal would act on r rather than show it.
func MovesTerminal(r rune) bool {
	const lineSeparator, paragraphSeparator, firstBidi, lastBidi = 0x2028, 0x2029, 0x061C, 0x2069
	if r < firstBidi || r > lastBidi {
		return unicode.IsControl(r)
	}
	return r == lineSeparator || r == paragraphSeparator || unicode.Is(unicode.Bidi_Control, r)
}

// HasBase64Prefix reports whether text would be mistaken for base64 if it stood as it is.
func HasBase64Prefix(text []byte) bool {
	return len(text) >= len(Base64Prefix) && string(text[:len(Base64Prefix)]) == Base64Prefix
}

// AppendString appends text as a JSON string.
func AppendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	if !HasBase64Prefix(text) {
		if escaped, ok := appendEscaped(dst, text); ok {
			return append(escaped, '"')
		}
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, Base64Prefix...), text), '"')
}

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// printable reports whether all eight bytes lie between space and tilde.
func printable(word uint64) bool {
	return (word|(word+eachByte)|(word-' '*eachByte))&highBits == 0
}

// needsBackslash sets the high bit of each quote and backslash in a printable word.
func needsBackslash(word uint64) uint64 {
	const carry = 0x7F * eachByte
	return ^((word ^ '"'*eachByte + carry) & (word ^ '\\'*eachByte + carry)) & highBits
}

// hasByte reports whether any of the eight bytes is b.
func hasByte(word uint64, b byte) bool {
	word ^= uint64(b) * eachByte
	return (word-eachByte)&^word&highBits != 0
}

// Only these start a character of several bytes that moves a terminal.
const controlLead, arabicLead, punctuationLead = 0xc2, 0xd8, 0xe2

// printableUTF8 is printable for eight bytes out of valid UTF-8. It may be false for some that are.
func printableUTF8(word uint64) bool {
	low := word &^ highBits
	return ((low+eachByte)|^(low+(0x80-' ')*eachByte))&^word&highBits == 0 &&
		!hasByte(word, controlLead) && !hasByte(word, arabicLead) && !hasByte(word, punctuationLead)
}

// appendEscaped appends the inside of a JSON string, or reports that text is not UTF-8.
func appendEscaped(dst, text []byte) ([]byte, bool) {
	const longestEscape, slack = len(`\u0000`), 32
	n := len(dst)
	dst = slices.Grow(dst, longestEscape*len(text)+slack)
	dst = dst[:cap(dst)]
	valid := false // the rest is known to be UTF-8
	for i := 0; i < len(text); {
		if rest := len(text) - i; rest >= 8 {
			if word := binary.LittleEndian.Uint64(text[i:]); valid && printableUTF8(word) || printable(word) {
				out := (*[slack]byte)(dst[n:])
				if marks := needsBackslash(word&^highBits) &^ word; marks == 0 {
					binary.LittleEndian.PutUint64(out[:], word)
					n += 8
				} else {
					n += putWithBackslashes(out, word, marks)
				}
				i += 8
				continue
			}
		} else if len(text) >= 8 {
			// The last word overlaps bytes that, being plain, were copied as they are.
			if word := binary.LittleEndian.Uint64(text[len(text)-8:]); printable(word) && needsBackslash(word) == 0 {
				binary.LittleEndian.PutUint64(dst[n+rest-8:], word)
				return dst[:n+rest], true
			}
		}
		for end := min(i+8, len(text)); i < end; {
			c := text[i]
			if c >= utf8.RuneSelf && !valid {
				if valid = utf8.Valid(text[i:]); !valid {
					return nil, false
				}
			}
			if plain[c] {
				dst[n] = c
				i, n = i+1, n+1
				continue
			}
			r, size := utf8.DecodeRune(text[i:])
			i, n = i+size, len(appendRune(dst[:n], r))
		}
	}
	return dst[:n], true
}

// plain marks the bytes of UTF-8 that always stand for themselves in a string.
var plain = func() (table [256]bool) {
	for c := ' '; c <= 0xff; c++ {
		table[c] = c != '"' && c != '\\' && c != 0x7f && c != controlLead && c != arabicLead && c != punctuationLead
	}
	return table
}()

// putWithBackslashes writes word with a backslash before each marked byte, and
// returns the length. It has no branch, because in values that are themselves
// JSON the quotes come too thick and too unevenly to predict.
func putWithBackslashes(out *[32]byte, word, marks uint64) int {
	const backslashes = '\\' * eachByte
	binary.LittleEndian.PutUint64(out[:], backslashes)
	binary.LittleEndian.PutUint64(out[8:], backslashes)
	// The product holds, in each byte, the number of marks up to and including it.
	places := marks>>7*eachByte + 0x0706050403020100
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

func appendRune(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r == '"' || r == '\\':
		return append(dst, '\\', byte(r))
	case r == '\n':
		return append(dst, `\n`...)
	case r == '\r':
		return append(dst, `\r`...)
	case r == '\t':
		return append(dst, `\t`...)
	case MovesTerminal(r):
		return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
	}
	return utf8.AppendRune(dst, r)
}

// appendScore appends the shortest number that reads back as f, or an infinity as a string.
func appendScore(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case f == 0 && math.Signbit(f):
		return append(dst, "-0.0"...) // many parsers read -0 as the integer 0
	case size < 1<<53 && f == float64(int64(f)):
		return strconv.AppendInt(dst, int64(f), 10)
	case size < 1e9 && math.Round(size*scoreScale)/scoreScale == size:
		return appendShortDecimal(dst, f)
	case size >= 1e-6 && size < 1<<53:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	case math.IsInf(f, 1):
		return append(dst, `"inf"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-inf"`...)
	}
	return strconv.AppendFloat(dst, f, 'e', -1, 64)
}

const scoreScale = 1_000_000

// appendShortDecimal appends a score that has from one to six decimals, as prices and
// times do, at a fraction of strconv's cost. With at most 15 digits, no other form is as short.
func appendShortDecimal(dst []byte, f float64) []byte {
	if f < 0 {
		dst, f = append(dst, '-'), -f
	}
	scaled := uint64(math.Round(f * scoreScale))
	dst = append(strconv.AppendUint(dst, scaled/scoreScale, 10), '.')
	for rest := scaled % scoreScale; rest > 0; rest = rest * 10 % scoreScale {
		dst = append(dst, byte('0'+rest*10/scoreScale))
	}
	return dst
}

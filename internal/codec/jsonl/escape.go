package jsonl

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/swar"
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
	if short, ok := appendShortPlain(dst, text); ok && !HasBase64Prefix(text) {
		return short
	}
	dst = append(dst, '"')
	if !HasBase64Prefix(text) {
		if escaped, ok := appendEscaped(dst, text); ok {
			return append(escaped, '"')
		}
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, Base64Prefix...), text), '"')
}

// appendShortPlain is AppendString for the usual name or member: from 4 to 32 bytes that stand for
// themselves. It copies words that overlap, and so has few branches on the length.
func appendShortPlain(dst, text []byte) (_ []byte, ok bool) {
	const longest = 32
	size, at := len(text), len(dst)
	if size < 4 || size > longest || cap(dst)-at < longest+8 {
		return dst, false
	}
	out := (*[longest + 8]byte)(dst[at : at+longest+8])
	var odd uint64
	if size < 8 {
		head, tail := binary.LittleEndian.Uint32(text), binary.LittleEndian.Uint32(text[size-4:])
		binary.LittleEndian.PutUint32(out[1:], head)
		binary.LittleEndian.PutUint32(out[size-3:], tail)
		odd = notPlain(uint64(head)<<32 | uint64(tail))
	} else {
		last := size - 8
		second, third := min(8, last), min(16, last)
		a, b, c, d := swar.Load(text), swar.Load(text[second:]), swar.Load(text[third:]), swar.Load(text[last:])
		swar.Store(out[1:], a)
		swar.Store(out[1+second:], b)
		swar.Store(out[1+third:], c)
		swar.Store(out[1+last:], d)
		odd = notPlain(a) | notPlain(b) | notPlain(c) | notPlain(d)
	}
	out[0], out[size+1] = '"', '"'
	return dst[:at+size+2], odd == 0
}

func notPlain(word uint64) uint64 { return swar.Unprintable(word) | needsBackslash(word) }

// needsBackslash sets the high bit of each quote and backslash in a printable word.
func needsBackslash(word uint64) uint64 {
	const carry = 0x7F * swar.Each
	return ^((word ^ '"'*swar.Each + carry) & (word ^ '\\'*swar.Each + carry)) & swar.Marks
}

// Only these start a character of several bytes that moves a terminal.
const controlLead, arabicLead, punctuationLead = 0xc2, 0xd8, 0xe2

// printableUTF8 reports whether eight bytes out of valid UTF-8 move no terminal. It may be false for some that do not.
func printableUTF8(word uint64) bool {
	low := word &^ swar.Marks
	return ((low+swar.Each)|^(low+(0x80-' ')*swar.Each))&^word&swar.Marks == 0 &&
		swar.Equal(word, controlLead)|swar.Equal(word, arabicLead)|swar.Equal(word, punctuationLead) == 0
}

// appendEscaped appends the inside of a JSON string, or reports that text is not UTF-8.
func appendEscaped(dst, text []byte) ([]byte, bool) {
	const longestEscape, slack = len(`\u0000`), 32
	n := len(dst)
	dst = slices.Grow(dst, longestEscape*len(text)+slack)
	dst = dst[:cap(dst)]
	valid := false // the rest is known to be UTF-8
	for i := 0; i < len(text); {
		if !valid {
			read, written := escapeASCII(dst[n:], text[i:])
			i, n = i+read, n+written
		}
		if rest := len(text) - i; rest >= 8 {
			if word := swar.Load(text[i:]); valid && printableUTF8(word) {
				if marks := needsBackslash(word&^swar.Marks) &^ word; marks == 0 {
					swar.Store(dst[n:], word)
					n += 8
				} else {
					n += swar.Escape((*[16]byte)(dst[n:]), word, marks, '\\')
				}
				i += 8
				continue
			}
		} else if len(text) >= 8 {
			// The last word overlaps bytes that, being plain, were copied as they are.
			if word := swar.Load(text[len(text)-8:]); notPlain(word) == 0 {
				swar.Store(dst[n+rest-8:], word)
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

// escapeASCII escapes words of text for as long as they are printable.
func escapeASCII(dst, text []byte) (read, written int) {
	var recent uint64 // the marks of the last few words, so that the branch is easy to predict
	for read <= len(text)-8 && written <= len(dst)-16 {
		word, out := swar.Load(text[read:read+8]), (*[16]byte)(dst[written:written+16])
		if swar.Unprintable(word) != 0 {
			break
		}
		marks := needsBackslash(word)
		recent = recent>>1&(0x7C*swar.Each) | marks
		if recent == 0 {
			swar.Store(out[:], word)
			written += 8
		} else {
			written += swar.Escape(out, word, marks, '\\')
		}
		read += 8
	}
	return read, written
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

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

// appendAnyString is AppendString without its short cut.
func appendAnyString(dst, text []byte) []byte {
	dst = append(dst, '"')
	if !HasBase64Prefix(text) {
		if escaped, ok := appendEscaped(dst, text); ok {
			return append(escaped, '"')
		}
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, Base64Prefix...), text), '"')
}

// AppendString appends text as a JSON string.
func AppendString(dst, text []byte) []byte {
	// The usual name or member is short, and stands for itself. Words that overlap copy it with few branches on its length.
	const longest = 32
	size, at := len(text), len(dst)
	if size < 4 || size > longest || cap(dst)-at < longest+8 || HasBase64Prefix(text) {
		return appendAnyString(dst, text)
	}
	out := (*[longest + 8]byte)(dst[at : at+longest+8])
	var odd uint64
	if size < 8 {
		head, tail := binary.LittleEndian.Uint32(text), binary.LittleEndian.Uint32(text[size-4:])
		binary.LittleEndian.PutUint32(out[1:], head)
		binary.LittleEndian.PutUint32(out[size-3:], tail)
		odd = notPlain(uint64(head)<<32 | uint64(tail))
	} else {
		head, tail := swar.Load(text), swar.Load(text[size-8:])
		swar.Store(out[1:], head)
		swar.Store(out[size-7:], tail)
		odd = notPlain(head) | notPlain(tail)
		for i := 8; i < size-8; i += 8 {
			word := swar.Load(text[i:])
			swar.Store(out[1+i:], word)
			odd |= notPlain(word)
		}
	}
	if odd&swar.Marks != 0 {
		return appendAnyString(dst, text)
	}
	out[0], out[size+1] = '"', '"'
	return dst[:at+size+2]
}

// notPlain has a mark if any of the bytes is a control, a quote, a backslash or not ASCII. Its other bits mean nothing.
func notPlain(word uint64) uint64 {
	// Flipping one bit puts the quote next to the controls.
	return ((word ^ 2*swar.Each) - 0x21*swar.Each) | ((word ^ '\\'*swar.Each) - swar.Each) | (word + swar.Each) | word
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
			read, written := swar.Escape(dst[n:], text[i:], '\\', true)
			i, n = i+read, n+written
		}
		if rest := len(text) - i; rest >= 8 {
			end := i
			for valid && end+8 <= len(text) && printableUTF8(swar.Load(text[end:])) {
				end += 8
			}
			if end > i {
				_, written := swar.Escape(dst[n:], text[i:end], '\\', false)
				i, n = end, n+written
				continue
			}
		} else if len(text) >= 8 {
			// The last word overlaps bytes that, being plain, were copied as they are.
			if word := swar.Load(text[len(text)-8:]); notPlain(word)&swar.Marks == 0 {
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

package jsonl

import (
	"encoding/hex"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/swar"
	"github.com/rdbtool/rdbtool/rdb"
)

// literal marks the bytes that stand for themselves in a string.
var literal = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= ' ' && c != '"' && c != '\\' || c == '\t'
	}
	return table
}()

// restOfString appends the string whose opening quote was just read.
func (lx *lexer) restOfString(dst []byte) []byte {
	start := len(dst)
	read, written, isASCII := unescapeWords(dst[start:cap(dst)], lx.buf[lx.pos:])
	dst = dst[:start+written]
	lx.pos += read
	if (isASCII || utf8.Valid(dst[start:])) && lx.take('"') {
		return dst
	}
	return lx.finishString(dst, start)
}

// unescapeWords copies the inside of a string, eight bytes at a time. It stops at anything but literal
// bytes and escapes of one letter, and near the end of dst or src. It may take ASCII for something else.
func unescapeWords(dst, src []byte) (read, written int, isASCII bool) {
	var all uint64
	for read < len(src)-8 && written <= len(dst)-8 {
		in, out := (*[9]byte)(src[read:read+9]), (*[8]byte)(dst[written:written+8])
		word := swar.Load(in[:])
		swar.Store(out[:], word)
		all |= word
		// Flipping one bit puts the quote next to the controls. Only the lowest mark is sure.
		marks := (((word ^ 2*swar.Each) - 0x21*swar.Each) | ((word ^ '\\'*swar.Each) - swar.Each)) &^ word & swar.Marks
		if marks == 0 {
			read, written = read+8, written+8
			continue
		}
		n := bits.TrailingZeros64(marks) >> 3 & 7
		c := unescaped[in[n+1]]
		if in[n] != '\\' || c == 0 {
			return read + n, written + n, all&swar.Marks == 0
		}
		out[n] = c
		read, written = read+n+2, written+n+1
	}
	return read, written, all&swar.Marks == 0
}

// finishString goes on with the string that starts at dst[start], whatever it holds and however long it is.
func (lx *lexer) finishString(dst []byte, start int) []byte {
	var long overflow
	defer long.discard()
	for {
		if len(dst)-start > mostHeld {
			if err := long.add(dst[start:]); err != nil {
				lx.fail(err)
			} else if long.size > longestString {
				lx.failf("a string is longer than the limit of %d MiB", rdb.MaxString>>20)
			}
			dst = dst[:start]
		}
		dst = slices.Grow(dst, 64)
		read, written, _ := unescapeWords(dst[len(dst):cap(dst)], lx.ahead(1))
		dst, lx.pos = dst[:len(dst)+written], lx.pos+read
		rest := lx.ahead(1)
		n := 0
		for n < len(rest) && literal[rest[n]] {
			n++
		}
		dst = append(dst, rest[:n]...)
		lx.pos += n
		switch {
		case len(rest) == 0:
			lx.fail(errCutShort)
			return dst
		case n == len(rest):
		case rest[n] == '\\':
			dst = lx.escape(dst)
		case rest[n] == '"':
			lx.pos++
			if long.size > 0 {
				var err error
				if dst, err = long.insert(dst, start); err != nil {
					lx.fail(err)
				}
			}
			if !utf8.Valid(dst[start:]) {
				lx.failf("the string %s is not UTF-8: save the file as UTF-8, or write binary data as %s and its base64",
					quote(dst[start:]), Base64Prefix)
			}
			return dst
		case rest[n] == '\n' || rest[n] == '\r':
			lx.failf(`a string is still open at the end of the line: close it, or write a line break as \n`)
		default:
			lx.failf(`a string holds the control character %#02x: write it as \u%04x`, rest[n], rest[n])
		}
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (lx *lexer) escape(dst []byte) []byte {
	const unitSize = len(`\u0000`)
	rest := lx.ahead(2 * unitSize)
	if len(rest) < 2 {
		lx.fail(errCutShort)
		return dst
	}
	if c := unescaped[rest[1]]; c != 0 {
		lx.pos += 2
		return append(dst, c)
	}
	r, ok := codeUnit(rest)
	switch {
	case !ok:
		lx.failf(`JSON has no escape that starts %s: write a backslash as \\`, quote(rest[:2]))
		return dst
	case utf16.IsSurrogate(r):
		low, _ := codeUnit(rest[unitSize:])
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			lx.failf("%s is half a character: write binary data as %s and its base64", rest[:unitSize], Base64Prefix)
			return dst
		}
		lx.pos += unitSize
	}
	lx.pos += unitSize
	return utf8.AppendRune(dst, r)
}

// codeUnit reads a \u and four hexadecimal digits.
func codeUnit(text []byte) (rune, bool) {
	var unit [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(unit[:], text[2:6])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}

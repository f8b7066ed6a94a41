package jsonl

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/rdb"
)

// lexer reads JSON a token at a time, so that a value of any size can pass
// through it. The first error sticks, and ends every loop.
type lexer struct {
	src  io.Reader // nil once it has ended
	buf  []byte
	pos  int
	line int64

	fault error // in the JSON
	err   error // fault, or a failure to read

	captured []byte   // holds what was read since mark, while capturing
	earlier  overflow // comes before captured
	mark     int
	capture  bool

	nameRoom, numberRoom, base64Room []byte
}

const bufferSize = 64 << 10

var errCutShort = errors.New("the input ends in the middle of the line's JSON")

func (lx *lexer) fail(fault error) {
	if lx.err == nil {
		lx.fault, lx.err = fault, fault
	}
	lx.src, lx.buf, lx.pos, lx.mark = nil, nil, 0, 0
}

func (lx *lexer) failf(format string, args ...any) { lx.fail(fmt.Errorf(format, args...)) }

// ahead returns the unread bytes: at least n, unless the input ends first.
func (lx *lexer) ahead(n int) []byte {
	if len(lx.buf)-lx.pos < n && lx.src != nil {
		lx.refill(n)
	}
	return lx.buf[lx.pos:]
}

func (lx *lexer) refill(n int) {
	if lx.capture {
		lx.captured, lx.mark = append(lx.captured, lx.buf[lx.mark:lx.pos]...), 0
		if len(lx.captured) > mostHeld {
			err := lx.earlier.add(lx.captured)
			lx.captured = lx.captured[:0]
			if err != nil {
				lx.fail(err)
				return
			}
		}
	}
	room := lx.buf[:cap(lx.buf)]
	kept := copy(room, lx.buf[lx.pos:])
	read, err := io.ReadAtLeast(lx.src, room[kept:], n-kept)
	lx.buf, lx.pos = room[:kept+read], 0
	if err != nil {
		lx.src = nil
	}
	if failure := (readFailure{}); errors.As(err, &failure) {
		lx.buf, lx.err = nil, failure.error
	}
}

// failureMarker tells a reader's own errors from those of io.ReadAtLeast: a
// decompressor also reports io.ErrUnexpectedEOF, and that is no clean end.
type failureMarker struct{ io.Reader }

type readFailure struct{ error }

func (m failureMarker) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, readFailure{err}
	}
	return n, err
}

const endOfInput = -1

// peek passes white space and returns the next byte, or endOfInput.
func (lx *lexer) peek() int {
	for ; lx.pos < len(lx.buf) || len(lx.ahead(1)) > 0; lx.pos++ {
		switch c := lx.buf[lx.pos]; c {
		case '\n':
			lx.line++
		case '\r':
			if !bytes.HasPrefix(lx.ahead(2), []byte("\r\n")) {
				lx.line++
			}
			if lx.err != nil {
				return endOfInput
			}
		case ' ', '\t':
		default:
			return int(c)
		}
	}
	return endOfInput
}

// accept passes the next token if it is c.
func (lx *lexer) accept(c byte) bool {
	if lx.peek() != int(c) {
		return false
	}
	lx.pos++
	return true
}

// acceptText passes the next token if it starts with text.
func (lx *lexer) acceptText(text string) bool {
	if lx.peek() != int(text[0]) || !bytes.HasPrefix(lx.ahead(len(text)), []byte(text)) {
		return false
	}
	lx.pos += len(text)
	return true
}

func (lx *lexer) expect(c byte, wanted string) {
	if !lx.accept(c) {
		lx.unexpected(wanted)
	}
}

func (lx *lexer) unexpected(wanted string) {
	if lx.peek() == endOfInput {
		lx.fail(errCutShort)
		return
	}
	const shown = 24
	found := lx.ahead(shown)
	found, _, _ = bytes.Cut(found[:min(len(found), shown)], []byte("\n"))
	lx.failf("expected %s but found %s", wanted, quote(bytes.TrimSpace(found)))
}

// quote keeps an error to one readable line whatever the text holds.
func quote(text []byte) string {
	const longest = 200
	if len(text) > longest {
		return fmt.Sprintf("%q... (%d bytes)", text[:longest], len(text))
	}
	return fmt.Sprintf("%q", text)
}

// sequence calls each for the members between two brackets.
func (lx *lexer) sequence(closing byte, each func() bool) {
	if lx.accept(closing) {
		return
	}
	for lx.err == nil && each() {
		if lx.accept(closing) {
			return
		}
		if !lx.accept(',') {
			lx.unexpected("a comma or " + string(closing))
		}
	}
}

// items stops before each item of an array.
func (lx *lexer) items(yield func() bool) {
	lx.expect('[', "an array in [ ]")
	lx.sequence(']', yield)
}

// members stops before each value of an object, having read its name into room.
func (lx *lexer) members(room *[]byte, yield func() bool) {
	lx.expect('{', "an object in { }")
	lx.sequence('}', func() bool {
		lx.expect('"', "a name in double quotes")
		*room = lx.restOfString((*room)[:0])
		lx.expect(':', "a colon")
		return lx.err == nil && yield()
	})
}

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

// word appends a token that has no quotes, such as a number.
func (lx *lexer) word(dst []byte) []byte {
	for start, rest := len(dst), lx.ahead(1); len(rest) > 0; rest = lx.ahead(1) {
		if len(dst)-start > mostHeld {
			lx.failf("a number is longer than the limit of %d MiB", mostHeld>>20)
			break
		}
		c := rest[0]
		if lower := c | 0x20; (c < '0' || c > '9') && (lower < 'a' || lower > 'z') && c != '-' && c != '+' && c != '.' {
			break
		}
		dst = append(dst, c)
		lx.pos++
	}
	return dst
}

// raw passes any value, and returns a lexer that reads it again until lx.earlier is discarded.
func (lx *lexer) raw() lexer {
	lx.peek()
	line := lx.line
	lx.capture, lx.captured, lx.mark = true, lx.captured[:0], lx.pos
	var room []byte
	lx.skip(&room, 0)
	lx.capture = false
	if lx.err == nil {
		lx.captured = append(lx.captured, lx.buf[lx.mark:lx.pos]...)
	}
	if lx.earlier.size > 0 {
		src := failureMarker{io.MultiReader(lx.earlier.reader(), bytes.NewReader(lx.captured))}
		return lexer{src: src, buf: make([]byte, 0, bufferSize), line: line}
	}
	return lexer{buf: lx.captured, line: line}
}

func (lx *lexer) skip(room *[]byte, depth int) {
	const deepest = 16 // the format goes half as deep
	inner := func() bool {
		lx.skip(room, depth+1)
		return true
	}
	switch c := lx.peek(); {
	case depth > deepest:
		lx.failf("brackets are nested more than %d deep", deepest)
	case c == '[':
		lx.items(inner)
	case c == '{':
		lx.members(room, inner)
	case !lx.acceptText("null"):
		*room = lx.scalar((*room)[:0])
	}
}

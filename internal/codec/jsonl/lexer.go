package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	if lx.pos < len(lx.buf) && lx.buf[lx.pos] > ' ' {
		return int(lx.buf[lx.pos])
	}
	return lx.passSpace()
}

func (lx *lexer) passSpace() int {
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

// take passes the next byte if it is c. Unlike accept it is inlined, so it goes first where tokens are many.
func (lx *lexer) take(c byte) bool {
	if uint(lx.pos) < uint(len(lx.buf)) && lx.buf[lx.pos] == c {
		lx.pos++
		return true
	}
	return false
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
		if lx.take(',') {
			continue
		}
		if lx.take(closing) || lx.accept(closing) {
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
		return lx.name(room) && yield()
	})
}

// name reads a member's name into room, and passes its colon.
func (lx *lexer) name(room *[]byte) bool {
	if !lx.take('"') {
		lx.expect('"', "a name in double quotes")
	}
	*room = lx.restOfString((*room)[:0])
	if !lx.take(':') {
		lx.expect(':', "a colon")
	}
	return lx.err == nil
}

// word appends a token that has no quotes, such as a number.
func (lx *lexer) word(dst []byte) []byte {
	for start, rest := len(dst), lx.ahead(1); len(rest) > 0; rest = lx.ahead(1) {
		if len(dst)-start > mostHeld {
			lx.failf("a number is longer than the limit of %d MiB", mostHeld>>20)
			break
		}
		n := 0
		for n < len(rest) && inWord[rest[n]] {
			n++
		}
		dst = append(dst, rest[:n]...)
		lx.pos += n
		if n < len(rest) && len(dst)-start <= mostHeld {
			break
		}
	}
	return dst
}

var inWord = func() (table [256]bool) {
	for c := range table {
		lower := c | 0x20
		table[c] = c >= '0' && c <= '9' || lower >= 'a' && lower <= 'z' || c == '-' || c == '+' || c == '.'
	}
	return table
}()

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

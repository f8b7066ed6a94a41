package resp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
)

// Spaces are skipped between words. They are more kinds than those that end a word.
const Spaces = " \t\r\n\v\f"

var (
	errOpenQuote  = errors.New("a quote is not closed")
	errAfterQuote = errors.New("a closing quote must be followed by a space")
	errNUL        = errors.New(`it holds a NUL byte, which must be written as "\x00"`)
)

// A Splitter cuts lines into words by a server's rules. The zero value is ready.
type Splitter struct {
	text  []byte
	words [][]byte
}

// Split returns the words of a line, which are lent until the next call. Between double quotes, a
// backslash starts \xHH, \n, \r, \t, \b or \a, or makes the next byte plain. Between single quotes, only \' is special.
func (s *Splitter) Split(line []byte) (_ [][]byte, err error) {
	if bytes.IndexByte(line, 0) >= 0 {
		return nil, errNUL
	}
	s.text, s.words = s.text[:0], s.words[:0]
	for line = bytes.TrimLeft(line, Spaces); len(line) > 0; line = bytes.TrimLeft(line, Spaces) {
		end := 0
		for end < len(line) && !endsPlainText[line[end]] {
			end++
		}
		word := line[:end]
		if line = line[end:]; len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			start := len(s.text)
			if s.text, line, err = appendQuoted(append(s.text, word...), line); err != nil {
				return nil, err
			}
			word = s.text[start:]
		}
		s.words = append(s.words, word)
	}
	return s.words, nil
}

var endsPlainText = func() (table [256]bool) {
	for _, c := range []byte(" \t\r\n\"'") {
		table[c] = true
	}
	return table
}()

// appendQuoted reads from the opening quote at the start of line to the closing one.
func appendQuoted(dst, line []byte) (_, rest []byte, err error) {
	quote := line[0]
	for rest = line[1:]; len(rest) > 0; {
		c, width := rest[0], 1
		switch {
		case c == quote && len(rest) > 1 && strings.IndexByte(Spaces, rest[1]) < 0:
			return dst, nil, errAfterQuote
		case c == quote:
			return dst, rest[1:], nil
		case c != '\\' || len(rest) == 1:
		case quote == '"':
			c, width = unescape(rest)
		case rest[1] == '\'':
			c, width = '\'', 2
		}
		dst, rest = append(dst, c), rest[width:]
	}
	return dst, nil, errOpenQuote
}

// unescape reads a backslash and the one or more bytes that follow it.
func unescape(text []byte) (c byte, width int) {
	var decoded [1]byte
	if len(text) >= 4 && text[1] == 'x' {
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}

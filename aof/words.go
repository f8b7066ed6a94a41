package aof

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The words of a manifest are quoted as in a server's configuration file.
const (
	blanks        = " \t\r\n\v\f"
	escapedBytes  = "\n\r\t\a\b\"\\"
	escapeLetters = `nrtab"\`
)

func splitWords(line string) ([]string, error) {
	var words []string
	for {
		if line = strings.TrimLeft(line, blanks); line == "" {
			return words, nil
		}
		end := strings.IndexAny(line, " \t\r\n\"'")
		if end < 0 {
			end = len(line)
		}
		word, rest := line[:end], line[end:]
		if rest != "" && (rest[0] == '"' || rest[0] == '\'') {
			quoted, after, err := unquoteWord(rest)
			if err != nil {
				return nil, err
			}
			word, rest = word+quoted, after
		}
		words, line = append(words, word), rest
	}
}

// unquoteWord reads the quoted text at the start of s.
func unquoteWord(s string) (word, rest string, err error) {
	quote := s[0]
	var text []byte
	for s = s[1:]; s != ""; {
		c, size := s[0], 1
		switch {
		case c == quote:
			if len(s) > 1 && !strings.Contains(blanks, s[1:2]) {
				return "", "", errors.New("no space after a closing quote")
			}
			return string(text), s[1:], nil
		case c == '\\' && len(s) > 1 && (quote == '"' || s[1] == quote):
			c, size = unescape(s)
		}
		text, s = append(text, c), s[size:]
	}
	return "", "", errors.New("a quote is not closed")
}

func unescape(s string) (c byte, size int) {
	if s[1] == 'x' && len(s) >= 4 {
		if n, err := strconv.ParseUint(s[2:4], 16, 8); err == nil {
			return byte(n), 4
		}
	}
	if i := strings.IndexByte(escapeLetters, s[1]); i >= 0 {
		return escapedBytes[i], 2
	}
	return s[1], 2
}

func quoteWord(word string) string {
	var text []byte
	for _, c := range []byte(word) {
		if i := strings.IndexByte(escapedBytes, c); i >= 0 {
			text = append(text, '\\', escapeLetters[i])
		} else if c < ' ' || c > '~' {
			text = fmt.Appendf(text, `\x%02x`, c)
		} else {
			text = append(text, c)
		}
	}
	if len(text) == len(word) && !strings.ContainsAny(word, " '") {
		return word
	}
	return `"` + string(text) + `"`
}

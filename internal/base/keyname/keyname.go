// Package keyname takes back the name of a key in any form that rdbtool prints it in.
package keyname

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/display"
)

// Meanings returns the keys that a user may mean by a name: itself, and what it stands for if it is base64: and
// base64, has backslash escapes, or stands in double quotes.
func Meanings(name string) [][]byte {
	meanings := [][]byte{[]byte(name)}
	if encoded, ok := strings.CutPrefix(name, "base64:"); ok {
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return append(meanings, decoded)
		}
	}
	for _, text := range withoutQuotes(name) {
		if plain, ok := unescape(text, false); ok && string(plain) != name {
			meanings = append(meanings, plain)
		}
	}
	return meanings
}

// Globs returns the patterns that a user may mean by one: itself, what it is once escapes such as \xff and \n
// stand for their bytes, and one for each other name that it stands for.
func Globs(pattern string) [][]byte {
	globs := [][]byte{[]byte(pattern)}
	add := func(g []byte) {
		if !slices.ContainsFunc(globs, func(known []byte) bool { return string(known) == string(g) }) {
			globs = append(globs, g)
		}
	}
	plain, _ := unescape(pattern, true)
	add(plain)
	for _, name := range Meanings(pattern)[1:] {
		add(appendLiteral(nil, name))
	}
	return globs
}

// withoutQuotes returns a name, and what is inside its quotes if that has escapes.
func withoutQuotes(name string) []string {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' && strings.Contains(name, `\`) {
		return []string{name, name[1 : len(name)-1]}
	}
	return []string{name}
}

// unescape replaces the escapes of Go, and reports whether every backslash starts one. For a glob, it keeps their bytes from being wildcards.
func unescape(text string, forGlob bool) (plain []byte, ok bool) {
	for ok = true; text != ""; {
		if text[0] != '\\' {
			plain, text = append(plain, text[0]), text[1:]
			continue
		}
		r, isRune, rest, err := strconv.UnquoteChar(text, '"')
		meant := []byte{byte(r)}
		if isRune {
			meant = utf8.AppendRune(nil, r)
		}
		switch {
		case err != nil:
			size := min(2, len(text))
			plain, rest, ok = append(plain, text[:size]...), text[size:], false
		case forGlob:
			plain = appendLiteral(plain, meant)
		default:
			plain = append(plain, meant...)
		}
		text = rest
	}
	return plain, ok
}

func appendLiteral(glob, name []byte) []byte {
	for _, b := range name {
		if strings.IndexByte(`\*?[]`, b) >= 0 {
			glob = append(glob, '\\')
		}
		glob = append(glob, b)
	}
	return glob
}

// AppendLine appends a name for a list with one on each line: as it is if that is safe, and else as base64: and its base64.
func AppendLine(dst, name []byte) []byte {
	text := string(name)
	if text != "" && display.Escape(text) == text && strings.TrimSpace(text) == text && !strings.HasPrefix(text, "base64:") &&
		text[0] != '{' && text[len(text)-1] != '"' {
		return append(dst, name...)
	}
	return base64.StdEncoding.AppendEncode(append(dst, "base64:"...), name)
}

// Package display formats text for people: it keeps users' bytes plain text, and writes numbers and times.
package display

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
)

// Escape returns text on one line, with a backslash escape for each backslash
// and for all that a terminal would act on or hide.
func Escape[T ~string | ~[]byte](text T) string { return escape(string(text), `\`, "") }

// Message makes a message safe to print. It keeps the line breaks and
// backslashes, so keys in it must have been quoted already.
func Message(text string) string { return escape(text, "", "\n") }

// Shell returns text as one word of a POSIX shell command.
func Shell(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%"
	switch {
	case text != "" && text[0] != '=' && strings.Trim(text, plain) == "":
		return text
	case escape(text, "", "") == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var word strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '\\' || c == '\'' {
			fmt.Fprintf(&word, `\%03o`, c)
		} else {
			word.WriteByte(c)
		}
	}
	return "$'" + word.String() + "'"
}

// Path is Shell for a file name, which must not pass for a flag.
func Path(name string) string {
	if name != "-" && strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	return Shell(name)
}

func escape(text, also, except string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		shows := strconv.IsPrint(r) && (r != utf8.RuneError || size > 1)
		if shows && !strings.ContainsRune(also, r) || strings.ContainsRune(except, r) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Number formats n with commas.
func Number(n int64) string { return humanize.Comma(n) }

// Count formats a number of things, such as "1 key" or "2,000 keys".
func Count(n int64, thing string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(thing, "ry"):
		thing = strings.TrimSuffix(thing, "y") + "ies"
	case strings.HasSuffix(thing, "sh"):
		thing += "es"
	default:
		thing += "s"
	}
	return Number(n) + " " + thing
}

// Size formats a number of bytes, such as "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Time formats a moment in UTC, in a form that the time flags take.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// JSON escapes, in valid JSON text, the characters that encoding/json leaves
// and a terminal would act on or hide.
func JSON(text []byte) []byte {
	var out []byte
	for _, r := range string(text) {
		if r < 0x7f || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// A Format is the kind of a source, under the name that JSON reports give it.
type Format string

// String returns the name that an operator knows it by.
func (f Format) String() string {
	return cmp.Or(map[Format]string{"snapshot": "RDB", "log": "AOF", "jsonl": "JSON lines"}[f], string(f))
}

// Shorten cuts the middle out of escaped text that is wider than so many columns, since names tend to differ at their ends.
func Shorten(text string, columns int) string {
	width := runewidth.StringWidth(text)
	if width <= columns {
		return text
	} else if columns < 1 {
		return ""
	}
	end := strings.TrimPrefix(runewidth.TruncateLeft(text, width-columns/3, ""), " ")
	return runewidth.Truncate(text, columns-runewidth.StringWidth(end), "…") + end
}

// Bar draws part of whole in eighths of a column. The whole takes so many columns.
func Bar(part, whole int64, columns int) string {
	if part <= 0 {
		return ""
	}
	eighths := max(int(float64(part)/float64(max(whole, part))*float64(columns)*8+0.5), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// Notes collects the sentences of a report.
type Notes []string

// If adds a sentence if it applies.
func (n *Notes) If(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

// Count adds a sentence whose one verb stands for a [Count] of things, if there are any.
func (n *Notes) Count(count int64, format, thing string) {
	n.If(count > 0, format, Count(count, thing))
}

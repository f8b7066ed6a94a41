package diff

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

func (v Verb) sign() byte { return "+-~"[v] }

// AppendText appends the change as lines for a person to read. Long contents are cut to where they differ.
func (c *Change) AppendText(dst []byte) []byte {
	dst = append(dst, c.Verb.sign())
	if c.Kind == rdb.KindKey {
		dst = appendNumber(dst, " db ", c.DB)
	}
	dst = display.AppendQuoted(append(append(append(dst, ' '), c.Type...), ' '), c.Name)
	if c.Expired {
		dst = append(dst, " (expired)"...)
	}
	for i := range c.Details {
		dst = c.Details[i].appendText(append(dst, "\n    "...))
	}
	if c.Unlisted > 0 {
		dst = fmt.Appendf(dst, "\n    and %d more", c.Unlisted)
	}
	return append(dst, '\n')
}

func (d *Detail) appendText(dst []byte) []byte {
	dst = append(append(dst, d.Verb.sign(), ' '), d.Part.String()...)
	if d.Part.named() {
		dst = appendExcerpt(append(dst, ' '), d.Name, 0)
	}
	same := 0
	for same < min(len(d.Before), len(d.After)) && d.Before[same] == d.After[same] {
		same++
	}
	separator := ": "
	for _, content := range [][]byte{d.Before, d.After} {
		if content != nil {
			dst, separator = appendExcerpt(append(dst, separator...), content, same), " -> "
		}
	}
	return dst
}

func appendNumber(dst []byte, before string, n int) []byte {
	return strconv.AppendInt(append(dst, before...), int64(n), 10)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isNumberOrID(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte("-"))
	return len(text) > 0 && isDigit(text[0]) &&
		!slices.ContainsFunc(text, func(c byte) bool { return !isDigit(c) && c != '.' && c != 'e' && c != '+' && c != '-' })
}

// appendExcerpt quotes text or, if it is long, the part from a little before focus.
func appendExcerpt(dst, text []byte, focus int) []byte {
	const longest, lead = 100, 20
	switch {
	case len(text) > longest:
	case isNumberOrID(text):
		return append(dst, text...)
	default:
		return display.AppendQuoted(dst, text)
	}
	start := runeStart(text, max(focus-lead, 0))
	end := runeStart(text, min(start+longest, len(text)))
	dst = appendNumber(display.AppendQuoted(dst, text[start:end]), " (bytes ", start)
	return append(appendNumber(appendNumber(dst, " to ", end), " of ", len(text)), ')')
}

// runeStart moves i back to the start of the character that it is in.
func runeStart(text []byte, i int) int {
	for limit := max(i-utf8.UTFMax+1, 0); i > limit && i < len(text) && !utf8.RuneStart(text[i]); {
		i--
	}
	return i
}

// AppendJSON appends the change as one line of JSON, whose strings are as in a dump.
func (c *Change) AppendJSON(dst []byte) []byte {
	dst = appendWord(dst, `{"change":"`, c.Verb.String())
	if c.Kind == rdb.KindKey {
		dst = appendField(appendNumber(dst, `,"db":`, c.DB), "key", c.Name)
	} else {
		dst = appendField(dst, "name", c.Name)
	}
	dst = appendWord(dst, `,"type":"`, c.Type)
	if c.Expired {
		dst = append(dst, `,"expired":true`...)
	}
	opening := `,"details":[`
	for _, d := range c.Details {
		dst, opening = appendWord(append(dst, opening...), `{"change":"`, d.Verb.String()), ","
		dst = appendWord(dst, `,"part":"`, d.Part.String())
		if d.Part.named() {
			dst = appendField(dst, "name", d.Name)
		}
		if d.Before != nil {
			dst = appendField(dst, "before", d.Before)
		}
		if d.After != nil {
			dst = appendField(dst, "after", d.After)
		}
		dst = append(dst, '}')
	}
	if len(c.Details) > 0 {
		dst = append(dst, ']')
	}
	if c.Unlisted > 0 {
		dst = fmt.Appendf(dst, `,"unlisted":%d`, c.Unlisted)
	}
	return append(dst, "}\n"...)
}

func appendField(dst []byte, name string, text []byte) []byte {
	return jsonl.AppendString(append(appendWord(dst, `,"`, name), ':'), text)
}

// appendWord ends a string that opening has begun, with a word that needs no escapes.
func appendWord(dst []byte, opening, word string) []byte {
	return append(append(append(dst, opening...), word...), '"')
}

package diff

import (
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

func (v Verb) sign() byte { return "+-~"[v] }

// AppendText appends the change as lines for a person to read. Long contents are cut to where they differ.
func (c *Change) AppendText(dst []byte) []byte {
	dst = append(dst, c.Verb.sign())
	if c.Kind == rdb.KindKey {
		dst = fmt.Appendf(dst, " db %d", c.DB)
	}
	dst = fmt.Appendf(dst, " %s %q", c.Type, c.Name)
	if c.Expired {
		dst = append(dst, " (expired)"...)
	}
	for _, d := range c.Details {
		dst = d.appendText(append(dst, "\n    "...))
	}
	if c.Unlisted > 0 {
		dst = fmt.Appendf(dst, "\n    and %d more", c.Unlisted)
	}
	return append(dst, '\n')
}

func (d *Detail) appendText(dst []byte) []byte {
	dst = fmt.Appendf(dst, "%c %v", d.Verb.sign(), d.Part)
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

var numberOrID = regexp.MustCompile(`^-?[0-9][0-9.e+-]*$`)

// appendExcerpt quotes text or, if it is long, the part from a little before focus.
func appendExcerpt(dst, text []byte, focus int) []byte {
	const longest, lead = 100, 20
	switch {
	case len(text) > longest:
	case numberOrID.Match(text):
		return append(dst, text...)
	default:
		return strconv.AppendQuote(dst, string(text))
	}
	start := runeStart(text, max(focus-lead, 0))
	end := runeStart(text, min(start+longest, len(text)))
	return fmt.Appendf(dst, "%q (bytes %d to %d of %d)", text[start:end], start, end, len(text))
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
	dst = fmt.Appendf(dst, `{"change":"%v"`, c.Verb)
	if c.Kind == rdb.KindKey {
		dst = appendField(fmt.Appendf(dst, `,"db":%d`, c.DB), "key", c.Name)
	} else {
		dst = appendField(dst, "name", c.Name)
	}
	dst = appendField(dst, "type", []byte(c.Type))
	if c.Expired {
		dst = append(dst, `,"expired":true`...)
	}
	opening := `,"details":[`
	for _, d := range c.Details {
		dst, opening = fmt.Appendf(dst, `%s{"change":"%v","part":"%v"`, opening, d.Verb, d.Part), ","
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
	return jsonl.AppendString(fmt.Appendf(dst, `,"%s":`, name), text)
}

package grep

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
	"github.com/rdbtool/rdbtool/rdb"
)

// Style says what is written for a match.
type Style struct {
	// NamesOnly writes the name of each key once, and Silent nothing.
	NamesOnly, Silent, JSON bool
	// Context is the bytes of a snippet on each side of the match.
	Context int
	// Key and Match, if they are set, colour those parts of a line.
	Key, Match func(...string) string
}

type placeKind string

const (
	inValue     placeKind = "value"
	inItem      placeKind = "item"
	inMember    placeKind = "member"
	inField     placeKind = "field"
	inFieldName placeKind = "field name"
	inModule    placeKind = "module data"
)

// A place is a part of a key. The index of an item and the ID of a stream entry are in digits.
type place struct {
	kind                placeKind
	index, entry, field []byte
}

type printer struct {
	Style
	source string
	lines  []byte
}

func (p *printer) add(e *rdb.Entry, at place, match *finder) {
	switch {
	case p.Silent:
		return
	case p.JSON:
		p.object(e, at, match)
	case p.NamesOnly:
		p.lines = keyname.AppendLine(p.lines, e.Key)
	default:
		p.text(e, at, match)
	}
	p.lines = append(p.lines, '\n')
}

// snippet returns the match with what surrounds it, cut between characters, and whether there is more on each side.
func (p *printer) snippet(f *finder) (before, match, after []byte, moreBefore, moreAfter bool) {
	const longestMatch = 200
	boundary := func(i int) int {
		i = max(min(i, len(f.text)), 0)
		for limit := i + utf8.UTFMax - 1; i < min(limit, len(f.text)) && i > 0 && !utf8.RuneStart(f.text[i]); {
			i++
		}
		return i
	}
	matchEnd, from, to := f.end, min(boundary(f.start-p.Context), f.start), boundary(f.end+p.Context)
	if f.end-f.start > longestMatch {
		matchEnd = boundary(f.start + longestMatch)
		to = matchEnd
	}
	return f.text[from:f.start], f.text[f.start:matchEnd], f.text[matchEnd:to], from > 0, to < len(f.text)
}

func colored(color func(...string) string, text string) string {
	if color == nil {
		return text
	}
	return color(text)
}

func (p *printer) text(e *rdb.Entry, at place, f *finder) {
	const longestField = 60
	if p.source != "" {
		p.lines = fmt.Appendf(p.lines, "%s  ", display.Escape(p.source))
	}
	p.lines = fmt.Appendf(p.lines, "db %d  %s  ", e.DB, colored(p.Key, display.Escape(e.Key)))
	if at.entry != nil {
		p.lines = fmt.Appendf(p.lines, "entry %s ", at.entry)
	}
	p.lines = append(p.lines, at.kind...)
	switch at.kind {
	case inItem:
		p.lines = fmt.Appendf(p.lines, " %s", at.index)
	case inField:
		p.lines = fmt.Appendf(p.lines, " %s", display.Shorten(display.Escape(at.field), longestField))
	}
	if len(f.formats) > 0 {
		p.lines = fmt.Appendf(p.lines, " (%s)", unwrap.Names(f.formats))
	}
	before, match, after, moreBefore, moreAfter := p.snippet(f)
	dots := map[bool]string{true: "…"}
	p.lines = fmt.Appendf(p.lines, ": %s%s%s%s%s",
		dots[moreBefore], display.Escape(before), colored(p.Match, display.Escape(match)), display.Escape(after), dots[moreAfter])
}

func (p *printer) object(e *rdb.Entry, at place, f *finder) {
	member := func(name string, text []byte) {
		p.lines = jsonl.AppendString(fmt.Appendf(p.lines, `,"%s":`, name), text)
	}
	p.lines = fmt.Appendf(p.lines, `{"db":%d`, e.DB)
	member("key", e.Key)
	member("type", []byte(e.Value.Type().String()))
	if p.source != "" {
		member("source", []byte(p.source))
	}
	if !p.NamesOnly {
		member("place", []byte(at.kind))
		if at.index != nil {
			p.lines = fmt.Appendf(p.lines, `,"index":%s`, at.index)
		}
		if at.entry != nil {
			member("entry", at.entry)
		}
		if at.kind == inField || at.kind == inFieldName {
			member("field", at.field)
		}
		if len(f.formats) > 0 {
			member("inside", []byte(unwrap.Names(f.formats)))
		}
		before, match, after, _, _ := p.snippet(f)
		member("match", match)
		member("snippet", []byte(display.Escape(slices.Concat(before, match, after))))
	}
	p.lines = append(p.lines, '}')
}

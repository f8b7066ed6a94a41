package get

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/hll"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/unwrap"
)

// shortBinary is how many bytes of binary data are enough to tell what it is.
const shortBinary = 256

// text writes the value of a string.
func (p *printer) text(data []byte) error {
	if sketch, err := hll.Open(data); err == nil {
		if count, err := sketch.Count(); err == nil {
			p.printf("HyperLogLog, count %d\n", count)
			if !p.WholeBinary {
				return p.err
			}
			return p.hexDump(data)
		}
	}
	content := p.expander.Open(data)
	switch names := unwrap.Names(content.Formats); {
	case content.Err != nil:
		p.printf("Not opened: %v.\n", content.Err)
	case names == "" || names == string(unwrap.JSON):
	case names == string(unwrap.MessagePack):
		p.printf("MessagePack, shown as JSON:\n")
	case strings.HasSuffix(names, string(unwrap.MessagePack)):
		p.printf("Opened %s; shown as JSON:\n", names)
	default:
		p.printf("Opened %s; %s:\n", names, display.Count(int64(len(content.Data)), "byte"))
	}
	switch content.Kind {
	case unwrap.Document:
		return p.document(content.Data)
	case unwrap.Binary:
		return p.hexDump(content.Data)
	}
	return p.quotedLine(content.Data)
}

// cell formats an element of a collection, on one line.
func (p *printer) cell(data []byte) string {
	content, label := p.expander.Open(data), ""
	if len(content.Formats) > 0 {
		label = "(" + unwrap.Names(content.Formats) + ") "
	}
	switch {
	case content.Kind == unwrap.Document:
		return label + string(display.JSON(jsonl.AppendDocument(nil, content.Data)))
	case content.Kind == unwrap.Binary && len(content.Data) > shortBinary && !p.WholeBinary:
		const head = 32
		p.isCut = true
		return fmt.Sprintf("%s%q...(%d bytes)", label, content.Data[:head], len(content.Data))
	}
	return label + strconv.Quote(string(content.Data))
}

// quotedLine works in pieces, since escapes can make a huge string four times as long.
func (p *printer) quotedLine(text []byte) error {
	const piece = 16 << 10
	p.printf(`"`)
	for len(text) > 0 && p.err == nil {
		n := min(piece, len(text))
		for n < min(piece+utf8.UTFMax, len(text)) && !utf8.RuneStart(text[n]) {
			n++
		}
		quoted := strconv.Quote(string(text[:n]))
		p.printf("%s", quoted[1:len(quoted)-1])
		text = text[n:]
	}
	return p.line(`"`)
}

// document indents valid JSON. Unlike json.Indent it does so a line at a time, and ends when the reader has enough.
func (p *printer) document(text []byte) error {
	var line []byte
	depth := 0
	breakLine := func(change int) {
		p.printf("%s\n", display.JSON(line))
		depth += change
		line = append(line[:0], strings.Repeat("  ", depth)...)
	}
	justOpened := false
	for i := 0; i < len(text) && p.err == nil; i++ {
		b := text[i]
		if b <= ' ' {
			continue
		}
		if closes := b == '}' || b == ']'; justOpened && !closes {
			breakLine(1)
		} else if !justOpened && closes {
			breakLine(-1)
		}
		justOpened = b == '{' || b == '['
		line = append(line, b)
		switch b {
		case ',':
			breakLine(0)
		case ':':
			line = append(line, ' ')
		case '"':
			start := i + 1
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			line = append(line, text[start:i+1]...)
		}
	}
	breakLine(0)
	return p.err
}

// hexDump puts as many bytes in a row as the width allows, up to 16.
func (p *printer) hexDump(data []byte) error {
	shown := data
	if !p.WholeBinary && len(data) > shortBinary {
		shown, p.isCut = data[:shortBinary], true
	}
	digits, perRow := max(len(strconv.FormatInt(int64(len(shown)), 16)), 4), 16
	for perRow > 4 && digits+4*perRow+len("   ||") > p.Width {
		perRow /= 2
	}
	offset := 0
	for row := range slices.Chunk(shown, perRow) {
		letters := slices.Clone(row)
		for i, b := range letters {
			if b < ' ' || b > '~' {
				letters[i] = '.'
			}
		}
		if err := p.line("%0*x  %-*s  |%s|", digits, offset, 3*perRow-1, fmt.Sprintf("% x", row), letters); err != nil {
			return err
		}
		offset += perRow
	}
	if len(shown) < len(data) {
		return p.line("(%d more bytes)", len(data)-len(shown))
	}
	return nil
}

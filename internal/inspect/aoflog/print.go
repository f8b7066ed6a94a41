package aoflog

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
)

// Style is a way to print rows.
type Style uint8

// The styles.
const (
	// Brief is a table in which long commands are cut short, and Full one in which they are not.
	Brief Style = iota
	Full
	// JSON is one object a line, with every argument whole.
	JSON
)

const (
	briefArguments = 16
	briefBytes     = 80
)

// A Printer writes the rows of a listing.
type Printer struct {
	// Rows counts those printed.
	Rows int64

	out                    *bufio.Writer
	style                  Style
	partWidth, offsetWidth int
	line                   []byte
}

// NewPrinter returns a printer that must be flushed.
func NewPrinter(out io.Writer, logs []*aof.Log, style Style) *Printer {
	p := &Printer{out: bufio.NewWriterSize(out, 64<<10), style: style, partWidth: len("PART"), offsetWidth: len("OFFSET")}
	for _, log := range logs {
		for _, part := range log.Parts {
			p.partWidth = max(p.partWidth, len(appendWord(nil, []byte(filepath.Base(part.Path)))))
			p.offsetWidth = max(p.offsetWidth, len(strconv.FormatInt(part.Size, 10)))
		}
	}
	return p
}

// Print writes one row.
func (p *Printer) Print(row *Row) error {
	part, moment := []byte(filepath.Base(row.File)), "-"
	if row.Time != 0 {
		moment = formatTime(row.Time)
	}
	if p.line = p.line[:0]; p.style == JSON {
		p.object(row, part, moment)
	} else {
		p.tableRow(row, part, moment)
		p.remarks(row)
	}
	p.Rows++
	_, err := p.out.Write(append(p.line, '\n'))
	return err
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

func (p *Printer) remarks(row *Row) {
	for _, flush := range row.Flushes {
		if p.line = fmt.Appendf(p.line, "  (runs %s", flushName(flush)); !flush.All {
			p.line = fmt.Appendf(p.line, " in db %d", flush.DB)
		}
		p.line = append(p.line, ')')
	}
	if row.NotBefore != 0 {
		p.line = fmt.Appendf(p.line, "  (arrived late: ran at %s or after)", formatTime(row.NotBefore))
	}
}

// Flush writes out what the printer holds.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) object(row *Row, part []byte, moment string) {
	p.line = jsonl.AppendString(fmt.Appendf(p.line, `{"number":%d,"part":`, row.Number), part)
	if dir := filepath.Dir(row.File); filepath.Base(filepath.Dir(dir)) == generation.Dir {
		p.line = jsonl.AppendString(append(p.line, `,"generation":`...), []byte(filepath.Base(dir)))
	}
	p.line = fmt.Appendf(p.line, `,"offset":%d`, row.Offset)
	if row.NotBefore != 0 {
		p.line = fmt.Appendf(p.line, `,"not_before":"%s"`, formatTime(row.NotBefore))
	}
	if len(row.Flushes) > 0 {
		p.line = append(p.line, `,"flushes":true`...)
	}
	if row.Time != 0 {
		p.line = fmt.Appendf(p.line, `,"time":"%s"`, moment)
	}
	p.line = jsonl.AppendString(fmt.Appendf(p.line, `,"db":%d,"command":`, row.DB), []byte(row.Name))
	p.line = appendArray(append(p.line, `,"keys":`...), row.Keys)
	p.line = append(appendArray(append(p.line, `,"args":`...), row.Args), '}')
}

func appendArray(dst []byte, texts [][]byte) []byte {
	dst = append(dst, '[')
	for i, text := range texts {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = jsonl.AppendString(dst, text)
	}
	return append(dst, ']')
}

func (p *Printer) tableRow(row *Row, part []byte, moment string) {
	const layout = "%9v  %-*s  %*v  %-20s  %2v "
	if p.Rows == 0 {
		p.line = fmt.Appendf(p.line, layout+" COMMAND\n", "NUMBER", p.partWidth, "PART", p.offsetWidth, "OFFSET", "TIME", "DB")
	}
	p.line = fmt.Appendf(p.line, layout, row.Number, p.partWidth, appendWord(nil, part), p.offsetWidth, row.Offset, moment, row.DB)
	for i, arg := range row.Args {
		switch p.line = append(p.line, ' '); {
		case p.style == Brief && i == briefArguments:
			p.line = fmt.Appendf(p.line, "(%d more)", len(row.Args)-i)
			return
		case p.style == Brief && len(arg) > briefBytes:
			p.line = fmt.Appendf(p.line, "%q...(%d bytes)", arg[:briefBytes], len(arg))
		default:
			p.line = appendWord(p.line, arg)
		}
	}
}

// appendWord quotes text unless it can be told from its neighbours without.
func appendWord(dst, text []byte) []byte {
	unclear := func(b byte) bool { return b <= ' ' || b > '~' || b == '"' || b == '\'' || b == '\\' }
	if len(text) == 0 || slices.ContainsFunc(text, unclear) {
		return strconv.AppendQuote(dst, string(text))
	}
	return append(dst, text...)
}

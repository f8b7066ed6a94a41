package aoflog

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/mattn/go-runewidth"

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
	// leastRoom is the columns that a command should have.
	leastRoom = 50
)

// A Printer writes the rows of a listing.
type Printer struct {
	// Rows counts those printed.
	Rows int64
	// Shard, if it is set, names the one of a cluster that the rows are from.
	Shard string
	// Width is that of the terminal, or 0. The style Brief fits its lines to it.
	Width int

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
	p.line = p.line[:0]
	if p.style == JSON {
		p.object(row, part, moment)
	} else {
		p.tableRow(row, part, moment)
	}
	p.Rows++
	_, err := p.out.Write(append(p.line, '\n'))
	return err
}

func formatTime(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

func appendRemarks(dst []byte, row *Row) []byte {
	for _, flush := range row.Flushes {
		dst = fmt.Appendf(dst, "  (runs %s", flushName(flush))
		if !flush.All {
			dst = fmt.Appendf(dst, " in db %d", flush.DB)
		}
		dst = append(dst, ')')
	}
	if row.NotBefore != 0 {
		dst = fmt.Appendf(dst, "  (arrived late: ran at %s or after)", formatTime(row.NotBefore))
	}
	return dst
}

// Flush writes out what the printer holds.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) object(row *Row, part []byte, moment string) {
	p.line = jsonl.AppendString(fmt.Appendf(p.line, `{"number":%d,"part":`, row.Number), part)
	if dir := filepath.Dir(row.File); filepath.Base(filepath.Dir(dir)) == generation.Dir {
		p.line = jsonl.AppendString(append(p.line, `,"generation":`...), []byte(filepath.Base(dir)))
	}
	p.line = fmt.Appendf(p.line, `,"offset":%d`, row.Offset)
	if p.Shard != "" {
		p.line = jsonl.AppendString(append(p.line, `,"shard":`...), []byte(p.Shard))
	}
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
	if p.Rows == 0 && p.Shard != "" {
		p.line = append(appendWord(p.line, []byte(p.Shard)), ":\n"...)
	}
	if p.Rows == 0 {
		p.appendPlace("NUMBER", "PART", "OFFSET", "TIME", "DB")
		p.line = append(p.line, "COMMAND\n"...)
	}
	start := len(p.line)
	p.appendPlace(strconv.FormatInt(row.Number, 10), string(appendWord(nil, part)), strconv.FormatInt(row.Offset, 10), moment, strconv.Itoa(row.DB))
	room := p.Width - (len(p.line) - start)
	switch {
	case p.style == Full:
		p.line = row.appendWords(p.line, math.MaxInt, math.MaxInt)
	case p.Width == 0:
		p.line = row.appendWords(p.line, briefArguments, briefBytes)
	default:
		room = max(room, leastRoom/2)
		command := row.appendWords(nil, max(briefArguments, room/2), max(briefBytes, room))
		p.line = append(p.line, runewidth.Truncate(string(command), room, "…")...)
	}
	p.line = appendRemarks(p.line, row)
}

// appendPlace leaves out the file and the offset where they would crowd out the command.
func (p *Printer) appendPlace(number, part, offset, moment, db string) {
	const others = len("123456789    ") + len("  2006-01-02T15:04:05Z  15  ")
	p.line = fmt.Appendf(p.line, "%9s  ", number)
	if p.style == Full || p.Width == 0 || p.Width-others-p.partWidth-p.offsetWidth >= leastRoom {
		p.line = fmt.Appendf(p.line, "%-*s  %*s  ", p.partWidth, part, p.offsetWidth, offset)
	}
	p.line = fmt.Appendf(p.line, "%-20s  %2s  ", moment, db)
}

// AppendBrief appends the command on one line, with escapes, and cut short if it is long.
func (r *Row) AppendBrief(dst []byte) []byte {
	return appendRemarks(r.appendWords(dst, briefArguments, briefBytes), r)
}

func (r *Row) appendWords(dst []byte, mostArguments, mostBytes int) []byte {
	for i, arg := range r.Args {
		if i > 0 {
			dst = append(dst, ' ')
		}
		switch {
		case i == mostArguments:
			return fmt.Appendf(dst, "(%d more)", len(r.Args)-i)
		case len(arg) > mostBytes:
			dst = fmt.Appendf(dst, "%q...(%d bytes)", arg[:mostBytes], len(arg))
		default:
			dst = appendWord(dst, arg)
		}
	}
	return dst
}

// appendWord quotes text unless it can be told from its neighbours without.
func appendWord(dst, text []byte) []byte {
	unclear := func(b byte) bool { return b <= ' ' || b > '~' || b == '"' || b == '\'' || b == '\\' }
	if len(text) == 0 || slices.ContainsFunc(text, unclear) {
		return strconv.AppendQuote(dst, string(text))
	}
	return append(dst, text...)
}

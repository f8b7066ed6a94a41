package aoflog

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strconv"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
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

	numberWidth = 9
	timeColumn  = "  %-20s  "
)

// A Printer writes the rows of a listing.
type Printer struct {
	// Rows counts those printed.
	Rows int64
	// Shard, if it is set, names the one of a cluster that the rows are from.
	Shard string
	// Width is that of the terminal, or 0. The style Brief fits its lines to it.
	Width int

	out                    io.Writer
	style                  Style
	partWidth, offsetWidth int
}

// A formatter makes lines of rows, on one goroutine.
type formatter struct {
	*Printer
	text []byte

	// fileText and timeText are what the rows of one file, and of one second, have in common.
	file               string
	time               int64
	fileText, timeText []byte
}

// NewPrinter returns a printer whose columns suit the AOFs.
func NewPrinter(out io.Writer, logs []*aof.Log, style Style) *Printer {
	p := &Printer{out: out, style: style, partWidth: len("FILE"), offsetWidth: len("OFFSET")}
	for _, log := range logs {
		for _, part := range log.Parts {
			p.partWidth = max(p.partWidth, len(appendWord(nil, []byte(filepath.Base(part.Path)))))
			p.offsetWidth = max(p.offsetWidth, len(strconv.FormatInt(part.Size, 10)))
		}
	}
	return p
}

func (f *formatter) format(row *Row) {
	if f.fileText == nil || row.File != f.file {
		f.file, f.fileText = row.File, f.formatFile(row.File)
	}
	if f.timeText == nil || row.Time != f.time {
		f.time, f.timeText = row.Time, f.formatMoment(row.Time)
	}
	if f.style == JSON {
		f.text = append(f.appendObject(f.text, row), '\n')
	} else {
		f.text = append(f.appendTableRow(f.text, row), '\n')
	}
}

func (p *Printer) formatFile(path string) []byte {
	part := []byte(filepath.Base(path))
	if p.style != JSON {
		return fmt.Appendf(nil, "  %-*s  ", p.partWidth, appendWord(nil, part))
	}
	text := jsonl.AppendString([]byte(`,"part":`), part)
	if dir := filepath.Dir(path); filepath.Base(filepath.Dir(dir)) == generation.Dir {
		text = jsonl.AppendString(append(text, `,"generation":`...), []byte(filepath.Base(dir)))
	}
	return append(text, `,"offset":`...)
}

func (p *Printer) formatMoment(seconds int64) []byte {
	switch {
	case p.style == JSON && seconds == 0:
		return []byte{}
	case p.style == JSON:
		return fmt.Appendf(nil, `,"time":"%s"`, formatTime(seconds))
	case seconds == 0:
		return fmt.Appendf(nil, timeColumn, "-")
	}
	return fmt.Appendf(nil, timeColumn, formatTime(seconds))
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

func (f *formatter) appendObject(dst []byte, row *Row) []byte {
	dst = append(strconv.AppendInt(append(dst, `{"number":`...), row.Number, 10), f.fileText...)
	dst = strconv.AppendInt(dst, row.Offset, 10)
	if f.Shard != "" {
		dst = jsonl.AppendString(append(dst, `,"shard":`...), []byte(f.Shard))
	}
	if row.NotBefore != 0 {
		dst = fmt.Appendf(dst, `,"not_before":"%s"`, formatTime(row.NotBefore))
	}
	if len(row.Flushes) > 0 {
		dst = append(dst, `,"flushes":true`...)
	}
	dst = strconv.AppendInt(append(append(dst, f.timeText...), `,"db":`...), int64(row.DB), 10)
	dst = jsonl.AppendString(append(dst, `,"command":`...), []byte(row.Name))
	dst = appendArray(append(dst, `,"keys":`...), row.Keys)
	return append(appendArray(append(dst, `,"args":`...), row.Args), '}')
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

func (p *Printer) appendHeading(dst []byte) []byte {
	if p.Shard != "" {
		dst = append(appendWord(dst, []byte(p.Shard)), ":\n"...)
	}
	dst = fmt.Appendf(dst, "%*s", numberWidth, "NUMBER")
	if p.showsFile() {
		dst = fmt.Appendf(append(dst, p.formatFile("FILE")...), "%*s", p.offsetWidth, "OFFSET")
	}
	return fmt.Appendf(dst, timeColumn+"DB  COMMAND\n", "TIME")
}

// showsFile is false where the file and the offset would crowd out the command.
func (p *Printer) showsFile() bool {
	const others = len("123456789    ") + len("  2006-01-02T15:04:05Z  15  ")
	return p.style == Full || p.Width == 0 || p.Width-others-p.partWidth-p.offsetWidth >= leastRoom
}

func (f *formatter) appendTableRow(dst []byte, row *Row) []byte {
	start := len(dst)
	dst = appendAligned(dst, row.Number, numberWidth)
	if f.showsFile() {
		dst = appendAligned(append(dst, f.fileText...), row.Offset, f.offsetWidth)
	}
	dst = append(appendAligned(append(dst, f.timeText...), int64(row.DB), len("DB")), "  "...)
	switch {
	case f.style == Full:
		dst = row.appendWords(dst, math.MaxInt, math.MaxInt)
	case f.Width == 0:
		dst = row.appendWords(dst, briefArguments, briefBytes)
	default:
		room := max(f.Width-(len(dst)-start), leastRoom/2)
		command := row.appendWords(nil, max(briefArguments, room/2), max(briefBytes, room))
		dst = append(dst, runewidth.Truncate(string(command), room, "…")...)
	}
	return appendRemarks(dst, row)
}

// appendAligned appends a number that is not negative, at the right of a column.
func appendAligned(dst []byte, n int64, width int) []byte {
	const spaces = "                    "
	digits := 1
	for limit := uint64(10); uint64(n) >= limit; limit *= 10 {
		digits++
	}
	return strconv.AppendInt(append(dst, spaces[:max(width-digits, 0)]...), n, 10)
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
			dst = append(display.AppendQuoted(dst, arg[:mostBytes]), "...("...)
			dst = append(strconv.AppendInt(dst, int64(len(arg)), 10), " bytes)"...)
		default:
			dst = appendWord(dst, arg)
		}
	}
	return dst
}

// appendWord quotes text unless it can be told from its neighbours without.
func appendWord(dst, text []byte) []byte {
	bare := len(text) > 0
	for i := 0; i < len(text) && bare; i++ {
		bare = standsBare[text[i]]
	}
	if bare {
		return append(dst, text...)
	}
	return display.AppendQuoted(dst, text)
}

var standsBare = func() (table [256]bool) {
	for c := '!'; c <= '~'; c++ {
		table[c] = c != '"' && c != '\'' && c != '\\'
	}
	return table
}()

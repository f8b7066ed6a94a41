package get

import (
	"context"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/rdbtool/rdbtool/rdb"
)

var errEnough = errors.New("enough rows")

// A rowWriter cuts plain text into the rows that a terminal of some width would show.
type rowWriter struct {
	width int
	// yield is lent each row, and told whether its line ends there.
	yield func(row []byte, endsLine bool) error

	row     []byte
	columns int
	partial int // bytes at the end of row that are not yet a whole character
}

func (w *rowWriter) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\n' {
			if err := w.emit(len(w.row), true); err != nil {
				return 0, err
			}
			continue
		}
		w.row = append(w.row, b)
		size, columns := 1, 1
		if b >= utf8.RuneSelf {
			w.partial++
			character := w.row[len(w.row)-w.partial:]
			if !utf8.FullRune(character) {
				continue
			}
			r, _ := utf8.DecodeRune(character)
			size, columns, w.partial = len(character), runewidth.RuneWidth(r), 0
		}
		if w.columns+columns > w.width || len(w.row) > 2*utf8.UTFMax*w.width {
			if err := w.emit(len(w.row)-size, false); err != nil {
				return 0, err
			}
		}
		w.columns += columns
	}
	return len(p), nil
}

func (w *rowWriter) emit(size int, endsLine bool) error {
	err := w.yield(w.row[:size], endsLine)
	w.row, w.columns, w.partial = w.row[:copy(w.row, w.row[size:])], 0, 0
	return err
}

// limitRows passes on what fills up to limit rows, and fails with errEnough if there is more.
func limitRows(out io.Writer, width, limit int) io.Writer {
	endedLine := true
	return &rowWriter{width: width, yield: func(row []byte, endsLine bool) (err error) {
		if limit--; limit < 0 {
			if !endedLine {
				_, err = io.WriteString(out, "\n")
			}
			return errors.Join(err, errEnough)
		}
		if _, err = out.Write(row); endsLine && err == nil {
			_, err = io.WriteString(out, "\n")
		}
		endedLine = endsLine
		return err
	}}
}

// A Window is a run of the rows that show a value.
type Window struct {
	Rows []string
	// First is how many rows come before them, and More is set if any come after.
	First int
	More  bool
}

// LastRows asks [Rows] for the end of a value.
const LastRows = -1

// Rows returns count rows of a value from first on, none of them wider than the options say. It
// decodes no further than that, and keeps nothing else.
func Rows(ctx context.Context, v *rdb.Value, options Options, first, count int) (*Window, error) {
	window := &Window{}
	rows := &rowWriter{width: options.Width, yield: func(row []byte, _ bool) error {
		switch {
		case window.First < first:
			window.First++
			return ctx.Err()
		case first != LastRows && len(window.Rows) == count:
			return errEnough
		case len(window.Rows) == 2*count:
			window.Rows, window.First = slices.Delete(window.Rows, 0, count), window.First+count
		}
		window.Rows = append(window.Rows, string(row))
		return ctx.Err()
	}}
	p := &printer{out: rows, Options: options, inPart: true}
	err := p.value(v)
	if window.More = errors.Is(err, errEnough); window.More {
		return window, nil
	}
	return window, err
}

package jsonl

import (
	"bytes"
	"io"
)

// ArrayWriter turns the JSON lines written to it into one JSON array, an
// object a line. The lines may come in any pieces.
type ArrayWriter struct {
	out     io.Writer
	started bool
	owed    string // before the next byte of a line
	buf     []byte
}

// NewArrayWriter returns a writer of an array to out.
func NewArrayWriter(out io.Writer) *ArrayWriter { return &ArrayWriter{out: out, owed: "[\n"} }

func (w *ArrayWriter) Write(p []byte) (int, error) {
	w.buf = w.buf[:0]
	for line := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(line, []byte("\n"))
		w.buf = append(append(w.buf, w.owed...), text...)
		w.started, w.owed = true, ""
		if ended {
			w.owed = ",\n"
		}
	}
	if _, err := w.out.Write(w.buf); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close ends the array. It does not close the underlying writer.
func (w *ArrayWriter) Close() error {
	closing := "[]\n"
	if w.started {
		closing = "\n]\n"
	}
	_, err := io.WriteString(w.out, closing)
	return err
}

package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
)

// LineError reports a line that cannot become an entry.
type LineError struct {
	// Line is where the object starts, counted from 1.
	Line int64
	// Key is nil if the line has none, or the fault came before it.
	Key []byte
	Err error
}

func (e *LineError) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("line %d, key %s: %v", e.Line, quote(e.Key), e.Err)
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// Is makes it an error about the data.
func (*LineError) Is(target error) bool { return target == fault.ErrData }

func (e *LineError) Unwrap() error { return e.Err }

const byteOrderMark = "\xEF\xBB\xBF"

// Recognize reports whether a file that starts so is meant as JSON lines, or as an array of them.
func Recognize(start []byte) bool {
	start = bytes.TrimLeft(start, byteOrderMark+"\xFF\xFE\x00 \t\r\n")
	if inside, ok := bytes.CutPrefix(start, []byte("[")); ok {
		start = bytes.TrimLeft(inside, "\x00 \t\r\n")
		return bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("]"))
	}
	return bytes.HasPrefix(start, []byte("{"))
}

func isUTF16(start []byte) bool {
	return len(start) >= 2 && (start[0] == 0 != (start[1] == 0) || string(start[:2]) == "\xFF\xFE" || string(start[:2]) == "\xFE\xFF")
}

// Reader reads JSON lines as an [rdb.Source]. It also takes objects that span
// lines, and arrays of objects. It does not notice a key that is on two lines.
//
// It parses chunks of whole lines side by side. What does not pass as such a chunk goes to
// one parser that reads in order, and so every error comes from that one.
type Reader struct {
	in      input
	inOrder parser
	// batchesInOrder is how many batches that parser reads before chunks are tried again.
	batchesInOrder int
	parsing, spare []*chunk
	err            error
}

// NewReader returns a reader that builds values for target, which [Survey] finds.
func NewReader(r io.Reader, target rdb.Target) *Reader {
	reader := &Reader{in: input{src: r}, batchesInOrder: 1}
	reader.inOrder = parser{target: target, lx: lexer{src: failureMarker{&reader.in}, buf: make([]byte, 0, bufferSize), line: 1}}
	if isUTF16(reader.inOrder.lx.ahead(2)) {
		reader.err = &LineError{Line: 1, Err: errors.New(
			"the file is UTF-16, as > writes it in Windows PowerShell: save it as UTF-8, or write it with dump -o")}
	}
	return reader
}

// Version implements [rdb.Source].
func (r *Reader) Version() rdb.Version { return r.inOrder.target.Version() }

// ReadBatch implements [rdb.Source].
func (r *Reader) ReadBatch(b *rdb.Batch) error {
	b.Reset()
	for len(b.Entries) == 0 && r.err == nil {
		r.advance(b)
	}
	if n := r.inOrder.needs; n != nil {
		if target, _ := n.target(); target != r.inOrder.target {
			b.Reset()
			r.err = ErrWrongGuess
		}
	}
	if len(b.Entries) > 0 {
		return nil
	}
	return r.err
}

// mostObjects ends a batch that is read in order.
const mostObjects = 2048

// advance reads some more objects. Unless this is a survey, it puts their entries in b, which is empty.
func (r *Reader) advance(b *rdb.Batch) {
	if r.batchesInOrder == 0 && r.takeChunk(b) {
		return
	}
	p := &r.inOrder
	for n := 0; r.err == nil && n < mostObjects && !b.Full(); n++ {
		if r.err = p.next(); r.err == nil {
			r.err = p.deliver(b)
		}
	}
	r.batchesInOrder--
	if r.batchesInOrder == 0 && r.err == nil {
		r.in.unread(p.lx.buf[p.lx.pos:])
		p.lx.src, p.lx.buf, p.lx.pos = failureMarker{&r.in}, p.lx.buf[:0], 0
	}
}

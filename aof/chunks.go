package aof

import (
	"bytes"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// A spot is an offset in one of the files.
type spot struct {
	part   int
	offset int64
}

type chunks struct{}

func init() { private.Offer[private.Chunks[Log, Reader]](chunks{}) }

// A failure to read only makes for fewer chunks: the reader of the whole AOF will meet it too.
func (chunks) Split(log *Log, size int64) func(*Reader) bool {
	const mostSizes = 4 // a longer chunk may hold a huge command, which only one reader should load
	var next spot
	next.offset, _ = log.RDBSize()
	return func(chunk *Reader) bool {
		for next.part < len(log.Parts) {
			part, start := &log.Parts[next.part], next
			if part.Size-start.offset < size || !fsys.IsLocal(part.Data) {
				next = spot{part: next.part + 1}
				continue
			}
			next.offset = guessBoundary(part, start.offset, size)
			if next.offset-start.offset <= mostSizes*size {
				chunk.startChunk(part, start, next.offset)
				return true
			}
		}
		return false
	}
}

func (r *Reader) startChunk(part *Part, start spot, end int64) {
	scan := r.scan
	if scan == nil {
		scan = new(resp.Scanner)
	}
	scan.ResetFile(part.Data, end)
	const unknown = private.NotYetKnown
	*r = Reader{scan: scan, file: part.Path, start: start, cmd: Command{Part: start.part, DB: unknown, Time: unknown, NotBefore: unknown}}
	r.err = scan.MoveTo(start.offset)
}

// guessBoundary looks, after each step, for where a record seems to start outside a transaction. It may return the end of the file.
func guessBoundary(part *Part, from, step int64) int64 {
	const window, mostTries = 8 << 10, 8
	for from += step; from < part.Size; from += step {
		text, _ := resp.Bytes(part.Open(), from, window)
		for at, tries := 0, 0; tries < mostTries; tries++ {
			i := bytes.Index(text[at:], []byte("\r\n*"))
			if i < 0 {
				break
			}
			at += i + len("\r\n")
			if offset, ok := outsideTransaction(text[at:]); ok {
				return from + int64(at) + offset
			}
		}
	}
	return part.Size
}

// outsideTransaction returns an offset among records that no transaction spans, as far as they show. It fails if they are none.
func outsideTransaction(records []byte) (offset int64, ok bool) {
	for scan := resp.New(bytes.NewReader(records)); ; {
		start := scan.Offset()
		switch err := scan.Next(); {
		case err != nil:
			return 0, errors.Is(err, io.EOF) || errors.Is(err, resp.ErrTorn)
		case len(scan.Args) == 0:
		case resp.KindOf(scan.Args[0]) == resp.Multi:
			return start, true
		case resp.KindOf(scan.Args[0]) == resp.Exec:
			return scan.Offset(), true
		}
	}
}

func (chunks) EndAt(whole, chunk *Reader) {
	whole.pause = nil
	if chunk != nil {
		whole.pause = new(chunk.start)
	}
}

func (chunks) Meets(whole, chunk *Reader) (int64, bool) {
	return whole.cmd.Time, whole.err == nil && !whole.open && spot{whole.cmd.Part, whole.scan.Offset()} == chunk.start
}

func (chunks) Skip(whole, chunk *Reader) error {
	state, last := &whole.cmd, &chunk.cmd
	state.Number += last.Number
	if last.DB != private.NotYetKnown {
		state.DB = last.DB
	}
	if last.Time != private.NotYetKnown {
		state.Time = last.Time
	}
	if last.NotBefore != private.NotYetKnown {
		state.NotBefore = last.NotBefore
	}
	return whole.scan.MoveTo(chunk.scan.Offset())
}

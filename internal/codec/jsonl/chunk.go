package jsonl

import (
	"bytes"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/rdb"
)

// chunksAhead does not follow the number of cores, so that batches end at the same lines on every machine.
const chunksAhead = 8

// chunkSize is about that of a batch. Tests lower it.
var chunkSize = 256 << 10

// A chunk is text that seems to be whole objects, with a parser of its own.
type chunk struct {
	parser
	text  []byte
	batch rdb.Batch
	// whole gets whether the text was objects and nothing else, all of them good.
	whole chan bool
}

// takeChunk gives b the entries of the next chunk. If it reports false, the input goes on at the first line not yet delivered.
func (r *Reader) takeChunk(b *rdb.Batch) bool {
	for len(r.parsing) < chunksAhead && r.startChunk() {
	}
	if len(r.parsing) == 0 {
		r.batchesInOrder = 1
		return false
	}
	c, p := r.parsing[0], &r.inOrder
	if !<-c.whole || p.needs != nil && !p.needs.add(c.needs) {
		r.abandonChunks()
		return false
	}
	p.lx.line += c.lx.line
	*b, c.batch = c.batch, *b
	r.parsing, r.spare = slices.Delete(r.parsing, 0, 1), append(r.spare, c)
	return true
}

// startChunk reports false if the input ends or fails, or no object seems to start, within the size of a chunk.
func (r *Reader) startChunk() bool {
	if r.in.noChunk {
		return false
	}
	if len(r.spare) == 0 {
		r.spare = append(r.spare, &chunk{text: make([]byte, chunkSize), whole: make(chan bool, 1)})
	}
	c := r.spare[len(r.spare)-1]
	c.text = r.in.readLines(c.text[:cap(c.text)])
	if len(c.text) == 0 {
		return false
	}
	r.parsing, r.spare = append(r.parsing, c), r.spare[:len(r.spare)-1]
	c.lx.buf, c.lx.pos, c.lx.line, c.lx.fault, c.lx.err = c.text, 0, 0, nil, nil
	c.target, c.surveys, c.inArray = r.inOrder.target, r.inOrder.surveys, r.inOrder.inArray
	if r.inOrder.needs != nil {
		c.needs = new(needs)
	}
	go func() {
		whole := false
		_ = crash.Catch(func() { whole = c.parse() }) // the parser that reads in order will panic too
		c.whole <- whole
	}()
	return true
}

func (c *chunk) parse() bool {
	c.batch.Reset()
	inArray := c.inArray
	for c.findObject() {
		if c.next() != nil || c.deliver(&c.batch) != nil {
			return false
		}
	}
	return c.inArray == inArray
}

// abandonChunks hands the text of all chunks to the parser that reads in order. That then reads about
// as much, so text that always misleads is parsed twice and no more.
func (r *Reader) abandonChunks() {
	var texts [][]byte
	for i, c := range r.parsing {
		texts = append(texts, c.text)
		if i > 0 {
			<-c.whole
		}
	}
	r.in.unread(slices.Concat(texts...))
	r.batchesInOrder = len(r.parsing)
	r.parsing, r.spare = r.parsing[:0], append(r.spare, r.parsing...)
}

// input is a reader that takes bytes back.
type input struct {
	src   io.Reader
	err   error // from src; it shows once ahead is used up
	ahead []byte
	room  []byte // behind ahead
	// noChunk is set if readLines has found nothing, until more is read.
	noChunk bool
}

func (in *input) Read(p []byte) (n int, err error) {
	in.noChunk = false
	switch {
	case len(in.ahead) > 0:
		n = copy(p, in.ahead)
		in.ahead = in.ahead[n:]
	case in.err != nil:
		return 0, in.err
	default:
		n, in.err = in.src.Read(p)
	}
	return n, nil
}

func (in *input) unread(p []byte) {
	if len(in.ahead) > 0 {
		in.room = slices.Concat(p, in.ahead)
	} else {
		in.room = append(in.room[:0], p...)
	}
	in.ahead = in.room
}

// readLines reads into room, up to the last line that starts with a brace.
func (in *input) readLines(room []byte) []byte {
	n, err := io.ReadFull(in, room)
	end := 0
	if err == nil { // an error comes again when the bytes before it are used up
		end = bytes.LastIndex(room, []byte("\n{")) + 1
	}
	in.unread(room[end:n])
	in.noChunk = end == 0
	return room[:end]
}

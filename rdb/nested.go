package rdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/frame"
)

// Records may lie inside others: in Valkey's compressed wrapper, and in Dragonfly's compressed
// blocks and pieces. The reader then hands over to an inner one until that ends.

// nesting is the state that the readers of one file share.
type nesting struct {
	frame frame.Reader
	// Nothing marks a value's last piece, so all wait in a temporary file until the end of the RDB.
	spool  *blob
	values []*splitValue
	byID   map[int32]*splitValue
	runs   int // of pieces that lie together in the spool
	// block has the stored bytes of a compressed block that the frame has not taken.
	block bytes.Reader
}

// mostRuns bounds the memory for the places of pieces, of which a small compressed block can hold any number.
const mostRuns = 2_000_000

var errTooManyPieces = fault.Limitf("its large values come in more than the limit of 2,000,000 separate pieces")

// A splitValue is one record, in pieces.
type splitValue struct {
	offset int64 // of the first
	db     int
	runs   []run
}

// A run is pieces of one value that follow each other in the spool.
type run struct{ start, end int64 }

// A container is what an inner reader reads.
type container uint8

const (
	inFile container = iota
	inWrapper
	inBlock
	inPieces
)

func (r *Reader) shared() *nesting {
	if r.nesting == nil {
		r.nesting = &nesting{byID: map[int32]*splitValue{}}
	}
	return r.nesting
}

// unpacked reports damage to a frame as damage to the RDB, at the frame's offset.
type unpacked struct {
	*frame.Reader
	offset int64
}

func (u unpacked) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if damage, ok := errors.AsType[*frame.Error](err); ok {
		cause := errors.New(damage.Error()) // without io.ErrUnexpectedEOF, which would pass for the end of the input
		if errors.Is(err, io.ErrUnexpectedEOF) {
			cause = fmt.Errorf("%w, inside its %v frame", ErrTruncated, damage.Codec)
		}
		err = &FormatError{Offset: u.offset, Err: cause}
	}
	return n, err
}

// openWrapper starts on an RDB that Valkey has compressed whole.
func (r *Reader) openWrapper(start []byte) (err error) {
	if len(start) < frame.WrapperSize {
		return r.in.endError(len(start))
	}
	codec, unknown := frame.Unwrap([frame.WrapperSize]byte(start))
	if unknown != "" {
		return &UnknownRecordError{Record: start[0], What: unknown, Format: "Valkey 9.2 or later"}
	}
	r.in.advance(start, frame.WrapperSize)
	r.shared().frame.Reset(codec, &r.in)
	r.inner = &Reader{container: inWrapper, nesting: r.nesting}
	if err := r.inner.open(unpacked{&r.nesting.frame, frame.WrapperSize}); err != nil {
		return err
	}
	r.header, r.traits.Compression = r.inner.header, codec.String()
	return nil
}

// openRecords hands over to a run of records that has no header, and no end mark of its own.
func (r *Reader) openRecords(records io.Reader, in container, offset int64, db int) {
	r.inner = &Reader{container: in, header: r.header, converter: r.converter, nesting: r.nesting, window: batchBytes, db: db, start: offset}
	r.inner.in.open(io.MultiReader(records, strings.NewReader("\xff\x00\x00\x00\x00\x00\x00\x00\x00")))
	r.inner.in.offset = offset // to the reader, an offset of 0 means none
	r.inner.next, r.next, r.paused = r.next, Entry{}, true
}

func (r *Reader) frameBlock(c *cursor, start int64, codec frame.Codec) {
	if r.container > inWrapper {
		c.fail(errors.New("a compressed block lies inside another record"))
	}
	if stored := c.ownedText(); c.err == nil {
		r.shared().block.Reset(stored)
		r.nesting.frame.Reset(codec, &r.nesting.block)
		r.openRecords(unpacked{&r.nesting.frame, start}, inBlock, start, r.db)
	}
}

func (r *Reader) framePiece(c *cursor, start int64) {
	id, size := c.int32(), uint32(c.int32())
	if id == 0 || size == 0 || r.container == inPieces {
		c.fail(errors.New("a piece of a large value has no ID or no size, or lies inside another"))
	}
	n := r.shared()
	n.spoolPiece(c, uint64(size))
	if c.err != nil {
		return
	}
	v, piece := n.byID[id], run{n.spool.size - int64(size), n.spool.size}
	if v == nil {
		v = &splitValue{offset: cmp.Or(r.start, start), db: r.db}
		n.byID[id], n.values = v, append(n.values, v)
	}
	if last := len(v.runs) - 1; last >= 0 && v.runs[last].end == piece.start {
		v.runs[last].end = piece.end
	} else if v.runs, n.runs = append(v.runs, piece), n.runs+1; n.runs > mostRuns {
		c.stop(errTooManyPieces)
	}
}

// spoolPiece copies size bytes to the spool. A piece that may be tried again fits a window, so it goes whole or not at all.
func (n *nesting) spoolPiece(c *cursor, size uint64) {
	for size > 0 {
		part := c.take(min(size, largestWindow))
		if c.err != nil {
			return
		}
		var err error
		if n.spool == nil {
			n.spool, err = newTemporaryBlob()
		}
		if err == nil {
			err = n.spool.append(part)
		}
		size -= uint64(len(part))
		if err != nil {
			c.stop(err)
		}
	}
}

// joinPieces hands over to the next value that came in pieces. It reports false if there is none.
func (r *Reader) joinPieces() bool {
	if r.container != inFile || r.nesting == nil || len(r.nesting.values) == 0 {
		return false
	}
	v := r.nesting.values[0]
	r.nesting.values = r.nesting.values[1:]
	pieces := make([]io.Reader, len(v.runs))
	for i, run := range v.runs {
		pieces[i] = io.NewSectionReader(r.nesting.spool.at, run.start, run.end-run.start)
	}
	r.openRecords(io.MultiReader(pieces...), inPieces, v.offset, v.db)
	return true
}

// readInner takes the next batch of the inner reader, or takes over from it.
func (r *Reader) readInner(b *Batch) {
	inner := r.inner
	err := inner.ReadBatch(b)
	if inner.container == inPieces && r.seenInner+len(b.Entries) > 1 {
		b.Reset()
		err = &FormatError{Err: errors.New("they hold more than one key")}
	}
	r.seenInner += len(b.Entries)
	if errors.Is(err, io.EOF) {
		switch {
		case inner.container == inPieces && r.seenInner == 0 && inner.traits.EmptyKeys == 0:
			err = &FormatError{Err: errors.New("they hold no key")}
		case inner.container == inBlock && r.nesting.block.Len() > 0:
			err = &FormatError{Err: errors.New("bytes follow its frame")}
		}
	}
	if inner.container != inWrapper {
		for i := range b.Entries {
			b.Entries[i].Offset, b.Entries[i].Value.offset = inner.start, inner.start
		}
	}
	switch damage, damaged := errors.AsType[*FormatError](err); {
	case err == nil:
	case errors.Is(err, io.EOF):
		r.leaveInner()
	case damaged && inner.container != inWrapper:
		where := map[container]string{inBlock: "the compressed block that starts", inPieces: "the pieces that start"}[inner.container]
		r.err = &FormatError{Offset: inner.start, Key: damage.Key, Err: fmt.Errorf("in %s here: %w", where, damage.Err)}
	default:
		r.err = err
	}
}

func (r *Reader) leaveInner() {
	inner := r.inner
	r.inner, r.seenInner = nil, 0
	if inner.container != inWrapper {
		r.db, r.next = inner.db, inner.next
		r.traits.EmptyKeys += inner.traits.EmptyKeys
		return
	}
	inner.traits.Compression, inner.traits.Checksummed = r.traits.Compression, inner.traits.Checksummed || r.nesting.frame.Checksummed()
	r.traits, r.err = inner.traits, io.EOF
	if !r.preamble {
		r.err = r.checkTrailing()
	}
}

// closeNesting gives up the temporary file, once reading has ended in any way.
func (r *Reader) closeNesting() {
	if r.container == inFile && r.nesting != nil && r.nesting.spool != nil {
		r.nesting.spool.release()
		r.nesting.spool = nil
	}
}

package rdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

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
}

// A splitValue is one record, in pieces.
type splitValue struct {
	offset int64 // of the first
	db     int
	pieces []io.Reader
}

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
		r.shared().frame.Reset(codec, bytes.NewReader(stored))
		r.openRecords(unpacked{&r.nesting.frame, start}, inBlock, start, r.db)
	}
}

func (r *Reader) framePiece(c *cursor, start int64) {
	id, size := c.int32(), uint32(c.int32())
	if id == 0 || size == 0 || r.container == inPieces {
		c.fail(errors.New("a piece of a large value has no ID or no size, or lies inside another"))
	}
	piece, n := c.take(uint64(size)), r.shared()
	if c.err != nil {
		return
	}
	var err error
	if n.spool == nil {
		n.spool, err = newTemporaryBlob()
	}
	if err == nil {
		err = n.spool.append(piece)
	}
	if err != nil {
		c.stop(err)
		return
	}
	if n.byID[id] == nil {
		n.byID[id] = &splitValue{offset: cmp.Or(r.start, start), db: r.db}
		n.values = append(n.values, n.byID[id])
	}
	n.byID[id].pieces = append(n.byID[id].pieces, io.NewSectionReader(n.spool.at, n.spool.size-int64(size), int64(size)))
}

// joinPieces hands over to the next value that came in pieces. It reports false if there is none.
func (r *Reader) joinPieces() bool {
	if r.container != inFile || r.nesting == nil || len(r.nesting.values) == 0 {
		return false
	}
	v := r.nesting.values[0]
	r.nesting.values = r.nesting.values[1:]
	r.openRecords(io.MultiReader(v.pieces...), inPieces, v.offset, v.db)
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
	if r.traits, r.err = inner.traits, io.EOF; !r.preamble {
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

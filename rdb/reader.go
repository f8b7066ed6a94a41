package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/codec/frame"
)

const (
	mostEntries    = 2 * batchEntries
	smallestWindow = 32 << 10
	// largestWindow bounds a record held in memory. A larger one stays on disk.
	largestWindow = 4 << 20
	// A few records above modestWindow are not worth the buffers, if they can be read again.
	modestWindow = 512 << 10
	fewRecords   = 16
)

// Reader reads the entries of an RDB, in file order. The checksum comes
// last, so entries are unverified until the reader has returned io.EOF.
//
// If its input can seek, as a file can, large values are read from it again
// when they are used. Otherwise each is copied to a temporary file.
type Reader struct {
	in       input
	header   Header
	traits   Traits
	preamble bool
	crc      uint64
	window   int // how much to read for the next batch
	large    int // how many records have stayed on disk
	err      error

	dropsLarge, checksLarge bool // see [access.DropLarge]

	db         int
	next       Entry // what the opcodes so far said about the next key
	ended      bool
	compressed bool
	room       []byte

	// For the records of newer servers and other forks.
	converter  *converter
	memberTTLs map[int]map[string]int64 // by the index of a key in the batch
	paused     bool                     // the batch must end before the window does
	nesting    *nesting
	inner      *Reader
	seenInner  int // entries
	container  container
	start      int64 // of the container in the file

	batch  Batch // for Next
	cursor int
}

// Traits are the things about an RDB that its entries do not show.
type Traits struct {
	// Checksummed is set if the RDB stores a checksum, which matched.
	Checksummed bool
	// SlotInfo is set if it has the slot size hints of a Redis cluster node.
	SlotInfo bool
	// SlotImport is set if a Valkey node was importing slots, which may be incomplete.
	SlotImport bool
	// EnterpriseLRU is set if it has an opcode that only Redis Enterprise loads.
	EnterpriseLRU bool
	// DraftFunctions is set if it has libraries from a release candidate of Redis 7.0.
	DraftFunctions bool
	// OnlyFor names the fork, Dragonfly or KeyDB, if it has records that no other loads.
	OnlyFor string
	// Compression is "LZ4" or "zstd" if Valkey has compressed all of it.
	Compression string
	// EmptyKeys counts the empty collections that were passed over, as servers do.
	EmptyKeys int64
	// TrailingBytes counts the bytes after the checksum, which servers ignore.
	TrailingBytes int64
}

// NewReader reads the header of the RDB in r. The reader will consume all of r.
func NewReader(r io.Reader) (*Reader, error) {
	reader := new(Reader)
	if err := reader.open(r); err != nil {
		return nil, err
	}
	return reader, nil
}

func (r *Reader) open(src io.Reader) error {
	r.window = smallestWindow
	r.in.open(src)
	start := r.in.peek(nil, smallestWindow)
	if r.container == inFile && frame.IsWrapped(start) {
		return r.openWrapper(start)
	}
	magic := start[:min(len(start), magicSize)]
	version, ok := parseMagic(magic)
	if !ok {
		cut := len(magic) < magicSize &&
			(bytes.HasPrefix([]byte("REDIS00"), magic[:min(len(magic), 7)]) ||
				bytes.HasPrefix([]byte("VALKEY0"), magic[:min(len(magic), 7)]))
		if cut {
			return r.in.endError(len(start))
		}
		return &FormatError{Err: ErrNotRDB}
	}
	r.header.Version = version
	r.header.readAux(start[magicSize:])
	r.consume(start, magicSize)
	return nil
}

// NewPreambleReader is NewReader for an RDB that commands may follow.
// After io.EOF, [Reader.Rest] gives them.
func NewPreambleReader(r io.Reader) (*Reader, error) {
	reader, err := NewReader(r)
	if err == nil {
		reader.preamble = true
	}
	return reader, err
}

// Header returns what the start of the RDB says about it.
func (r *Reader) Header() Header { return r.header }

// Version returns the RDB's version or, since Dragonfly uses encodings that its version lacks, a later one.
func (r *Reader) Version() Version {
	if r.header.Fork == Dragonfly {
		return dragonflyTarget.Version()
	}
	return r.header.Version
}

// Traits returns what was noticed so far. It is complete after io.EOF.
func (r *Reader) Traits() Traits { return r.traits }

// Offset returns the bytes consumed so far: after io.EOF, the size of the RDB.
func (r *Reader) Offset() int64 { return r.in.offset }

// Rest returns what follows the checksum, once a preamble reader has returned io.EOF.
func (r *Reader) Rest() io.Reader { return &r.in }

// Next returns the next entry, which is lent until the next call. It returns
// io.EOF only at the end of a whole RDB, and repeats any error.
func (r *Reader) Next() (*Entry, error) {
	if r.cursor == len(r.batch.Entries) {
		r.cursor = 0
		if err := r.ReadBatch(&r.batch); err != nil {
			return nil, err
		}
	}
	r.cursor++
	return &r.batch.Entries[r.cursor-1], nil
}

// ReadBatch implements [Source]. Use either it or Next on one reader.
func (r *Reader) ReadBatch(b *Batch) error {
	b.Reset()
	for size := r.window; len(b.Entries) == 0; {
		switch {
		case r.err != nil:
			r.err = r.settle(r.err)
			r.closeNesting()
			return r.err
		case r.inner != nil:
			r.readInner(b)
			if len(b.Entries) > 0 {
				return nil
			}
		case r.ended:
			if !r.joinPieces() {
				r.err = r.finish()
			}
		case size > largestWindow || size > modestWindow && r.in.at != nil && r.large < fewRecords:
			r.frameLarge(b)
			r.large++
			size = r.window
		case !r.frameWindow(b, size):
			size *= 2
		}
	}
	if r.header.mayBeKeyDB() || len(r.memberTTLs) > 0 {
		r.endKeyDBBatch(b)
	}
	return nil
}

// frameWindow adds the whole records in the next size bytes to b. It reports
// false if the first record needs a larger window.
func (r *Reader) frameWindow(b *Batch, size int) bool {
	b.window = r.in.peek(b.window, size)
	c := cursor{buf: b.window, base: r.in.offset, sawLZF: r.compressed}
	used := 0
	for r.paused = false; !r.ended && !r.paused && len(b.Entries) < mostEntries; {
		r.frameCommon(&c, b)
		used = c.pos
		if len(b.Entries) == mostEntries {
			break
		}
		r.frameRecord(&c, b)
		if c.err != nil {
			break
		}
		used = c.pos
	}
	r.compressed = c.sawLZF
	switch {
	case c.err == nil:
	case !errors.Is(c.err, ErrTruncated):
		r.err = c.err
	case len(b.window) < size:
		if r.err = r.in.failure(); r.err == nil {
			r.err = c.err
		}
	}
	r.consume(b.window, used)
	if n := len(b.Entries); n > 0 {
		// Keep a batch's entries, as well as its bytes, inside the processor's cache.
		r.window = min(max(used/n*batchEntries, smallestWindow), batchBytes)
	}
	return used > 0 || r.err != nil
}

// frameLarge passes one record of any size through a sliding window.
func (r *Reader) frameLarge(b *Batch) {
	c := cursor{buf: b.window[:0], base: r.in.offset, src: &r.in, tee: r.sum, sawLZF: r.compressed}
	r.frameRecord(&c, b)
	c.flushTee()
	r.in.unread(c.buf[c.pos:])
	r.compressed, r.err = c.sawLZF, c.err
}

func (r *Reader) sum(p []byte) error {
	r.crc = checksum.Update(r.crc, p)
	return nil
}

func (r *Reader) consume(window []byte, used int) {
	r.crc = checksum.Update(r.crc, window[:used])
	r.in.advance(window, used)
}

// finish verifies the checksum and looks at what follows it.
func (r *Reader) finish() error {
	if r.header.Version.has(sinceChecksum) {
		stored := r.in.peek(nil, 8)
		if len(stored) < 8 {
			return r.in.endError(len(stored))
		}
		want := binary.LittleEndian.Uint64(stored)
		if r.container == inWrapper && r.nesting.frame.Checksummed() {
			want = 0 // Valkey trusts the frame, and does not look at this one
		}
		if want != 0 && want != r.crc && !r.wasRelabelled(want) {
			return &FormatError{Offset: r.in.offset, Err: fmt.Errorf(
				"%w: the file stores %016x, but the bytes before it give %016x", ErrChecksum, want, r.crc)}
		}
		r.traits.Checksummed = want != 0
		r.in.advance(stored, 8)
		if r.preamble {
			return io.EOF
		}
	}
	return r.checkTrailing()
}

// checkTrailing accepts bytes after the end only where they cannot be data.
func (r *Reader) checkTrailing() error {
	const transferMarkSize = 40 // what a diskless transfer ends with
	end := r.in.offset
	start := r.in.peek(nil, transferMarkSize+1)
	_, another := parseMagic(start[:min(len(start), magicSize)])
	notHex := func(c byte) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') }
	isMark := len(start) == transferMarkSize && !slices.ContainsFunc(start, notHex)
	rest := io.Discard
	switch {
	case len(start) == 0:
	case !r.header.Version.has(sinceChecksum):
		rest = onlyPadding(&FormatError{Offset: end, Err: fmt.Errorf(
			"bytes follow the end of a %v file, which has no checksum: its version may be damaged", r.header.Version)})
	case start[0] == '*' || start[0] == '#':
		return &FormatError{Offset: end, Err: ErrCommandsFollow}
	case another:
		return &FormatError{Offset: end, Err: errors.New("a second RDB follows the first, and a server would ignore it")}
	case !r.traits.Checksummed && !isMark && r.traits.Compression == "":
		rest = onlyPadding(&FormatError{Offset: end, Err: errors.New("bytes follow the end mark, and no checksum proves that it is the true end")})
	}
	r.in.advance(start, 0)
	var err error
	r.traits.TrailingBytes, err = io.Copy(rest, &r.in)
	r.in.offset = end
	if err != nil {
		return err
	}
	return io.EOF
}

// onlyPadding takes NUL bytes, and fails with refusal at any other.
func onlyPadding(refusal error) io.Writer {
	return writerFunc(func(p []byte) error {
		if bytes.Count(p, []byte{0}) < len(p) {
			return refusal
		}
		return nil
	})
}

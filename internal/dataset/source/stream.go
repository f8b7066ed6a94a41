package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/crash"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
)

// maxZstdWindow is the memory that a zstd file may ask for. It covers every
// level of the zstd program, and --long up to 28.
const maxZstdWindow = 256 << 20

// A stream reads ahead on a goroutine of its own. So decompression gets a
// core, and an interrupt ends the wait for a silent pipe.
type stream struct {
	*bufio.Reader
	pipe *io.PipeReader
}

func newStream(ctx context.Context, raw io.Reader, compression string, name string) *stream {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		var err error
		if caught := crash.Catch(func() { err = decompress(w, raw, compression) }); caught != nil {
			w.CloseWithError(caught)
			return
		}
		switch {
		case errors.Is(err, errZstdWindow):
			err = fault.Limitf("%w", fault.InFile(name, err)) // not an Error, which would pass for damage
		case err != nil && compression != "" && !fault.Has[*fs.PathError](err) && ctx.Err() == nil:
			err = &Error{name, fmt.Errorf("the %s data is damaged or cut short: %w", compression, err)}
		}
		w.CloseWithError(err)
	}()
	return &stream{bufio.NewReaderSize(r, headSize), r}
}

func decompress(w io.Writer, raw io.Reader, compression string) error {
	room := make([]byte, 256<<10)
	copyAll := func(plain io.Reader) error {
		_, err := io.CopyBuffer(w, struct{ io.Reader }{plain}, room)
		return err
	}
	switch compression {
	case "gzip":
		return readGzip(bufio.NewReaderSize(raw, 64<<10), copyAll)
	case "zstd":
		return readZstd(bufio.NewReader(raw), copyAll)
	}
	return copyAll(raw)
}

// readGzip reads each member, and passes over the NUL bytes with which tapes and block stores pad a file.
func readGzip(raw *bufio.Reader, read func(io.Reader) error) error {
	var member gzip.Reader
	for {
		if err := member.Reset(raw); err != nil {
			return err
		}
		member.Multistream(false)
		if err := read(&member); err != nil {
			return err
		}
		next, err := raw.ReadByte()
		for err == nil && next == 0 {
			next, err = raw.ReadByte()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_ = raw.UnreadByte() // it cannot fail after a read
	}
}

var errZstdWindow = fmt.Errorf("its zstd window is above the limit of %d MiB\nDecompress it first: zstd -d --long=31", maxZstdWindow>>20)

func readZstd(raw *bufio.Reader, read func(io.Reader) error) error {
	var first zstd.Header
	head, _ := raw.Peek(zstd.HeaderMaxSize) // reading repeats any error
	if first.Decode(head) == nil && (first.WindowSize > maxZstdWindow || first.SingleSegment && first.FrameContentSize > maxZstdWindow) {
		return errZstdWindow
	}
	r, err := zstd.NewReader(raw, zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return err
	}
	defer r.Close()
	// The decoder has one error for a later frame's window and for a damaged block.
	if err = read(r); errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("%w; or a later frame has a window above the limit of %d MiB, which zstd -d --long=31 reads", err, maxZstdWindow>>20)
	}
	return err
}

func (s *stream) head() ([]byte, error) {
	head, err := s.Peek(headSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

func (s *stream) Close() error { return s.pipe.Close() }

// A meteredFile shows its progress as it is read in order.
type meteredFile struct {
	*io.SectionReader
	events *events.Sink
}

func (m meteredFile) Read(p []byte) (int, error) {
	return meteredReader{m.SectionReader, m.events}.Read(p)
}

type meteredReader struct {
	r      io.Reader
	events *events.Sink
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.events.Advance(n)
	return n, err
}

// An interruptible reader fails once its context is done.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}

// meter shows the progress of every pass over an AOF.
func meter(log *aof.Log, events *events.Sink) {
	for i := range log.Parts {
		log.Parts[i].Data = meteredPart{log.Parts[i].Data, events}
	}
}

type meteredPart struct {
	data   io.ReaderAt
	events *events.Sink
}

func (m meteredPart) Unwrap() io.ReaderAt { return m.data }

func (m meteredPart) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.data.ReadAt(p, offset)
	m.events.Advance(n)
	return n, err
}

// Package frame decompresses one LZ4 or Zstandard frame, and reads no byte past its end.
// Valkey 9.2 wraps a whole RDB in one, which commands may follow, and Dragonfly wraps runs of records.
package frame

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is a kind of compression. Its number is the one in Valkey's wrapper.
type Codec uint8

// The codecs.
const (
	LZ4  Codec = 1
	Zstd Codec = 2
)

func (c Codec) String() string { return [...]string{LZ4: "LZ4", Zstd: "zstd"}[c] }

// maxWindow is the memory that a zstd frame may ask for. No compression level asks for more.
const maxWindow = 128 << 20

// An Error is damage to a frame. Its cause is io.ErrUnexpectedEOF if the frame is cut short.
type Error struct {
	Codec Codec
	Err   error
}

func (e *Error) Error() string {
	if errors.Is(e.Err, io.ErrUnexpectedEOF) {
		return fmt.Sprintf("the %v frame is cut short", e.Codec)
	}
	return fmt.Sprintf("the %v frame is damaged: %v", e.Codec, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// A Reader gives the contents of a frame. The zero value is ready for Reset, and keeps its buffers from one frame to the next.
type Reader struct {
	stored bounded
	plain  io.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
	err    error
}

// Reset starts on the frame that src begins with.
func (r *Reader) Reset(codec Codec, src io.Reader) {
	r.stored, r.err = bounded{codec: codec, src: src}, nil
	if codec == LZ4 {
		if r.lz4 == nil {
			r.lz4 = lz4.NewReader(nil)
		}
		r.lz4.Reset(&r.stored)
		r.plain = r.lz4
		return
	}
	if r.zstd == nil {
		// With a concurrency of 1 the decoder starts no goroutine, and so needs no Close.
		r.zstd, r.err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}
	r.plain = r.zstd
	if r.err == nil {
		r.err = r.zstd.Reset(&r.stored)
	}
}

// Read returns io.EOF only at the end of a frame whose checksums match, an [*Error] for damage, and any error of the source as it is.
func (r *Reader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	switch n, r.err = r.plain.Read(p); {
	case r.err == nil:
	case r.stored.err != nil:
		r.err = r.stored.err
	case !errors.Is(r.err, io.EOF):
		r.err = &Error{r.stored.codec, r.err}
	case !r.stored.done():
		r.err = &Error{r.stored.codec, errors.New("its contents end before it does")}
	}
	return n, r.err
}

// Checksummed reports whether the frame has a checksum of its contents. It is known after the first Read.
func (r *Reader) Checksummed() bool { return r.stored.contentChecksum > 0 }

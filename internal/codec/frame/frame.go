// Package frame decompresses one LZ4 or Zstandard frame, and reads no byte past its end.
// Valkey 9.2 wraps a whole RDB in one, which commands may follow, and Dragonfly wraps runs of records.
package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rdbtool/rdbtool/internal/base/fault"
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
	case errors.Is(r.err, zstd.ErrWindowSizeExceeded) && !r.stored.inBlocks:
		r.err = fault.Limitf("the window of a zstd frame is above the limit of %d MiB", maxWindow>>20)
	case !errors.Is(r.err, io.EOF):
		r.err = &Error{r.stored.codec, r.err}
	case !r.stored.done():
		r.err = &Error{r.stored.codec, errors.New("its contents end before it does")}
	}
	return n, r.err
}

// Checksummed reports whether the frame has a checksum of its contents. It is known after the first Read.
func (r *Reader) Checksummed() bool { return r.stored.contentChecksum > 0 }

// WrapperSize is the size of what Valkey puts before the frame of a compressed RDB:
// "VCS", a version, the codec, a reserved byte and the kind of contents.
const WrapperSize = 7

// IsWrapped reports whether a file that starts with head has Valkey's wrapper.
func IsWrapped(head []byte) bool {
	return len(head) > 3 && bytes.HasPrefix(head, []byte("VCS")) && head[3] < '\t' // and so is no text
}

// Unwrap returns the codec that a wrapper names. If it cannot be read, unknown says what it has.
func Unwrap(wrapper [WrapperSize]byte) (codec Codec, unknown string) {
	const rdbKind, replicationKind = 1, 2
	version, codec, reserved, kind := wrapper[3], Codec(wrapper[4]), wrapper[5], wrapper[6]
	switch {
	case version != 1:
		unknown = fmt.Sprintf("a VCS wrapper of version %d", version)
	case codec != LZ4 && codec != Zstd:
		unknown = fmt.Sprintf("a VCS wrapper with codec %d", uint8(codec))
	case kind == replicationKind:
		unknown = "a compressed replication stream"
	case reserved != 0 || kind != rdbKind:
		unknown = fmt.Sprintf("a VCS wrapper with flags %d and kind %d", reserved, kind)
	}
	return codec, unknown
}

// FollowsWrapper reports whether a frame starts in head where a wrapper would end, whatever has become of that.
func FollowsWrapper(head []byte) bool {
	rest := head[min(len(head), WrapperSize):]
	return bytes.HasPrefix(rest, []byte(lz4Magic)) || bytes.HasPrefix(rest, []byte(zstdMagic))
}

package unwrap

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Compression returns the format that data starts like, or "". LZ4 is its frame format: a bare block has no mark.
func Compression(data []byte) Format {
	const shortest = 8
	if len(data) < shortest {
		return ""
	}
	switch first := data[0]; {
	case first == 0x1f && data[1] == 0x8b && data[2] == 8:
		return Gzip
	case first == 0x28 && string(data[1:4]) == "\xb5\x2f\xfd":
		return Zstd
	case first == 0x04 && string(data[1:4]) == "\x22\x4d\x18":
		return LZ4
	case first&0x8f == 8 && data[1]&0x20 == 0 && (int(first)<<8|int(data[1]))%31 == 0:
		return Zlib
	}
	return ""
}

var (
	errTooLarge = fmt.Errorf("it expands to more than %d MiB", MaxExpanded>>20)
	errChance   = errors.New("it only starts like zlib")
)

// IsChance reports whether an error of Expand means that the data was never compressed.
func IsChance(err error) bool { return errors.Is(err, errChance) }

// An Expander decompresses. It keeps its decoders for the next use, so each goroutine needs its own.
type Expander struct {
	input bytes.Reader
	gzip  gzip.Reader
	zlib  io.Reader
	zstd  *zstd.Decoder
	lz4   *lz4.Reader
}

// Expand appends at most limit plain bytes to dst. With an error, it appends what came before that.
func (x *Expander) Expand(dst, data []byte, format Format, limit int) ([]byte, error) {
	// Two bytes mark zlib, and other data with that start is seldom valid for long.
	const longestChance = 256
	out := bytes.NewBuffer(dst)
	x.input.Reset(data)
	r, err := x.reader(format)
	if err == nil {
		_, err = out.ReadFrom(io.LimitReader(r, int64(limit)+1))
	}
	switch size := out.Len() - len(dst); {
	case size > limit:
		return out.Bytes()[:len(dst)+limit], fmt.Errorf("%s: %w", format, errTooLarge)
	case err == nil:
		return out.Bytes(), nil
	case format == Zlib && (size < longestChance || data[0] != 0x78 || IsText(data)):
		return dst, errChance
	}
	return out.Bytes(), fmt.Errorf("%s: it is damaged or cut short (%w)", format, err)
}

func (x *Expander) reader(format Format) (_ io.Reader, err error) {
	switch format {
	case Gzip:
		return &x.gzip, x.gzip.Reset(&x.input)
	case Zlib:
		if resetter, ok := x.zlib.(zlib.Resetter); ok {
			return x.zlib, resetter.Reset(&x.input, nil)
		}
		x.zlib, err = zlib.NewReader(&x.input)
		return x.zlib, err
	case Zstd:
		if x.zstd != nil {
			return x.zstd, x.zstd.Reset(&x.input)
		}
		// With a concurrency of 1 it starts no goroutine, and needs no Close.
		x.zstd, err = zstd.NewReader(&x.input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*MaxExpanded), zstd.WithDecodeBuffersBelow(0))
		return x.zstd, err
	}
	if x.lz4 == nil {
		x.lz4 = lz4.NewReader(nil)
	}
	x.lz4.Reset(&x.input)
	return x.lz4, nil
}

package unwrap

import (
	"bytes"
	"encoding/binary"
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
	// Most data is settled by its first byte, here, where no call is needed.
	if len(data) < shortest || !startsCompression[data[0]] {
		return ""
	}
	return compression(data)
}

var startsCompression = [256]bool{0x04: true, 0x08: true, 0x18: true, 0x1f: true, 0x28: true, 0x38: true, 0x48: true, 0x58: true, 0x68: true, 0x78: true}

func compression(data []byte) Format {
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
	errChance   = errors.New("it only starts like compressed data")
	errDamaged  = errors.New("it is damaged or cut short")
)

// IsChance reports whether an error of Expand means that the data was never compressed.
func IsChance(err error) bool { return errors.Is(err, errChance) }

// IsDamage reports whether it means that the data itself breaks off, so that no other reader would get more.
func IsDamage(err error) bool { return errors.Is(err, errDamaged) }

// An Expander decompresses. It keeps its decoders for the next use, so each goroutine needs its own.
type Expander struct {
	data  []byte
	input bytes.Reader
	gzip  gzip.Reader
	zlib  io.Reader
	zstd  *zstd.Decoder
	lz4   *lz4.Reader
}

// Expand appends at most limit plain bytes to dst. With an error, it appends what came before that.
func (x *Expander) Expand(dst, data []byte, format Format, limit int) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	x.data = data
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
	case format == Zlib && !isSurelyZlib(data[:len(data)-x.input.Len()]), format == Gzip && !hasUsualGzipHeader(data):
		return out.Bytes(), errChance
	case errors.Is(err, zstd.ErrUnknownDictionary), errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return out.Bytes(), fmt.Errorf("%s: %w", format, err)
	}
	return out.Bytes(), fmt.Errorf("%s: %w (%w)", format, errDamaged, err)
}

// isSurelyZlib judges the bytes that inflated before an error. One random value in 2,000 starts like zlib,
// and a few bytes of it may inflate to hundreds, but it does not stay valid for long.
func isSurelyZlib(valid []byte) bool {
	const longestChance = 256
	if len(valid) <= longestChance || valid[0] != 0x78 || IsText(valid) {
		return false
	}
	// Any bytes are valid within a stored block, and they are plain.
	const blockType, storedStart = 0b110, 7
	return valid[2]&blockType != 0 || len(valid) > storedStart+int(binary.LittleEndian.Uint16(valid[3:]))+longestChance
}

// hasUsualGzipHeader tests the flags and the system, since one random value in 17 million starts with gzip's three bytes.
func hasUsualGzipHeader(data []byte) bool {
	const size, reservedFlags, fastestOrBest, lastSystem, unknownSystem = 10, 0xe0, 2 | 4, 19, 255
	return len(data) >= size && data[3]&reservedFlags == 0 && data[8]&^fastestOrBest == 0 && (data[9] <= lastSystem || data[9] == unknownSystem)
}

// gzipMembers reads one member after another. A line break or zeros may follow the last.
type gzipMembers struct{ x *Expander }

func (g gzipMembers) Read(p []byte) (int, error) {
	x := g.x
	n, err := x.gzip.Read(p)
	if errors.Is(err, io.EOF) && len(bytes.TrimLeft(x.data[len(x.data)-x.input.Len():], "\x00\r\n")) > 0 {
		err = x.startGzipMember()
	}
	return n, err
}

func (x *Expander) startGzipMember() error {
	err := x.gzip.Reset(&x.input)
	x.gzip.Multistream(false)
	return err
}

func (x *Expander) reader(format Format) (_ io.Reader, err error) {
	switch format {
	case Gzip:
		return gzipMembers{x}, x.startGzipMember()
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

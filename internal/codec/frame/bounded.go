package frame

import (
	"encoding/binary"
	"errors"
	"io"
)

// bounded passes on the stored bytes of one frame, whose end it finds by the sizes of the blocks.
// The decoders would read ahead, and take what follows for another frame.
type bounded struct {
	codec Codec
	src   io.Reader
	err   error

	room [6]byte
	head []byte // a header that was read, and is not yet passed on
	left int64  // the bytes from there to the next header

	started, inBlocks, last        bool
	blockChecksum, contentChecksum int64 // sizes
}

const (
	lz4Magic, zstdMagic = "\x04\x22\x4d\x18", "\x28\xb5\x2f\xfd"
	checksumSize        = 4
)

func (b *bounded) done() bool { return b.last && b.left == 0 && len(b.head) == 0 }

func (b *bounded) Read(p []byte) (n int, err error) {
	if b.err == nil && !b.last && b.left == 0 && len(b.head) == 0 {
		b.readHeader()
	}
	switch {
	case b.err != nil:
	case b.done():
		return 0, io.EOF
	case len(b.head) > 0:
		n = copy(p, b.head)
		b.head = b.head[n:]
	default:
		n, err = b.src.Read(p[:min(int64(len(p)), b.left)])
		if b.left -= int64(n); b.left > 0 {
			b.fail(err)
		}
	}
	return n, b.err
}

func (b *bounded) fail(err error) {
	b.err = err
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		b.err = &Error{b.codec, io.ErrUnexpectedEOF}
	}
}

func (b *bounded) take(n int) []byte {
	b.head = b.room[:n]
	_, err := io.ReadFull(b.src, b.head)
	b.fail(err)
	return b.head
}

func (b *bounded) readHeader() {
	b.inBlocks = b.started
	switch {
	case !b.started:
		b.started = true
		b.readFrameHeader()
	case b.codec == LZ4:
		const uncompressed = 1 << 31
		size := binary.LittleEndian.Uint32(b.take(4))
		if b.left, b.last = int64(size&^uncompressed)+b.blockChecksum, size == 0; b.last {
			b.left = b.contentChecksum
		}
	default:
		const repeatedByte = 1
		head := b.take(3)
		word := int64(head[0]) | int64(head[1])<<8 | int64(head[2])<<16
		b.left = word >> 3
		if word>>1&3 == repeatedByte {
			b.left = 1
		}
		if b.last = word&1 != 0; b.last {
			b.left += b.contentChecksum
		}
	}
}

func (b *bounded) readFrameHeader() {
	head := b.take(len(lz4Magic) + 1)
	magic, flags := string(head[:len(lz4Magic)]), head[len(lz4Magic)]
	bit := func(n int) int64 { return int64(flags >> n & 1) }
	b.contentChecksum = bit(2) * checksumSize
	switch {
	case b.err != nil:
	case b.codec == LZ4 && magic == lz4Magic:
		contentSize, dictionary := 8*bit(3), 4*bit(0)
		b.left, b.blockChecksum = 1+contentSize+dictionary+1, bit(4)*checksumSize
	case b.codec == Zstd && magic == zstdMagic:
		singleSegment := bit(5)
		contentSize, dictionary := [...]int64{singleSegment, 2, 4, 8}[flags>>6], [...]int64{0, 1, 2, 4}[flags&3]
		b.left = 1 - singleSegment + dictionary + contentSize
	default:
		b.err = &Error{b.codec, errors.New("it does not start as one does")}
	}
}

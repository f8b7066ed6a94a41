package rdb

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// blob is the part of a large value that is on disk: in its own RDB if
// that can be read again, and otherwise in a temporary file.
type blob struct {
	at          io.ReaderAt
	start, size int64
	temporary   *os.File
	text        []byte    // what at reads, for a borrowed string
	once        io.Reader // in place of at, for bytes that pass and cannot be read again
	holders     atomic.Int32
}

func newTemporaryBlob() (*blob, error) {
	f, err := fsys.CreateTemporary()
	if err != nil {
		return nil, err
	}
	return (&blob{at: f, temporary: f}).retain(), nil
}

func (b *blob) append(p []byte) error {
	n, err := b.temporary.Write(p)
	b.size += int64(n)
	return err
}

func (b *blob) open() io.Reader {
	if b.once != nil {
		return b.once
	}
	return io.NewSectionReader(b.at, b.start, b.size)
}

func (b *blob) retain() *blob {
	b.holders.Add(1)
	return b
}

func (b *blob) release() {
	if b.holders.Add(-1) == 0 && b.temporary != nil {
		_ = b.temporary.Close() // nothing in it is needed any more
	}
}

package resp

import (
	"bytes"
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/codec/frame"
)

// Section returns the first size bytes of r. If r turns out to be shorter,
// that is a failure to read and not an end, which would pass for a torn tail.
func Section(r io.ReaderAt, size int64) *io.SectionReader {
	return io.NewSectionReader(fixedSize{r}, 0, size)
}

var errShrunk = errors.New("the file was cut short while it was being read")

type fixedSize struct{ io.ReaderAt }

func (f fixedSize) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.ReaderAt.ReadAt(p, offset)
	if n < len(p) && errors.Is(err, io.EOF) {
		return n, errShrunk
	}
	return n, err
}

// Bytes returns up to n bytes of file from offset on.
func Bytes(file *io.SectionReader, offset int64, n int) ([]byte, error) {
	b := make([]byte, n)
	n, err := file.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:n], err
}

// MagicSize is how many bytes IsRDB needs.
const MagicSize = len("VALKEY")

// IsRDB reports whether a file that starts with head starts with an RDB.
func IsRDB(head []byte) bool {
	return bytes.HasPrefix(head, []byte("REDIS")) || bytes.HasPrefix(head, []byte("VALKEY")) || frame.IsWrapped(head)
}

// TrailerSize is the size of what an RDB ends in: the end mark and the checksum.
const TrailerSize = 9

// EndsLikeRDB reports whether b ends as an RDB does, and not as a command.
func EndsLikeRDB(b []byte) bool {
	trailer := b[max(0, len(b)-TrailerSize):]
	// Erased flash reads as a run of end marks. A checksum may start with one too, but hardly with four.
	return len(trailer) == TrailerSize && trailer[0] == 0xff &&
		!bytes.HasPrefix(trailer, []byte("\xff\xff\xff\xff\xff")) && !bytes.HasSuffix(trailer, []byte("\r\n"))
}

// Tail returns the last n bytes of file, or all of a shorter one.
func Tail(file *io.SectionReader, n int) ([]byte, error) {
	return Bytes(file, max(0, file.Size()-int64(n)), n)
}

// SizeWithoutNULs leaves out the zeros that a file ends in when its size reached
// the disk and its bytes did not. A whole command never ends in one.
func SizeWithoutNULs(r *io.SectionReader) (int64, error) {
	buf := make([]byte, min(r.Size(), 64<<10))
	for end := r.Size(); end > 0; {
		start := max(0, end-int64(len(buf)))
		if _, err := r.ReadAt(buf[:end-start], start); err != nil {
			return 0, err
		}
		if kept := len(bytes.TrimRight(buf[:end-start], "\x00")); kept > 0 {
			return start + int64(kept), nil
		}
		end = start
	}
	return 0, nil
}

package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrNotPlain marks a name in an AOF's directory that must not be read.
var ErrNotPlain = errors.New("not a regular file inside the AOF's directory")

// OpenIn opens a regular file in dir. A symbolic link must be relative and
// stay inside dir.
func OpenIn(dir, name string) (*os.File, fs.FileInfo, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = root.Close() }()
	// Opening a named pipe would block, so look first.
	info, err := root.Stat(name)
	if err == nil && !info.Mode().IsRegular() || err != nil && !errors.Is(err, fs.ErrNotExist) && isLink(root, name) {
		return nil, nil, ErrNotPlain
	}
	file, err := root.Open(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, fmt.Errorf("open %q: %w", filepath.Join(dir, name), pathErr.Err)
	} else if err != nil {
		return nil, nil, err
	}
	if info, err = file.Stat(); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func isLink(root *os.Root, name string) bool {
	info, err := root.Lstat(name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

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
	return bytes.HasPrefix(head, []byte("REDIS")) || bytes.HasPrefix(head, []byte("VALKEY"))
}

// Package spool keeps many streams of records in one temporary file.
package spool

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// A File holds streams. One goroutine at a time may write to them.
type File struct {
	file  *os.File
	size  int64
	chunk int
	err   error
}

// New returns a file whose streams each buffer chunk bytes, while they are written or read.
func New(chunk int) (*File, error) {
	file, err := fsys.CreateTemporary()
	if err != nil {
		return nil, err
	}
	return &File{file: file, chunk: chunk}, nil
}

// Err returns the first failure to write. Readers return it too.
func (f *File) Err() error { return f.err }

// Close removes the file. It does nothing to a nil one.
func (f *File) Close() {
	if f != nil {
		_ = f.file.Close() // Nothing in it is needed any more.
	}
}

func (f *File) write(p []byte) {
	if f.err != nil {
		return
	}
	if _, err := f.file.WriteAt(p, f.size); err != nil {
		f.err = fmt.Errorf("write a temporary file (TMPDIR chooses where): %w", err)
	}
	f.size += int64(len(p))
}

// A Stream is a list of records.
type Stream struct {
	file *File
	// chunks has the parts of the file that hold the records. None holds part of one.
	chunks []extent
	buffer []byte
}

type extent struct{ offset, size int64 }

// NewStream returns an empty stream.
func (f *File) NewStream() *Stream { return &Stream{file: f} }

// Add appends a copy of a record.
func (s *Stream) Add(record []byte) {
	room := len(record) + binary.MaxVarintLen64
	if len(s.buffer)+room > s.file.chunk {
		s.writeChunk(nil)
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 0, s.file.chunk)
	}
	s.buffer = binary.AppendUvarint(s.buffer, uint64(len(record)))
	if room > s.file.chunk {
		s.writeChunk(record)
	} else {
		s.buffer = append(s.buffer, record...)
	}
}

func (s *Stream) writeChunk(tail []byte) {
	if len(s.buffer) == 0 {
		return
	}
	s.chunks = append(s.chunks, extent{s.file.size, int64(len(s.buffer) + len(tail))})
	s.file.write(s.buffer)
	s.file.write(tail)
	s.buffer = s.buffer[:0]
}

// Flush makes the records readable, and gives up the buffer. More may be added.
func (s *Stream) Flush() {
	s.writeChunk(nil)
	s.buffer = nil
}

// A Reader reads the records of a stream. Several may work at once.
type Reader struct {
	file         *os.File
	chunks       []extent
	buffer, rest []byte
	err          error
}

// NewReader starts at the first record, and ends with the last that has been flushed.
func (s *Stream) NewReader() *Reader {
	return &Reader{file: s.file.file, chunks: s.chunks, err: s.file.err}
}

// Next returns a record that lasts until the next call, or [io.EOF].
func (r *Reader) Next() (Record, error) {
	if len(r.rest) == 0 && r.err == nil {
		r.err = r.readChunk()
	}
	if r.err != nil {
		return nil, r.err
	}
	return (*Record)(&r.rest).Bytes(), nil
}

func (r *Reader) readChunk() error {
	if len(r.chunks) == 0 {
		r.buffer = nil
		return io.EOF
	}
	chunk := r.chunks[0]
	if int64(cap(r.buffer)) < chunk.size {
		r.buffer = make([]byte, chunk.size)
	}
	r.chunks, r.rest = r.chunks[1:], r.buffer[:chunk.size]
	if n, err := r.file.ReadAt(r.rest, chunk.offset); n < len(r.rest) {
		return fmt.Errorf("read a temporary file: %v", err) //nolint:errorlint // an early end must not pass for the stream's
	}
	return nil
}

// Each calls visit for each record that has been flushed.
func (s *Stream) Each(visit func(Record) error) error {
	for r := s.NewReader(); ; {
		record, err := r.Next()
		if err == io.EOF { //nolint:errorlint // Next does not wrap it
			return nil
		}
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
}

// A Record is the fields that have not been read yet. They must be read as they were appended.
type Record []byte

// AppendInt appends a number to a record.
func AppendInt[T ~int | ~int32 | ~int64 | ~uint8 | ~uint32 | ~uint64](dst []byte, n T) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

// AppendBool appends a flag to a record.
func AppendBool(dst []byte, set bool) []byte {
	if set {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// AppendBytes appends a string to a record.
func AppendBytes[T ~string | ~[]byte](dst []byte, text T) []byte {
	return append(AppendInt(dst, len(text)), text...)
}

// Int takes a number.
func (r *Record) Int() int64 {
	n, size := binary.Uvarint(*r)
	*r = (*r)[size:]
	return int64(n)
}

// Bool takes a flag.
func (r *Record) Bool() bool { return r.Int() != 0 }

// Bytes takes a string, which borrows from the record.
func (r *Record) Bytes() []byte {
	size := r.Int()
	text := (*r)[:size:size]
	*r = (*r)[size:]
	return text
}

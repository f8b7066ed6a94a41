package migrate

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// segmentSize is the step in which a spool gives disk space back.
const segmentSize = 32 << 20

// A spool is a queue of bytes in temporary files. One goroutine writes, and never waits for those that read.
type spool struct {
	segmentSize int64

	mu       sync.Mutex
	segments []*os.File
	// first is the offset of the first segment, and end is that after the last byte.
	first, end int64
	// err is what a read at the end gives, once nothing more will be written.
	err error
	// grown is closed at the next change, if a reader waits for one.
	grown chan struct{}
}

func (s *spool) Write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.wake()
	for written < len(p) && err == nil {
		if s.err != nil {
			return written, s.err
		}
		index, at := s.locate(s.end)
		if index == len(s.segments) {
			file, err := fsys.CreateTemporary()
			if err != nil {
				return written, err
			}
			s.segments = append(s.segments, file)
		}
		var n int
		n, err = s.segments[index].WriteAt(p[written:][:min(int64(len(p)-written), s.segmentSize-at)], at)
		written, s.end = written+n, s.end+int64(n)
	}
	return written, err
}

func (s *spool) locate(offset int64) (index int, at int64) {
	return int((offset - s.first) / s.segmentSize), (offset - s.first) % s.segmentSize
}

func (s *spool) wake() {
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

// finish makes a read at the end fail with err. Only the first call counts.
func (s *spool) finish(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	s.wake()
}

// bounds returns the offsets between which it can be read, and the error at its end if it is finished.
func (s *spool) bounds() (first, end int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first, s.end, s.err
}

// trim frees the segments that lie before offset.
func (s *spool) trim(offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.segments) > 0 && s.first+s.segmentSize <= offset; s.first += s.segmentSize {
		_ = s.segments[0].Close() // it is of no more use
		s.segments = s.segments[1:]
	}
}

// close frees all of it.
func (s *spool) close() {
	s.finish(os.ErrClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.segments {
		_ = file.Close() // it is of no more use
	}
	s.segments, s.first = nil, s.end
}

// A spoolReader waits for what has not been written yet, until its context ends.
type spoolReader struct {
	ctx    context.Context
	spool  *spool
	offset int64
}

func (r *spoolReader) Read(p []byte) (int, error) {
	s := r.spool
	for r.ctx.Err() == nil {
		s.mu.Lock()
		switch {
		case r.offset < s.first:
			s.mu.Unlock()
			return 0, os.ErrClosed
		case r.offset < s.end:
			index, at := s.locate(r.offset)
			file, size := s.segments[index], min(int64(len(p)), s.end-r.offset, s.segmentSize-at)
			s.mu.Unlock()
			n, err := file.ReadAt(p[:size], at)
			r.offset += int64(n)
			return n, err
		case s.err != nil:
			defer s.mu.Unlock()
			return 0, s.err
		case s.grown == nil:
			s.grown = make(chan struct{})
		}
		grown := s.grown
		s.mu.Unlock()
		select {
		case <-grown:
		case <-r.ctx.Done():
		}
	}
	return 0, context.Cause(r.ctx)
}

// hasMore reports whether a read would give bytes at once.
func (r *spoolReader) hasMore() bool {
	_, end, _ := r.spool.bounds()
	return r.offset < end
}

// readAll returns a reader from the start. For a whole spool of one segment that is the file, in which a large value can stay.
func (s *spool) readAll(ctx context.Context) io.Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == io.EOF && len(s.segments) == 1 && s.first == 0 { //nolint:errorlint // finish was given this very value
		return io.NewSectionReader(s.segments[0], 0, s.end)
	}
	return &spoolReader{ctx: ctx, spool: s}
}

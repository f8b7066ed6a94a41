package publish

import (
	"bufio"
	"context"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

const (
	// syncEvery is the least that is written from one early sync to the next.
	syncEvery = 16 << 20
	// mostCached is how much of an output is left in the system's cache. More would push out the source.
	mostCached = 512 << 20
)

// A sink syncs a big file while it is written, so that the final sync has little left to wait for.
type sink struct {
	ctx             context.Context
	output          *Output
	file            fsys.File
	written, synced int64
	// syncing is nil, or gets the result of an early sync. A system may report a lost write only
	// once, so that result counts as much as the final one.
	syncing chan error
	err     error
}

func (s *sink) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if isBusy := s.syncing != nil && len(s.syncing) == 0; s.written-s.synced >= syncEvery && !isBusy {
		if err := s.await(); err != nil {
			return 0, err
		}
		s.syncing, s.synced = make(chan error, 1), s.written
		go syncEarly(s.file, s.written, s.syncing)
	}
	n, err := s.file.Write(p)
	s.written += int64(n)
	return n, s.output.failed(err)
}

func syncEarly(file fsys.File, size int64, result chan<- error) {
	err := file.Sync()
	if err == nil && size > mostCached {
		fsys.Uncache(file, mostCached, size-mostCached)
	}
	result <- err
}

// await lets any early sync end, and returns the failure of one.
func (s *sink) await() error {
	if s.syncing != nil {
		s.err, s.syncing = s.output.failed(<-s.syncing), nil
	}
	return s.err
}

// An overwriter is a buffered output in which earlier bytes can be replaced, as private.Overwriter describes.
type overwriter struct {
	*bufio.Writer
	sink *sink
	path string
}

func (o overwriter) Overwrite(p []byte, beforeEnd int64) error {
	if err := o.Flush(); err != nil {
		return err
	}
	return o.sink.output.failed(o.sink.output.fs.Overwrite(o.path, o.sink.written-beforeEnd, p))
}

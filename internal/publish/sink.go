package publish

import (
	"context"

	"github.com/rdbtool/rdbtool/internal/disk"
)

// syncEvery is the least that is written from one early sync to the next.
const syncEvery = 16 << 20

// A sink syncs a big file while it is written, so that the final sync has little left to wait for.
type sink struct {
	ctx      context.Context
	output   *output
	file     disk.File
	unsynced int
	// syncing is nil, or gets the result of an early sync. A system may report a lost write only
	// once, so that result counts as much as the final one.
	syncing chan error
	err     error
}

func (s *sink) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if isBusy := s.syncing != nil && len(s.syncing) == 0; s.unsynced >= syncEvery && !isBusy {
		if err := s.await(); err != nil {
			return 0, err
		}
		result := make(chan error, 1)
		s.syncing, s.unsynced = result, 0
		go func() { result <- s.file.Sync() }()
	}
	n, err := s.file.Write(p)
	s.unsynced += n
	return n, s.output.failed(err)
}

// await lets any early sync end, and returns the failure of one.
func (s *sink) await() error {
	if s.syncing != nil {
		s.err, s.syncing = s.output.failed(<-s.syncing), nil
	}
	return s.err
}

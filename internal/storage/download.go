package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/retry"
)

const (
	blockSize, mostBlocks = 256 << 10, 8
	// mostResponses is for the passes and the large values that are read beside each other.
	mostResponses = 4
	// mostTries counts the tries in a row that bring no byte.
	mostTries = 10
)

var errChanged = errors.New("it was replaced while it was being read; run the command again")

// A passingError is a failure that another try may not meet.
type passingError struct{ error }

// persist calls try until it ends in anything but a passingError. A try that made progress does not count.
func persist(ctx context.Context, try func() (progress bool, err error)) error {
	var delay retry.Delay
	for failures := 1; ; failures++ {
		progress, err := try()
		if _, passing := errors.AsType[passingError](err); !passing {
			return err
		}
		if progress {
			failures, delay = 0, retry.Delay{}
			continue
		}
		if failures == mostTries {
			return fmt.Errorf("%w (tried %d times)", err, mostTries)
		}
		if !delay.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// An entry describes an object, or a prefix as a directory.
type entry struct {
	name          string
	size          int64
	modTime       time.Time
	isDir         bool
	etag, version string
	object        object // where it lies, if that is a bucket
}

func (e *entry) Name() string       { return e.name }
func (e *entry) Size() int64        { return e.size }
func (e *entry) ModTime() time.Time { return e.modTime }
func (e *entry) IsDir() bool        { return e.isDir }
func (e *entry) Sys() any           { return nil }

func (e *entry) Mode() fs.FileMode {
	if e.isDir {
		return fs.ModeDir | 0o700
	}
	return 0o600
}

// A download is one version of a remote file, which can be read at any offset. It keeps a few responses
// open, so that a pass in order takes one request, and asks again from where a response broke off.
type download struct {
	*io.SectionReader
	ctx    context.Context
	cancel context.CancelFunc
	path   string
	info   *entry
	// request returns the bytes from an offset to the end.
	request func(ctx context.Context, offset int64) (io.ReadCloser, error)

	mu        sync.Mutex
	blocks    []block    // the last used comes last
	responses []response // likewise
}

type block struct {
	offset int64
	data   []byte
}

type response struct {
	io.ReadCloser
	offset int64
}

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func newDownload(ctx context.Context, path string, info *entry, request func(context.Context, int64) (io.ReadCloser, error)) *download {
	d := &download{path: path, info: info, request: request}
	d.ctx, d.cancel = context.WithCancel(ctx)
	d.SectionReader = io.NewSectionReader(readerAtFunc(d.readWithin), 0, info.size)
	return d
}

func (d *download) Stat() (fs.FileInfo, error) { return d.info, nil }

func (d *download) Close() error {
	d.cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.responses {
		_ = r.Close() // it was only read
	}
	d.responses, d.blocks = nil, nil
	return nil
}

// readWithin is ReadAt for a range that lies within the file.
func (d *download) readWithin(p []byte, offset int64) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		data, err := d.block(at - at%blockSize)
		if err != nil {
			return n, readError(d.ctx, d.path, err)
		}
		n += copy(p[n:], data[at%blockSize:])
	}
	return n, nil
}

// readError hides the type of a cause, so that a lost connection never passes for a file that is cut short.
func readError(ctx context.Context, path string, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &fs.PathError{Op: "read", Path: path, Err: errors.New(cause.Error())}
}

func (d *download) block(offset int64) ([]byte, error) {
	var room []byte
	if i := slices.IndexFunc(d.blocks, func(b block) bool { return b.offset == offset }); i >= 0 {
		found := d.blocks[i]
		d.blocks = append(slices.Delete(d.blocks, i, i+1), found)
		return found.data, nil
	}
	if len(d.blocks) == mostBlocks {
		room, d.blocks = d.blocks[0].data[:0], slices.Delete(d.blocks, 0, 1)
	}
	size := int(min(blockSize, d.info.size-offset))
	data, filled := slices.Grow(room, size)[:size], 0
	err := persist(d.ctx, func() (bool, error) {
		n, err := d.fetch(data[filled:], offset+int64(filled))
		filled += n
		return n > 0, err
	})
	if err == nil {
		d.blocks = append(d.blocks, block{offset, data})
	}
	return data, err
}

func (d *download) fetch(p []byte, offset int64) (n int, err error) {
	r := response{offset: offset}
	if i := slices.IndexFunc(d.responses, func(r response) bool { return r.offset == offset }); i >= 0 {
		r = d.responses[i]
		d.responses = slices.Delete(d.responses, i, i+1)
	} else if r.ReadCloser, err = d.request(d.ctx, offset); err != nil {
		return 0, err
	}
	n, err = io.ReadFull(r, p)
	if r.offset += int64(n); err != nil || r.offset == d.info.size {
		_ = r.Close() // it was only read
	} else {
		d.keep(r)
	}
	if err != nil {
		return n, passingError{fmt.Errorf("the download broke off at byte %d: %w", r.offset, err)}
	}
	return n, nil
}

func (d *download) keep(r response) {
	if d.responses = append(d.responses, r); len(d.responses) > mostResponses {
		_ = d.responses[0].Close() // it was only read
		d.responses = slices.Delete(d.responses, 0, 1)
	}
}

// checkRange refuses a response that is not the rest of the file from offset on.
func checkRange(contentRange string, offset, size int64) error {
	if want := fmt.Sprintf("bytes %d-%d/%d", offset, size-1, size); contentRange != want && (contentRange != "" || offset > 0) {
		return fmt.Errorf("the server sent the range %.80q in place of %q", contentRange, want)
	}
	return nil
}

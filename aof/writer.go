package aof

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"
)

// An FsyncPolicy says when appends reach the disk. Under each of them an append
// has reached the kernel when it returns, and so survives the end of the process.
type FsyncPolicy int

// The policies, as in the servers' appendfsync.
const (
	// FsyncAlways returns from an append once it is on the disk. Concurrent
	// appends share one fsync.
	FsyncAlways FsyncPolicy = iota
	// FsyncEverySec syncs once a second, and appends do not wait for it.
	FsyncEverySec
	// FsyncNo leaves syncing to the system, Sync and Close.
	FsyncNo
)

var fsyncNames = []string{"always", "everysec", "no"}

func (p FsyncPolicy) valid() bool { return p >= FsyncAlways && p <= FsyncNo }

func (p FsyncPolicy) String() string {
	if !p.valid() {
		return fmt.Sprintf("FsyncPolicy(%d)", int(p))
	}
	return fsyncNames[p]
}

// ParseFsyncPolicy reads "always", "everysec" or "no".
func ParseFsyncPolicy(name string) (FsyncPolicy, error) {
	i := slices.Index(fsyncNames, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("%q is not an fsync policy; use always, everysec or no", name)
	}
	return FsyncPolicy(i), nil
}

// ErrClosed is returned by a Writer or Store after Close.
var ErrClosed = errors.New("the AOF is closed")

// WriterOptions set up a Writer. The zero value is the safest.
type WriterOptions struct {
	Fsync FsyncPolicy
	// Timestamps dates the commands to the second, which lets an AOF be read up to
	// a point in time. Servers before Redis 7 refuse such an AOF.
	Timestamps bool
}

func (o WriterOptions) check() error {
	if !o.Fsync.valid() {
		return fmt.Errorf("%v is not an fsync policy", o.Fsync)
	}
	return nil
}

// maxScratch bounds the memory that one huge append leaves with a Writer.
const maxScratch = 1 << 20

// A Writer appends commands to an AOF. It is safe for concurrent use.
//
// A failed write or fsync ends it: every later call returns that error, since
// the kernel may have dropped the data that a second try would claim to save.
type Writer struct {
	opts    WriterOptions
	stop    chan struct{}
	stopped sync.WaitGroup

	mu       sync.Mutex
	synced   sync.Cond // signals the end of an fsync
	out      io.Writer
	fsync    func() error // nil if out has none
	syncing  bool
	waiting  int // callers that need the file to themselves
	closed   bool
	err      error
	appended int64
	durable  int64
	size     int64  // of out
	db       int    // selected in out, or -1 if that is not known
	second   int64  // of the last timestamp in out
	late     int64  // the notBefore of that timestamp
	mark     string // the mark at the end of out, if one is there
	single   Batch
	scratch  []byte
}

// NewWriter returns a Writer that appends to w, which must be empty or end after
// a whole command or RDB. Unless the policy is FsyncNo, w must have a Sync
// method, as an *os.File has. Making a new file's name durable, and closing w,
// are left to the caller; a [Store] does both.
func NewWriter(w io.Writer, opts WriterOptions) (*Writer, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	fsync := syncMethod(w)
	if fsync == nil && opts.Fsync != FsyncNo {
		return nil, fmt.Errorf("the fsync policy %q needs a file; use FsyncNo for a pipe or buffer", opts.Fsync)
	}
	writer := newWriter(opts)
	writer.use(w, fsync, 0)
	return writer, nil
}

func syncMethod(w io.Writer) func() error {
	if f, ok := w.(fs.File); ok {
		if info, err := f.Stat(); err == nil && !info.Mode().IsRegular() {
			return nil
		}
	}
	if f, ok := w.(interface{ Sync() error }); ok {
		return f.Sync
	}
	return nil
}

func newWriter(opts WriterOptions) *Writer {
	w := &Writer{opts: opts, stop: make(chan struct{})}
	w.synced.L = &w.mu
	if opts.Fsync == FsyncEverySec {
		w.stopped.Go(func() {
			every(time.Second, w.stop, func() { _ = w.Sync() }) // a failure sticks, for the next call to report
		})
	}
	return w
}

func every(interval time.Duration, stop <-chan struct{}, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-stop:
			return
		}
	}
}

// use directs later appends to out, which has size bytes.
func (w *Writer) use(out io.Writer, fsync func() error, size int64) {
	w.out, w.fsync, w.size, w.db, w.second = out, fsync, size, -1, 0
}

// Append appends one command for a database, and returns as the policy says.
func (w *Writer) Append(db int, args ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.single.Reset()
	w.single.AddStrings(db, args...)
	err := w.write(&w.single)
	if cap(w.single.buf) > maxScratch {
		w.single = Batch{}
	}
	if err != nil {
		return err
	}
	return w.await(w.appended)
}

// AppendBatch appends a batch with nothing of other appends in between, and
// returns as the policy says. It does not change the batch.
func (w *Writer) AppendBatch(b *Batch) error {
	n, err := w.Submit(b)
	if err != nil {
		return err
	}
	return w.Wait(n)
}

// Submit is the first half of AppendBatch: it hands the batch to the kernel and
// returns the number of the append, counted from 1. A program that orders its
// changes by a lock calls Submit under the lock and Wait after it, so that its
// writers can share an fsync.
func (w *Writer) Submit(b *Batch) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.write(b); err != nil {
		return 0, err
	}
	return w.appended, nil
}

// Wait returns once append n is as durable as the policy promises.
func (w *Writer) Wait(n int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.await(min(n, w.appended))
}

// Sync returns once every earlier append is on the disk, whatever the policy.
func (w *Writer) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	return w.syncUpTo(w.appended)
}

// Durable returns how many appends are known to be on the disk.
func (w *Writer) Durable() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.durable
}

// Close syncs what has been appended and ends the Writer.
func (w *Writer) Close() error {
	w.mu.Lock()
	err := w.quiesce()
	if !w.closed {
		w.closed = true
		close(w.stop)
	}
	w.fail(ErrClosed)
	w.mu.Unlock()
	w.stopped.Wait()
	return err
}

// The methods below need w.mu.

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *Writer) write(b *Batch) error {
	if w.err != nil {
		return w.err
	}
	if err := b.check(); err != nil || len(b.buf) == 0 {
		return err
	}
	p := w.scratch[:0]
	if b.commands > 0 {
		if w.opts.Timestamps {
			// As on a server, time does not run backwards within a file.
			if now := max(time.Now().Unix(), w.second); now > w.second || b.notBefore != w.late {
				p, w.second, w.late = appendLate(AppendTimestamp(p, now), b.notBefore), now, b.notBefore
			}
		}
		if w.db != b.firstDB {
			p = appendSelect(p, b.firstDB)
		}
		w.db = b.lastDB
	}
	if len(p) > 0 && len(b.buf) <= maxScratch {
		w.scratch = append(p, b.buf...)
		w.put(w.scratch)
	} else {
		w.put(p)
		w.put(b.buf)
	}
	if w.err == nil {
		w.appended++
		w.mark = b.mark
	}
	return w.err
}

func (w *Writer) put(p []byte) {
	if w.err != nil || len(p) == 0 {
		return
	}
	n, err := w.out.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	w.size += int64(n)
	w.fail(err)
}

func (w *Writer) await(n int64) error {
	if w.opts.Fsync != FsyncAlways {
		return nil
	}
	return w.syncUpTo(n)
}

// syncUpTo lets go of the lock during an fsync. Those who append meanwhile wait
// for it to end, and then one of them syncs for all.
func (w *Writer) syncUpTo(n int64) error {
	for w.durable < n && w.fsync != nil {
		switch {
		case w.syncing || w.waiting > 0:
			w.synced.Wait()
		case w.err != nil:
			return w.err
		default:
			covered, fsync := w.appended, w.fsync
			w.syncing = true
			w.mu.Unlock()
			err := fsync()
			w.mu.Lock()
			w.syncing = false
			w.finishSync(covered, err)
		}
	}
	return nil
}

func (w *Writer) finishSync(covered int64, err error) {
	if err == nil {
		w.durable = covered
	}
	w.fail(err)
	w.synced.Broadcast()
}

// quiesce returns with everything synced and no fsync under way, so that the
// file can be closed or changed before the lock is released.
func (w *Writer) quiesce() error {
	w.waiting++
	for w.syncing {
		w.synced.Wait()
	}
	w.waiting--
	w.synced.Broadcast()
	if w.err == nil && w.durable < w.appended && w.fsync != nil {
		w.finishSync(w.appended, w.fsync())
	}
	return w.err
}

package rdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

const (
	saveCheckInterval = 100 * time.Millisecond
	saveRetryDelay    = 5 * time.Second
)

var (
	// ErrSaving is the result of a background save asked for during another save.
	ErrSaving = errors.New("an RDB is being saved already")
	// ErrWritesStopped is wrapped, with its cause, by the error of [Saver.Writable].
	ErrWritesStopped = errors.New("writes are refused until an RDB can be saved")

	errSaverClosed = errors.New("the saver is closed")
)

// A SaveRule asks for an RDB once both its time has passed and its number of
// changes has been made since the last one.
type SaveRule struct {
	After   time.Duration
	Changes int64
}

// ParseSaveRules reads the servers' save setting: pairs of seconds and changes,
// as in "900 1 300 10". An empty text has no rules.
func ParseSaveRules(text string) ([]SaveRule, error) {
	var rules []SaveRule
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		if len(pair) < 2 {
			return nil, fmt.Errorf("save rules %q: %q needs a number of changes after it", text, pair[0])
		}
		seconds, err := strconv.ParseInt(pair[0], 10, 64)
		if err != nil || seconds < 1 || seconds > int64(math.MaxInt64/time.Second) {
			return nil, fmt.Errorf("save rules %q: %q is not a number of seconds from 1 up", text, pair[0])
		}
		changes, err := strconv.ParseInt(pair[1], 10, 64)
		if err != nil || changes < 0 {
			return nil, fmt.Errorf("save rules %q: %q is not a number of changes", text, pair[1])
		}
		rules = append(rules, SaveRule{time.Duration(seconds) * time.Second, changes})
	}
	return rules, nil
}

// SaverOptions set up a Saver. The zero value saves only when asked.
type SaverOptions struct {
	// Rules start a background save when any of them is met. After a failure the
	// next try waits five seconds.
	Rules []SaveRule
	// AllowWritesAfterFailure is stop-writes-on-bgsave-error no.
	AllowWritesAfterFailure bool
	// OnSave, if set, is told how each save that a rule started has ended.
	OnSave func(error)

	fs fsys.FS
}

// A Saver keeps an RDB file up to date with a program's data. The file,
// readable by its owner alone, is replaced only by one that has been synced and
// read back whole. A Saver is safe for concurrent use.
type Saver struct {
	path     string
	snapshot func(io.Writer) error
	opts     SaverOptions

	closing    context.Context
	startClose context.CancelFunc
	background sync.WaitGroup
	turn       chan struct{} // holds a token during a save

	mu       sync.Mutex
	changes  int64
	savedAt  time.Time
	failure  error // of a background save, until any save succeeds
	failedAt time.Time
}

// NewSaver returns a Saver of the file at path, whose directory must exist.
// Each save calls snapshot, perhaps on another goroutine, to write the data as
// it is at one moment; see [NewWriter].
func NewSaver(path string, snapshot func(io.Writer) error, opts SaverOptions) (*Saver, error) {
	if opts.fs == nil {
		opts.fs = fsys.OS{}
	}
	if slices.ContainsFunc(opts.Rules, func(r SaveRule) bool { return r.After <= 0 || r.Changes < 0 }) {
		return nil, errors.New("a save rule needs a time above zero, and changes from zero up")
	}
	opts.Rules = slices.Clone(opts.Rules)
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := (fsys.Disk{}).Stat(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if info, err := (fsys.Disk{}).Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a plain file", path)
	}
	s := &Saver{path: path, snapshot: snapshot, opts: opts, turn: make(chan struct{}, 1), savedAt: time.Now()}
	s.closing, s.startClose = context.WithCancel(context.Background())
	if len(opts.Rules) > 0 {
		s.background.Go(s.saveByRules)
	}
	return s, nil
}

// Writable returns nil if the program may change its data. After a background
// save has failed, it returns [ErrWritesStopped] until a save succeeds.
func (s *Saver) Writable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil || s.opts.AllowWritesAfterFailure {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrWritesStopped, s.failure)
}

// Changed counts n changes towards the rules. Call it after making them.
func (s *Saver) Changed(n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes += n
}

// Unsaved returns the number of changes that the file may lack.
func (s *Saver) Unsaved() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes
}

// Save returns once a new RDB is on the disk. It waits for any save that is
// under way, since that one may hold older data.
func (s *Saver) Save(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.closing.Err() != nil {
		return errSaverClosed
	}
	return s.save(ctx)
}

// SaveInBackground starts a save and returns at once. The channel gets the
// result, and need not be read.
func (s *Saver) SaveInBackground() <-chan error {
	result := make(chan error, 1)
	select {
	case s.turn <- struct{}{}:
		go func() {
			err := s.saveInBackground()
			<-s.turn
			result <- err
		}()
	default:
		result <- ErrSaving
	}
	return result
}

// Close stops any background save. If there are rules and unsaved changes, it
// then saves once more, as a server does when it shuts down. Do not call it while
// holding a lock that the snapshot function takes, nor from OnSave.
func (s *Saver) Close() error {
	s.startClose()
	s.background.Wait()
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if len(s.opts.Rules) == 0 || s.Unsaved() == 0 {
		return nil
	}
	return s.save(context.Background())
}

func (s *Saver) saveInBackground() error {
	if s.closing.Err() != nil {
		return errSaverClosed
	}
	err := s.save(s.closing)
	if err != nil && s.closing.Err() == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure, s.failedAt = err, time.Now()
	}
	return err
}

func (s *Saver) save(ctx context.Context) error {
	covered := s.Unsaved() // later changes may miss this RDB
	err := publish.OwnFile(s.opts.fs, s.path, 0o600).WriteFile(ctx, s.snapshot, func(temp string) error {
		if err := readBack(ctx, temp); err != nil {
			return fmt.Errorf("reading back the new RDB for %q: %w", s.path, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes -= covered
	s.savedAt, s.failure = time.Now(), nil
	return nil
}

func readBack(ctx context.Context, path string) error {
	f, err := fsys.Disk{}.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	r, err := NewReader(f)
	if err != nil {
		return err
	}
	return r.Verify(ctx)
}

// Verify reads to the end of the RDB, decoding every value, and returns nil
// if all of it is sound. It does not look for a key that is there twice.
func (r *Reader) Verify(ctx context.Context) error {
	for ctx.Err() == nil {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && e.Kind == KindKey {
			err = e.Value.Check()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *Saver) saveByRules() {
	ticker := time.NewTicker(saveCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.closing.Done():
			return
		case <-ticker.C:
		}
		if !s.due() {
			continue
		}
		if err := <-s.SaveInBackground(); s.opts.OnSave != nil && !errors.Is(err, ErrSaving) && s.closing.Err() == nil {
			s.opts.OnSave(err)
		}
	}
}

func (s *Saver) due() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		// With writes refused, the changes that a rule waits for might never come.
		return time.Since(s.failedAt) >= saveRetryDelay
	}
	return slices.ContainsFunc(s.opts.Rules, func(r SaveRule) bool {
		return s.changes >= r.Changes && time.Since(s.savedAt) >= r.After
	})
}

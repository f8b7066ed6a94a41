package aof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	rewriteCheckInterval = 100 * time.Millisecond
	minRewriteDelay      = time.Minute
	maxRewriteDelay      = time.Hour
)

// ErrRewriting is returned by Rewrite while another rewrite is under way.
var ErrRewriting = errors.New("the AOF is being rewritten already")

// A StateFunc gives the caller's data for a rewrite. It must hold back its own
// appends, call cut once, freeze or copy its data, and then let appends go on.
// The function that it returns writes that data as an RDB, taking as long as
// it needs. Expired keys belong in it, since a later command may extend them.
//
// The RDB replaces exactly the commands that were appended before cut.
type StateFunc func(cut func() error) (snapshot func(io.Writer) error, err error)

// Rewrite replaces the files of the AOF by an RDB from StoreOptions.State,
// while other goroutines go on appending. The old files are removed only after
// the RDB has been read back whole and a durable manifest names it.
// If writing the RDB fails, the AOF stays as complete as it was, and usable.
func (s *Store) Rewrite(ctx context.Context) error { return access{}.RewriteFrom(ctx, s, s.opts.State) }

// access has the methods that only this module's own packages may call.
type access struct{}

func init() { private.Offer[private.Stores[Store, StateFunc, Batch]](access{}) }

func (access) RewriteFrom(ctx context.Context, s *Store, state StateFunc) error {
	switch {
	case state == nil:
		return errors.New("a rewrite needs a StateFunc")
	case s.closing.Err() != nil:
		return ErrClosed
	case !s.rewriting.TryLock():
		return ErrRewriting
	}
	defer s.rewriting.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()

	var c cutPoint
	snapshot, err := state(func() error { return s.cut(&c) })
	if err = cmp.Or(err, c.err); err != nil {
		return err
	}
	if c.base.Name == "" || snapshot == nil {
		return errors.New("a StateFunc must call cut and return an RDB")
	}
	size, err := s.writeBase(ctx, c.base, snapshot)
	if err != nil {
		return err
	}
	obsolete, err := s.adoptBase(c, size)
	if err != nil {
		return err
	}
	return s.remove(obsolete)
}

// writeBase publishes a base if it reads back as one sound RDB, and returns its size.
func (s *Store) writeBase(ctx context.Context, base ManifestEntry, snapshot func(io.Writer) error) (size int64, err error) {
	err = publish.OwnFile(s.opts.fs, s.path(base.Name), s.perm).WriteFile(ctx, snapshot, func(temp string) (err error) {
		if size, err = verifyBase(ctx, temp); err != nil {
			return fmt.Errorf("reading back the new base: %w", err)
		}
		return nil
	})
	return size, err
}

func verifyBase(ctx context.Context, path string) (int64, error) {
	f, err := fsys.Disk{}.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	r, err := rdb.NewReader(f)
	if err == nil {
		err = r.Verify(ctx)
	}
	if err != nil {
		return 0, err
	}
	if r.Traits().TrailingBytes > 0 {
		return 0, &FormatError{Offset: r.Offset(), Err: errors.New("bytes follow the end of the RDB")}
	}
	return r.Offset(), nil
}

// reset needs s.mu. It goes by the names of the files, since the manifest may be damaged.
func (s *Store) reset(ctx context.Context, snapshot func(io.Writer) error) error {
	files, err := fsys.Disk{}.ReadDir(s.dir)
	if err != nil {
		return err
	}
	entries := []ManifestEntry{s.nextFile(Base)}
	for _, file := range files {
		if s.isAOFFileName(file.Name()) {
			entries = append(entries, ManifestEntry{Name: file.Name(), Seq: 1, Type: History})
		}
	}
	if s.sealedSize, err = s.writeBase(ctx, entries[0], snapshot); err != nil {
		return err
	}
	s.rewriteSize = s.sealedSize
	if err := s.setManifest(entries); err != nil {
		return err
	}
	if err := s.remove(s.obsolete()); err != nil {
		return err
	}
	return s.rotate()
}

func (s *Store) isAOFFileName(name string) bool {
	return aofname.Prefix(name) == s.opts.Prefix && name != s.opts.manifestName()
}

// A cutPoint is where a rewrite divides the AOF.
type cutPoint struct {
	base  ManifestEntry // to be written
	parts int           // how many live files it replaces
	size  int64         // of those files
	err   error
}

func (s *Store) cut(c *cutPoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.err != nil || c.base.Name != "" {
		c.err = cmp.Or(c.err, errors.New("a StateFunc must call cut only once"))
		return c.err
	}
	if c.err = s.rotate(); c.err != nil {
		return c.err
	}
	c.parts, c.size = len(s.manifest.Live())-1, s.sealedSize
	for seq := s.lastSeq(Base) + 1; c.base.Name == "" || s.isLive(c.base.Name); seq++ {
		c.base = s.opts.entry(Base, seq)
	}
	return nil
}

// adoptBase lists the replaced files as history, so that they are still removed
// if a crash comes first. It returns their names.
func (s *Store) adoptBase(c cutPoint, size int64) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, s.err
	}
	entries := s.manifest.Live()
	for i := range c.parts {
		entries[i].Type = History
	}
	if err := s.setManifest(slices.Insert(entries, 0, c.base)); err != nil {
		return nil, err
	}
	s.sealedSize += size - c.size
	s.rewriteSize = s.sealedSize + s.size
	return s.obsolete(), nil
}

// obsolete needs s.mu. It does not trust an edited manifest to keep history apart
// from what is still needed.
func (s *Store) obsolete() (names []string) {
	for _, e := range s.manifest.ofType(History) {
		if !s.isLive(e.Name) && s.isAOFFileName(e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

func (s *Store) remove(names []string) error {
	for _, name := range names {
		if err := s.opts.fs.RemoveAll(s.path(name)); err != nil {
			return err
		}
	}
	return nil
}

func (access) RewriteDue(s *Store) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := s.sealedSize + s.size
	growth := size*100/max(s.rewriteSize, 1) - 100
	return s.err == nil && s.opts.RewritePercentage > 0 && size > s.opts.RewriteMinSize && growth >= int64(s.opts.RewritePercentage)
}

// rewriteWhenDue backs off after a failure, because every try adds a file.
func (s *Store) rewriteWhenDue() {
	var (
		delay     time.Duration
		notBefore time.Time
	)
	every(rewriteCheckInterval, s.closing.Done(), func() {
		if time.Now().Before(notBefore) || !(access{}).RewriteDue(s) {
			return
		}
		err := s.Rewrite(s.closing)
		switch {
		case err == nil:
			delay = 0
		case errors.Is(err, ErrRewriting) || s.closing.Err() != nil:
			return
		default:
			delay = min(max(2*delay, minRewriteDelay), maxRewriteDelay)
		}
		notBefore = time.Now().Add(delay)
		if s.opts.OnRewrite != nil {
			s.opts.OnRewrite(err)
		}
	})
}

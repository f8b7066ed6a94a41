package aof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

// ErrLocked is the cause of a failure to open a directory that another Store,
// or a server, is writing to.
var ErrLocked error

// StoreOptions set up a Store. The zero value syncs every append and never rewrites.
type StoreOptions struct {
	WriterOptions
	// Prefix starts the name of every file, as appendfilename does. The default
	// is [DefaultPrefix].
	Prefix string
	// State gives the data for a rewrite. Without it there are none.
	State StateFunc
	// RewritePercentage is the growth since the last rewrite that starts another,
	// as in auto-aof-rewrite-percentage. The default is 100; a negative value
	// turns automatic rewrites off.
	RewritePercentage int
	// RewriteMinSize is the size in bytes that the AOF must pass before an
	// automatic rewrite. The default is 64 MiB.
	RewriteMinSize int64
	// OnRewrite, if set, is told how each automatic rewrite ended. After a failure
	// the next waits a minute, and twice as long each time, up to an hour.
	OnRewrite func(error)

	fs fsys.FS
}

func (o StoreOptions) withDefaults() (StoreOptions, error) {
	o.Prefix = cmp.Or(o.Prefix, DefaultPrefix)
	o.RewritePercentage = cmp.Or(o.RewritePercentage, 100)
	o.RewriteMinSize = cmp.Or(o.RewriteMinSize, 64<<20)
	if o.fs == nil {
		o.fs = fsys.OS{}
	}
	if !isFileName(o.Prefix) {
		return o, fmt.Errorf("the prefix %q is not a plain file name", o.Prefix)
	}
	return o, o.check()
}

func (o StoreOptions) manifestName() string { return o.Prefix + ManifestSuffix }

func (o StoreOptions) entry(t PartType, seq int64) ManifestEntry {
	kind := aofname.Incr
	if t == Base {
		kind = aofname.BaseRDB
	}
	return ManifestEntry{Name: aofname.File(o.Prefix, seq, kind), Seq: seq, Type: t}
}

// A Store is a multi-part AOF that is open for appending. Its directory is at
// every moment one that Redis 7 or later, Valkey and [Open] can load.
// It is safe for concurrent use.
type Store struct {
	*Writer
	dir      string
	opts     StoreOptions
	perm     fs.FileMode
	lock     io.Closer
	recovery Recovery

	closing     context.Context
	startClose  context.CancelFunc
	autoRewrite sync.WaitGroup
	rewriting   sync.Mutex

	// Writer.mu guards the rest.
	file        fsys.File
	manifest    Manifest
	sealedSize  int64 // of the live files before the last
	rewriteSize int64 // of the AOF after the last rewrite
}

// OpenStore opens the AOF in dir for appending, or starts an empty one, readable
// by its owner alone, if dir is empty or missing. It reads the whole AOF first.
// A torn end, or NUL bytes at the end, as a crash leaves them, are cut off; any
// other damage is an error and changes nothing.
//
// To load the data, call [Open] on dir before the first append.
func OpenStore(dir string, opts StoreOptions) (*Store, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := opts.fs.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return startStore(dir, opts, (*Store).resume)
}

// ResetStore starts the AOF in dir afresh from the RDB that base writes, as
// a replica does after a full sync. The directory must exist. Once the RDB
// has been read back whole, it replaces in one step any AOF there that has the
// same prefix, even a damaged one. If mark is not empty, the new AOF starts with
// it; see [Batch.Mark].
func ResetStore(ctx context.Context, dir string, base func(io.Writer) error, mark string, opts StoreOptions) (*Store, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if mark != "" {
		if err := checkMark(mark); err != nil {
			return nil, err
		}
	}
	return startStore(dir, opts, func(s *Store) error {
		s.mark, s.recovery.Mark = mark, mark
		return s.reset(ctx, base)
	})
}

// startStore locks dir and has prepare open the last file.
func startStore(dir string, opts StoreOptions, prepare func(*Store) error) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if server, err := publish.FindServer(dir); err != nil {
		return nil, err
	} else if server != "" {
		return nil, fmt.Errorf("%q is in use by %s: %w", dir, server, ErrLocked)
	}
	lock, err := opts.fs.Lock(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{Writer: newWriter(opts.WriterOptions), dir: dir, opts: opts, perm: 0o600, lock: lock}
	s.closing, s.startClose = context.WithCancel(context.Background())
	s.mu.Lock()
	err = prepare(s)
	s.mu.Unlock()
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	if opts.State != nil {
		s.autoRewrite.Go(s.rewriteWhenDue)
	}
	return s, nil
}

// Rotate syncs the current file and directs later appends to a new one.
// Appends wait meanwhile.
func (s *Store) Rotate() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rotate()
}

// Close stops any rewrite, syncs the AOF and releases the directory. Do not call
// it while holding a lock that the StateFunc takes, nor from OnRewrite.
func (s *Store) Close() error {
	s.startClose()
	s.autoRewrite.Wait()
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	err := s.Writer.Close()
	if s.file != nil {
		err = cmp.Or(err, s.file.Close())
	}
	if s.lock != nil {
		err = cmp.Or(err, s.lock.Close())
	}
	s.file, s.lock = nil, nil
	return err
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// The methods below need s.mu.

// rotate syncs before it names a new file, because a loader forgives a torn end
// only in the last one.
func (s *Store) rotate() error {
	if err := s.quiesce(); err != nil {
		return err
	}
	part := s.nextFile(Incremental)
	// The mark is repeated so that it outlives the files that a rewrite removes.
	head := appendMark(nil, s.mark)
	if err := publish.OwnFile(s.opts.fs, s.path(part.Name), s.perm).WriteFile(context.Background(), publish.Bytes(head, nil), nil); err != nil {
		return err
	}
	if err := s.setManifest(append(s.manifest.Live(), part)); err != nil {
		return err
	}
	s.fail(s.appendTo(part, int64(len(head))))
	return s.err
}

// nextFile steps over any file that the manifest does not list, which could be
// the only copy of something.
func (s *Store) nextFile(t PartType) ManifestEntry {
	for seq := s.lastSeq(t) + 1; ; seq++ {
		part := s.opts.entry(t, seq)
		if _, err := (fsys.Disk{}).Lstat(s.path(part.Name)); err != nil {
			return part
		}
	}
}

func (s *Store) lastSeq(t PartType) (seq int64) {
	for _, e := range s.manifest.ofType(t) {
		seq = e.Seq
	}
	return seq
}

func (s *Store) appendTo(part ManifestEntry, size int64) error {
	file, err := s.opts.fs.Append(s.path(part.Name))
	if err != nil {
		return err
	}
	old := s.file
	s.file, s.sealedSize = file, s.sealedSize+s.size
	s.use(file, file.Sync, size)
	if old == nil {
		return nil
	}
	return old.Close()
}

// setManifest ends the Store if it fails, since either manifest may then be the
// one that a restart finds.
func (s *Store) setManifest(entries []ManifestEntry) error {
	next := Manifest{Entries: entries}
	out := publish.OwnFile(s.opts.fs, s.path(s.opts.manifestName()), s.perm)
	s.fail(out.WriteFile(context.Background(), publish.Bytes(next.MarshalText()), nil))
	if s.err == nil {
		s.manifest = next
	}
	return s.err
}

func (s *Store) isLive(name string) bool {
	return slices.ContainsFunc(s.manifest.Live(), func(e ManifestEntry) bool { return e.Name == name })
}

// Package source is the one way to open a SOURCE. It recognises by content an
// RDB, an AOF in any layout, typed commands or JSON lines, plain or compressed, from a
// path, a pipe or a tar archive, and turns each into passes over entries.
package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/codec/filekind"
	"github.com/rdbtool/rdbtool/internal/codec/frame"
	"github.com/rdbtool/rdbtool/internal/codec/inline"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

// Stdin is the name of standard input.
const Stdin = storage.Standard

// Kind is the form of a source.
type Kind uint8

// The kinds.
const (
	RDB Kind = iota + 1
	AOF
	JSONLines
)

// Format returns its name in JSON reports.
func (k Kind) Format() display.Format {
	return [...]display.Format{"", "snapshot", "log", "JSON lines"}[k]
}

func (k Kind) String() string { return k.Format().String() }

// An Error says why what a path holds cannot be used.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%q: %v", e.Path, e.Err) }

// Is makes it an error about the data.
func (*Error) Is(target error) bool { return target == fault.ErrData }

func (e *Error) Unwrap() error { return e.Err }

// Options say what a command needs of a source.
type Options struct {
	Stdin  io.Reader
	Events *events.Sink
	// Rereads is set if there may be several passes, so that a pipe must be kept.
	Rereads bool
	// MayGuess is set by a caller that passes any failure to [Data.Reconsider].
	MayGuess bool
	// NeedAllFiles refuses one file of a multi-part AOF.
	NeedAllFiles bool
	// AsAOF takes an RDB as an AOF with no commands, and refuses JSON lines.
	// It takes the AOF of a data directory, and leaves Source.Unlisted to the caller.
	AsAOF bool
	// MeansAOF takes the AOF of a data directory, whatever its RDB holds.
	MeansAOF bool
	// ReportsHiddenRDB leaves Source.HiddenRDB to the caller.
	ReportsHiddenRDB bool
	// CopyServer is nil if the source cannot be a URL.
	CopyServer CopyServer
	// Keys, if it is set, has the only keys that are asked of a server.
	Keys [][]byte
}

// A Source is an open SOURCE.
type Source struct {
	// Path is the file or AOF directory that is read, or Stdin.
	Path string
	Kind Kind
	// Tree is the disk or the archive that it lies in, and Location what was found there.
	Tree     fsys.Tree
	Location Location
	// Compression is "gzip", "zstd", "tar" for what lies plain in any archive, or empty.
	Compression string
	// Size is the bytes that it takes where it lies, and ModTime its date. They are zero for a pipe.
	Size    int64
	ModTime time.Time
	// AOF is set for an AOF.
	AOF *aof.Log
	// CutShort is set by OpenBytes if damage to the compression hides the rest of the bytes.
	CutShort bool
	// IsBase is set by OpenBytes if it took the first file of an AOF directory, and NamedBase if it was given a base file.
	IsBase, NamedBase bool
	// Unlisted is set if a file with later writes lies beside those of the manifest.
	Unlisted error
	// HiddenRDB is set if the AOF of a data directory may not stand for its RDB.
	HiddenRDB *HiddenRDBError
	// Unrecognised is set by OpenFiles for a file that nothing marks as an RDB or an AOF.
	Unrecognised error
	// Shards is set if many files are one source. Each is then a source too, and of the fields above
	// the whole has only the path, tree, kind, size and date. Slots are those of a shard, if they are known.
	Shards []*Source
	Slots  []shards.Range
	// IsServer is set for a copy of a running server, whose Path is its URL with no login.
	IsServer bool

	mayGuess bool
	// joinedPaths has those of the sources that were given to Join.
	joinedPaths []string
	members     []member
	archive     *storage.Archive
	events      *events.Sink
	// stored has the bytes, if they can be read again; storedAs is their compression.
	stored   *io.SectionReader
	storedAs string
	// unread is a pass that was started to look at the first bytes.
	unread  *stream
	head    []byte
	closers []io.Closer
	// lines is set if the source held typed commands, and stored now has them as an AOF.
	lines *inline.Lines
}

// Open opens a source, which stays tied to ctx.
func Open(ctx context.Context, path string, options Options) (*Source, error) {
	s := &Source{events: options.Events, mayGuess: options.MayGuess}
	var err error
	if IsServerURL(path) {
		err = s.openServer(ctx, path, options)
	} else if err = s.find(ctx, path, options.Stdin); err == nil && s.members != nil {
		err = s.openMembers(ctx, options)
	} else if err == nil {
		err = s.open(options)
	}
	if err == nil {
		err = s.refuseHiddenRDB(ctx, path, options)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Location.announce(s.events)
	if s.AOF != nil {
		meter(s.AOF, s.events)
	}
	return s, nil
}

// find settles what a path stands for, and opens that if it is one file.
func (s *Source) find(ctx context.Context, path string, stdin io.Reader) error {
	s.Tree = storage.TreeOf(ctx, path)
	path, err := newest(s.Tree, path, s.events)
	if err != nil {
		return err
	}
	outer := outermostFile(s.Tree, path)
	if err := s.goTo(ctx, outer, stdin); err != nil {
		return err
	}
	if !storage.IsTar(s.head) {
		if outer != path {
			return &fs.PathError{Op: "open", Path: path, Err: syscall.ENOTDIR}
		}
		return nil
	}
	file, err := s.keep()
	if damage, ok := errors.AsType[*Error](err); ok {
		return storage.DamagedArchive(s.Path, damage.Err)
	} else if err != nil {
		return err
	}
	s.stored, s.head = nil, nil
	if s.archive, err = storage.ReadArchive(ctx, s.Path, file); err != nil {
		return err
	}
	s.Tree = s.archive
	if outer == path {
		path = s.archive.Start(isDataName)
	}
	err = s.goTo(ctx, path, nil)
	s.Compression = cmp.Or(s.Compression, "tar")
	if outer == Stdin {
		s.Path = Stdin
	}
	return err
}

// outermostFile returns the file that path leads through, as it does into an archive, or else path.
func outermostFile(tree fsys.Tree, path string) string {
	for outer := path; outer != fsys.Dir(outer); outer = fsys.Dir(outer) {
		if info, err := tree.Stat(outer); err == nil && info.Mode().IsRegular() {
			return outer
		} else if err == nil {
			break
		}
	}
	return path
}

func (s *Source) goTo(ctx context.Context, path string, stdin io.Reader) (err error) {
	if s.members, err = findMembers(s.Tree, path); s.members != nil || err != nil {
		s.Path, s.Location, s.Compression = path, Location{Path: path}, ""
		return err
	}
	return s.goToOne(ctx, path, stdin)
}

func (s *Source) goToOne(ctx context.Context, path string, stdin io.Reader) (err error) {
	if s.Location, err = locate(s.Tree, path); err != nil {
		return err
	}
	s.Path, s.Compression = s.Location.Path, ""
	if s.isAOFDir() {
		return nil
	}
	return s.openBytes(ctx, stdin)
}

func (s *Source) isAOFDir() bool { return IsAOFDir(s.Tree, s.Location.Path) }

func (s *Source) open(options Options) (err error) {
	if s.isAOFDir() {
		return s.openAOFDir(options)
	}
	if err := s.checkAOFFile(options.NeedAllFiles); err != nil {
		return err
	}
	name := filepath.Base(s.Location.Path)
	if isTyped(s.head, name) {
		if err := s.convertTyped(); err != nil {
			return err
		}
	}
	if s.Kind, err = sniff(s.head, name, options.AsAOF); err != nil {
		return &Error{s.Path, err}
	}
	if s.Kind == JSONLines && options.AsAOF {
		return &Error{s.Path, errors.New("this is JSON lines, not an AOF")}
	}
	if frame.IsWrapped(s.head) { // a whole block must be there before the header can be read
		if _, err := s.keep(); err != nil {
			return err
		}
	}
	// Only an RDB can be read in one pass as it comes.
	streams := s.Kind == RDB && !options.AsAOF && !s.writtenInAOF()
	if s.unread != nil && (streams || s.Kind == JSONLines && s.stored != nil) && (s.stored != nil || !options.Rereads) {
		return nil
	}
	file, err := s.keep()
	if err != nil || s.Kind == JSONLines {
		return err
	}
	if s.Kind == RDB && !options.AsAOF {
		if isAOF, err := hasCommands(file, name); !isAOF || err != nil {
			return err
		}
	}
	s.Kind = AOF
	if s.AOF, err = aof.NewLog(s.Path, file, file.Size()); err == nil {
		s.AOF.Parts[0].ModTime = s.ModTime
	}
	return err
}

// startRDB returns a reader that is good for the header alone.
func (s *Source) startRDB() (*rdb.Reader, error) {
	if frame.IsWrapped(s.head) {
		return rdb.NewReader(io.NewSectionReader(s.stored, 0, s.stored.Size()))
	}
	return rdb.NewReader(bytes.NewReader(s.head)) // the first bytes hold all of a header that a server wrote
}

func (s *Source) writtenInAOF() bool {
	r, err := s.startRDB()
	return err == nil && r.Header().InAOF
}

// openBytes opens the file or pipe, and looks through any compression at its first bytes.
func (s *Source) openBytes(ctx context.Context, input io.Reader) (err error) {
	if s.archive != nil || s.Path != Stdin && !s.IsServer {
		file, err := s.Tree.Open(s.Path)
		if errors.Is(err, fsys.ErrNotPlain) {
			return &Error{s.Path, errors.New("it is not a regular file, and links in an archive are not followed")}
		} else if err != nil {
			return err
		}
		s.closers, input = append(s.closers, file), file
	}
	if file, ok := input.(interface {
		fsys.Input
		io.Seeker
	}); ok {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if at, err := file.Seek(0, io.SeekCurrent); info.Mode().IsRegular() && err == nil && at == 0 {
			s.Size, s.ModTime, s.stored = info.Size(), info.ModTime(), resp.Section(file, info.Size())
		}
	}
	if s.stored != nil {
		s.head, err = resp.Bytes(s.stored, 0, headSize)
		input = s.file()
	} else {
		err = s.startStream(ctx, meteredReader{input, s.events}, "")
		input = s.unread
	}
	if s.Compression = filekind.Compression(s.head); err != nil || s.Compression == "" {
		return err
	}
	s.storedAs = s.Compression
	return s.startStream(ctx, input, s.Compression)
}

func (s *Source) startStream(ctx context.Context, raw io.Reader, compression string) error {
	s.unread = newStream(ctx, raw, compression, s.Path)
	s.closers = append(s.closers, s.unread)
	head, err := s.unread.head()
	s.head = bytes.Clone(head)
	return err
}

func (s *Source) file() meteredFile {
	return meteredFile{io.NewSectionReader(s.stored, 0, s.stored.Size()), s.events}
}

// keep returns the plain bytes in a file, which is a temporary one if need be.
func (s *Source) keep() (*io.SectionReader, error) {
	if s.unread == nil {
		return s.stored, nil
	}
	defer s.events.Begin("Buffering", s.Size)()
	file, err := fsys.CreateTemporary()
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, s.unread)
	s.closers = append(s.closers, file)
	s.stored, s.storedAs, s.unread = resp.Section(file, size), "", nil
	return s.stored, err
}

// pass returns the plain bytes from their start.
func (s *Source) pass(ctx context.Context) (io.Reader, error) {
	if s.unread == nil && s.stored == nil {
		return nil, fmt.Errorf("%q is a pipe, and cannot be read again", s.Path)
	}
	if s.unread == nil && s.storedAs == "" {
		return s.file(), nil
	}
	if s.unread == nil {
		if err := s.startStream(ctx, s.file(), s.storedAs); err != nil {
			return nil, err
		}
	}
	r := s.unread
	s.unread = nil
	return r, nil
}

// InArchive reports whether the source lies in a tar archive.
func (s *Source) InArchive() bool { return s.archive != nil }

// Files returns the paths that an output must keep clear of.
func (s *Source) Files() []string {
	if s.archive != nil {
		return []string{s.archive.Root()}
	}
	if s.IsServer || s.Shards != nil {
		return FilesOf(s.Shards)
	}
	if s.AOF != nil && s.AOF.ManifestPath != "" {
		return s.AOF.Files()
	}
	return []string{s.Path}
}

// FilesOf returns the [Source.Files] of several.
func FilesOf(all []*Source) (paths []string) {
	for _, s := range all {
		paths = append(paths, s.Files()...)
	}
	return paths
}

// Close releases the source. It was only read, so nothing can be lost.
func (s *Source) Close() {
	for _, c := range s.closers {
		_ = c.Close()
	}
	for _, shard := range s.Shards {
		shard.Close()
	}
	s.closers = nil
}

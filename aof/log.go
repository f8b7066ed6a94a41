package aof

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

var errMissingFile = errors.New("the manifest names this file, but it is missing")

// A Part is one file of an AOF.
type Part struct {
	ManifestEntry // a single file is a base with seq 1

	Path    string
	Size    int64     // when the AOF was opened
	ModTime time.Time // likewise; zero for an AOF from [NewLog]
	// First, if it is set, is the number of the next command from this file on. An AOF that
	// continues an older one can so continue its numbers.
	First int64
	// Data holds the bytes.
	Data io.ReaderAt
}

// Open returns a reader of the file's bytes, which is valid until the AOF is closed.
func (p *Part) Open() *io.SectionReader { return resp.Section(p.Data, p.Size) }

// A Log is one AOF as it was when it was opened. Its files are held
// open and their sizes are fixed, so every pass sees the same bytes even while
// a server appends to the AOF or rewrites it. Passes may run concurrently.
type Log struct {
	// Parts holds at least one file, in the order of loading.
	Parts []Part
	// History holds the obsolete files that the manifest lists. They are not
	// opened, and may be gone.
	History []ManifestEntry
	// Prefix is the server's appendfilename.
	Prefix string
	// ManifestPath is empty for a single file.
	ManifestPath string

	preamble preamble
	files    []io.Closer
}

// Open opens an AOF directory, a manifest (a name that ends in ".manifest"), or
// a single file. It never opens a file that lies outside the directory of its
// manifest. A damaged manifest or a missing file is a [*FormatError].
func Open(path string) (*Log, error) { return OpenFS(fsys.Disk{}, path) }

// OpenFS is [Open] in a file system whose files implement [io.ReaderAt].
func OpenFS(files fs.FS, path string) (*Log, error) {
	info, err := fs.Stat(files, path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		if path, err = onlyManifest(files, path); err != nil {
			return nil, err
		}
		return openManifest(files, path)
	case strings.HasSuffix(path, ManifestSuffix):
		// The caller chose this path, so a link may lead anywhere.
		if link, err := fs.Lstat(files, path); err == nil && link.Mode()&fs.ModeSymlink != 0 {
			if path, err = fsys.Resolve(files, path); err != nil {
				return nil, err
			}
		}
		return openManifest(files, path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a regular file", path)
	}
	return openSingle(files, path)
}

// NewLog returns the single-file AOF held by the first size bytes of data,
// which may be decompressed or spooled from a pipe. The name is used in errors
// and gives the prefix. Closing the AOF does not close data.
func NewLog(name string, data io.ReaderAt, size int64) (*Log, error) {
	prefix := filepath.Base(name)
	part := Part{ManifestEntry: ManifestEntry{Name: prefix, Seq: 1, Type: Base}, Path: name, Size: size, Data: data}
	log := &Log{Parts: []Part{part}, Prefix: prefix}
	if err := log.findRDB(); err != nil {
		return nil, err
	}
	return log, nil
}

func init() { private.Offer[private.Logs[Log, Part]](access{}) }

func (access) NewMultiPart(manifestPath string, parts []Part) (*Log, error) {
	if len(parts) == 0 {
		return nil, errors.New("an AOF needs a file")
	}
	log := &Log{Parts: parts, Prefix: strings.TrimSuffix(filepath.Base(manifestPath), ManifestSuffix), ManifestPath: manifestPath}
	if err := log.findRDB(); err != nil {
		return nil, err
	}
	return log, nil
}

// FirstNumber returns the number that the first command has, or would have.
func (l *Log) FirstNumber() int64 { return max(l.Parts[0].First, 1) }

func openSingle(files fs.FS, path string) (*Log, error) {
	file, info, err := fsys.AsInput(files.Open(path))
	if err != nil {
		return nil, err
	}
	log, err := NewLog(path, file, info.Size())
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	log.Parts[0].ModTime, log.files = info.ModTime(), []io.Closer{file}
	return log, nil
}

// openManifest starts over when a file has gone because a rewrite finished
// after the manifest was read.
func openManifest(files fs.FS, path string) (*Log, error) {
	m, err := readManifest(files, path)
	if err != nil {
		return nil, err
	}
	for {
		log := &Log{
			History:      m.ofType(History),
			Prefix:       strings.TrimSuffix(filepath.Base(path), ManifestSuffix),
			ManifestPath: path,
		}
		if err = log.openFiles(files, m.Live()); err == nil {
			return log, nil
		}
		_ = log.Close() // nothing was written
		if !errors.Is(err, errMissingFile) {
			return nil, err
		}
		newer, rereadErr := readManifest(files, path)
		if rereadErr != nil || slices.Equal(newer.Entries, m.Entries) {
			return nil, err
		}
		m = newer
	}
}

func (l *Log) openFiles(files fs.FS, entries []ManifestEntry) error {
	dir := fsys.Dir(l.ManifestPath)
	for _, e := range entries {
		path := fsys.Join(dir, e.Name)
		file, info, err := fsys.OpenIn(files, dir, e.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return &FormatError{File: path, Err: errMissingFile}
		case errors.Is(err, fsys.ErrNotPlain):
			return &FormatError{File: path, Err: err}
		case err != nil:
			return err
		}
		l.files = append(l.files, file)
		l.Parts = append(l.Parts, Part{ManifestEntry: e, Path: path, Size: info.Size(), ModTime: info.ModTime(), Data: file})
	}
	return l.findRDB()
}

// Commands starts a pass over the commands of every file. It does not vouch
// for the RDB before them: read [Log.RDB] for that.
func (l *Log) Commands() *Reader {
	r := &Reader{log: l}
	r.err = r.startFile(0)
	return r
}

// Size returns the bytes in all files.
func (l *Log) Size() int64 {
	var size int64
	for _, p := range l.Parts {
		size += p.Size
	}
	return size
}

// Files returns the paths that belong to the AOF: its files, then the obsolete
// files, which may be gone, and the manifest.
func (l *Log) Files() []string {
	var paths []string
	for _, p := range l.Parts {
		paths = append(paths, p.Path)
	}
	for _, e := range l.History {
		paths = append(paths, fsys.Join(fsys.Dir(l.ManifestPath), e.Name))
	}
	if l.ManifestPath != "" {
		paths = append(paths, l.ManifestPath)
	}
	return paths
}

// Close closes the files. Readers of the AOF fail from then on.
func (l *Log) Close() error {
	var err error
	for _, file := range l.files {
		err = errors.Join(err, file.Close())
	}
	l.files = nil
	return err
}

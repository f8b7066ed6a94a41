package fsys

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// ErrNotPlain marks a name in an AOF's directory that must not be read.
var ErrNotPlain = errors.New("not a regular file inside the AOF's directory")

// A Tree is where files are read from: the disk, an archive or a bucket. Its names are paths as a user writes them.
type Tree interface {
	fs.StatFS
	fs.ReadDirFS
}

// An Input is a regular file that is open in a Tree.
type Input interface {
	fs.File
	io.ReaderAt
}

// Disk is the Tree of the file system.
type Disk struct{}

// Open implements Tree.
func (Disk) Open(path string) (fs.File, error) { return os.Open(path) }

// Stat implements Tree.
func (Disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Lstat is Stat, but does not follow a symbolic link.
func (Disk) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }

// ReadLink returns where a symbolic link leads.
func (Disk) ReadLink(path string) (string, error) { return os.Readlink(path) }

// ReadDir implements Tree.
func (Disk) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

// ReadFile returns all of a file.
func (Disk) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// IsDir reports whether path can be seen to be a directory.
func IsDir(tree fs.FS, path string) bool {
	info, err := fs.Stat(tree, path)
	return err == nil && info.IsDir()
}

// LastWritten returns the date of a file, or that of the newest entry of a directory.
func LastWritten(tree Tree, path string) (newest time.Time) {
	entries, err := tree.ReadDir(path)
	if info, statErr := tree.Stat(path); err != nil && statErr == nil {
		return info.ModTime()
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	return newest
}

// Resolve returns path with no symbolic links.
func Resolve(tree fs.FS, path string) (string, error) {
	if _, onDisk := tree.(Disk); !onDisk {
		return path, nil
	}
	return filepath.EvalSymlinks(path)
}

// OpenIn opens a regular file in dir. A symbolic link must be relative and stay inside dir.
func OpenIn(tree fs.FS, dir, name string) (Input, fs.FileInfo, error) {
	path := Join(dir, name)
	if _, onDisk := tree.(Disk); onDisk {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = root.Close() }()
		// Opening a named pipe would block, so look first.
		info, err := root.Stat(name)
		if _, notLink := root.Readlink(name); err == nil && !info.Mode().IsRegular() || err != nil && !errors.Is(err, fs.ErrNotExist) && notLink == nil {
			return nil, nil, ErrNotPlain
		}
		file, err := root.Open(name)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("open %q: %w", path, pathErr.Err)
		}
		return AsInput(file, err)
	}
	return AsInput(tree.Open(path))
}

// AsInput takes the results of an Open, and fails with ErrNotPlain unless they are a regular file.
func AsInput(file fs.File, err error) (Input, fs.FileInfo, error) {
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	input, ok := file.(Input)
	if err == nil && (!ok || !info.Mode().IsRegular()) {
		err = ErrNotPlain
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return input, info, nil
}

var scheme = regexp.MustCompile(`^(?i:s3|https?)://`)

// Join is [filepath.Join], but keeps the start of a URL whole.
func Join(dir string, names ...string) string {
	return keepingScheme(dir, func(rest string) string { return filepath.Join(append([]string{rest}, names...)...) })
}

// Dir is [filepath.Dir], but keeps the start of a URL whole.
func Dir(path string) string { return keepingScheme(path, filepath.Dir) }

func keepingScheme(path string, change func(string) string) string {
	if start := scheme.FindString(path); start != "" {
		return start + filepath.ToSlash(change(path[len(start):]))
	}
	return change(path)
}

// TakeFreeName calls take with stem+ending, then with a number between the two, for as long as it fails with fs.ErrExist.
func TakeFreeName(stem, ending string, take func(name string) error) (string, error) {
	name := stem + ending
	for n := 2; ; n++ {
		if err := take(name); err == nil {
			return name, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		name = stem + "." + strconv.Itoa(n) + ending
	}
}

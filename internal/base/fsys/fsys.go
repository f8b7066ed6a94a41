// Package fsys is the one way that rdbtool changes a file system. Tests put a
// simulated disk behind it to see what a crash or a failure at each call leaves.
// Reading goes through a [Tree].
package fsys

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// ErrLocked is the cause of a Lock that fails because another holds it.
var ErrLocked = errors.New("another writer holds the lock")

// FS changes a file system. A change to a directory can be lost in a power cut,
// on its own and in any order, until SyncDir of that directory returns.
type FS interface {
	// Create makes a file, which must not exist, and opens it for appending.
	Create(path string, perm fs.FileMode) (File, error)
	// Append opens an existing file for appending.
	Append(path string) (File, error)
	// Overwrite replaces bytes of a file, which it makes, private, if need be. A later Sync of the file makes that durable.
	Overwrite(path string, offset int64, p []byte) error
	// Truncate shortens a file. A later Sync of the file makes that durable.
	Truncate(path string, size int64) error
	Mkdir(path string, perm fs.FileMode) error
	// OpenDir opens a directory, to sync it or to set its owner and mode.
	OpenDir(path string) (File, error)
	// Rename moves from to to in one step, replacing a file of that name.
	Rename(from, to string) error
	// RenameNew is Rename, but fails with fs.ErrExist if the name is taken.
	RenameNew(from, to string) error
	// Exchange swaps two names in one step, or fails with errors.ErrUnsupported.
	Exchange(a, b string) error
	Link(existing, name string) error
	RemoveAll(path string) error
	// Lock takes a directory for one writer until Close or the end of the process.
	Lock(dir string) (io.Closer, error)
}

// File is a file or directory opened by an FS.
type File interface {
	io.WriteCloser
	// Sync may run beside Write.
	Sync() error
	Chmod(mode fs.FileMode) error
	Chown(uid, gid int) error
}

// SyncDir makes the entries of a directory durable.
func SyncDir(disk FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// OS is the real file system.
type OS struct{}

func openFile(path string, flag int, perm fs.FileMode) (File, error) {
	f, err := os.OpenFile(path, flag, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Create implements FS.
func (OS) Create(path string, perm fs.FileMode) (File, error) {
	return openFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, perm)
}

// Append implements FS.
func (OS) Append(path string) (File, error) { return openFile(path, os.O_WRONLY|os.O_APPEND, 0) }

// Overwrite implements FS.
func (OS) Overwrite(path string, offset int64, p []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(p, offset)
	return errors.Join(err, file.Close())
}

// MkdirAll makes a directory and those above it.
func (OS) MkdirAll(path string, perm fs.FileMode) error { return os.MkdirAll(path, perm) }

// Truncate implements FS.
func (OS) Truncate(path string, size int64) error { return os.Truncate(path, size) }

// Mkdir implements FS.
func (OS) Mkdir(path string, perm fs.FileMode) error { return os.Mkdir(path, perm) }

type osDir struct{ *os.File }

// OpenDir implements FS.
func (OS) OpenDir(path string) (File, error) {
	f, err := os.OpenFile(path, openDirFlags, 0)
	if err != nil {
		return nil, err
	}
	return osDir{f}, nil
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// RenameNew implements FS.
func (OS) RenameNew(from, to string) error {
	err := renameExclusive(from, to)
	if !errors.Is(err, errors.ErrUnsupported) {
		return linkError("rename", from, to, err)
	}
	// Network file systems cannot look and rename in one step.
	if _, err := os.Lstat(to); err == nil {
		return linkError("rename", from, to, fs.ErrExist)
	}
	return os.Rename(from, to)
}

// Exchange implements FS.
func (OS) Exchange(a, b string) error { return linkError("exchange", a, b, exchange(a, b)) }

// Link implements FS.
func (OS) Link(existing, name string) error { return os.Link(existing, name) }

// RemoveAll implements FS.
func (OS) RemoveAll(path string) error { return os.RemoveAll(path) }

func linkError(op, from, to string, err error) error {
	if err == nil {
		return nil
	}
	return &os.LinkError{Op: op, Old: from, New: to, Err: err}
}

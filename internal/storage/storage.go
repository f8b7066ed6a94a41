// Package storage is where bytes lie: on the disk, in a standard stream, a tar archive or a bucket, or behind a link.
// An input is an [fsys.Tree], and [Output] is the one way to write a result.
package storage

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

// Standard is the name of standard input and of standard output.
const Standard = "-"

// TreeOf returns the tree that path lies in, which stays tied to ctx.
func TreeOf(ctx context.Context, path string) fsys.Tree {
	switch {
	case isS3(path):
		return newBuckets(ctx)
	case isLink(path):
		return newLink(ctx, path)
	}
	return fsys.Disk{}
}

// IsRemote reports whether path lies in a bucket or is a link.
func IsRemote(path string) bool { return isS3(path) || isLink(path) }

// FreeName returns a name beside an output that nothing has: the output's own with suffix and ending
// added, and if need be a number between those two.
func FreeName(ctx context.Context, output, suffix, ending string) (name string, err error) {
	if output = fsys.Join(output); filepath.Base(output) == "." || filepath.Base(output) == ".." {
		if output, err = filepath.Abs(output); err != nil {
			return "", err
		}
	}
	if isLink(output) {
		return "", refuseLink(output)
	}
	tree := TreeOf(ctx, output)
	return fsys.TakeFreeName(output+suffix, ending, func(name string) error {
		switch _, err := fs.Lstat(tree, name); {
		case err == nil:
			return fs.ErrExist
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		return nil
	})
}

// Remove removes a file, or a directory so that no part of it passes for all of it.
func Remove(ctx context.Context, path string) error {
	if isS3(path) {
		return removeFromS3(ctx, objectOf(path))
	}
	return publish.Discard(fsys.OS{}, path)
}

// Duplicate gives a file, or a directory of files, a second name that is free. It copies only what it cannot link.
func Duplicate(ctx context.Context, path, name string) error {
	if tree := TreeOf(ctx, path); isS3(name) {
		out, err := newS3Output(ctx, Place{Path: name}, fsys.IsDir(tree, path))
		if err != nil {
			return err
		}
		return out.copyOf(ctx, tree, path)
	}
	if (fsys.OS{}).Link(path, name) == nil {
		return fsys.SyncDir(fsys.OS{}, filepath.Dir(name))
	}
	out, err := publish.New(name, publish.Options{})
	if err != nil {
		return err
	}
	if !fsys.IsDir(fsys.Disk{}, path) {
		return out.WriteFile(ctx, publish.CopyOf(fsys.Disk{}, path), nil)
	}
	return out.WriteDir(ctx, func(folder *publish.Folder) error {
		entries, err := fsys.Disk{}.ReadDir(path)
		for i := 0; i < len(entries) && err == nil; i++ {
			if entries[i].Type().IsRegular() {
				err = folder.LinkFile(filepath.Join(path, entries[i].Name()))
			}
		}
		return err
	}, nil)
}

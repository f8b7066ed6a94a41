package storage

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

// Place says where an output goes.
type Place struct {
	Path string
	publish.Options
	// Stdout is what the path Standard stands for.
	Stdout io.Writer
}

// An Output has been checked and not yet written. It appears whole or not at all, unless it is standard output.
type Output struct {
	place Place
	// Standard output has neither.
	disk *publish.Output
	s3   *s3Output
}

// NewFile checks that a file may be written, with WriteFile.
func NewFile(ctx context.Context, place Place) (*Output, error) {
	if place.Path == Standard {
		return &Output{place: place}, nil
	}
	if !isLink(place.Path) && EndsInSeparator(place.Path) {
		return nil, &publish.RefusedError{Path: place.Path, Reason: "names a directory, but the output is one file"}
	}
	return newOutput(ctx, place, false)
}

// NewDir checks that a directory may be written, with WriteDir.
func NewDir(ctx context.Context, place Place) (*Output, error) { return newOutput(ctx, place, true) }

func newOutput(ctx context.Context, place Place, isDir bool) (o *Output, err error) {
	o = &Output{place: place}
	switch {
	case isLink(place.Path):
		err = refuseLink(place.Path)
	case isS3(place.Path):
		o.s3, err = newS3Output(ctx, place, isDir)
	default:
		place.Private = slices.ContainsFunc(place.Sources, IsRemote)
		place.Sources = slices.DeleteFunc(slices.Clone(place.Sources), IsRemote)
		o.disk, err = publish.New(place.Path, place.Options)
	}
	return o, err
}

func refuseLink(path string) error {
	return &publish.RefusedError{Path: withoutSecrets(path), Reason: "is a link, which can only be read; write to a file or to s3://BUCKET/KEY"}
}

// InPlace checks that a file or an AOF directory may be replaced by a new version of itself, as [publish.InPlace] does.
func InPlace(path string, disk fsys.FS) (*Output, error) {
	out, err := publish.InPlace(path, disk)
	return &Output{disk: out}, err
}

// Original returns where an output in place has kept what it replaced.
func (o *Output) Original() string {
	if o.disk == nil {
		return ""
	}
	return o.disk.Original()
}

// WriteFile publishes what fill writes, compressed if the name ends in .gz or .zst.
// Verify, which may be nil, is not called for standard output.
func (o *Output) WriteFile(ctx context.Context, fill func(io.Writer) error, verify publish.Verify) error {
	fill = compressing(o.place.Path, fill)
	write := func(disk *publish.Output, verify publish.Verify) error { return disk.WriteFile(ctx, fill, verify) }
	switch {
	case o.disk != nil:
		return write(o.disk, verify)
	case o.s3 == nil:
		return fill(o.place.Stdout)
	case verify != nil:
		return o.s3.staged(ctx, verify, write)
	}
	return o.s3.write(ctx, func(add Folder) error { return add("", fill) })
}

// WriteDir publishes the files that fill adds.
func (o *Output) WriteDir(ctx context.Context, fill func(Folder) error, verify publish.Verify) error {
	write := func(disk *publish.Output, verify publish.Verify) error {
		return disk.WriteDir(ctx, func(folder *publish.Folder) error { return fill(folder.WriteFile) }, verify)
	}
	switch {
	case o.disk != nil:
		return write(o.disk, verify)
	case verify != nil:
		return o.s3.staged(ctx, verify, write)
	}
	return o.s3.write(ctx, fill)
}

// A Folder is a directory while it is being filled. Several files may be written at once.
type Folder func(name string, fill func(io.Writer) error) error

// WriteFile adds a file, as [Output.WriteFile] does.
func (f Folder) WriteFile(name string, fill func(io.Writer) error) error {
	return f(name, compressing(name, fill))
}

// EndsInSeparator reports whether a path is written as a directory.
func EndsInSeparator(path string) bool { return strings.HasSuffix(filepath.ToSlash(path), "/") }

// SplitName returns a file's extension, in lower case, and the .gz or .zst after it, if any.
func SplitName(path string) (extension, compression string) {
	name := strings.TrimLeft(strings.ToLower(filepath.Base(path)), ".")
	if extension = filepath.Ext(name); extension == ".gz" || extension == ".zst" {
		return filepath.Ext(strings.TrimSuffix(name, extension)), extension
	}
	return extension, ""
}

package dest

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
)

// Stdout is the name of standard output.
const Stdout = "-"

// Place says where an output goes.
type Place struct {
	Path  string
	Force bool
	// Sources are the files that it is made from, as source.Source.Files gives them.
	Sources []string
	Stdout  io.Writer
}

// A File is an output of bytes: a file, compressed if its name ends in .gz or .zst, or standard output.
type File struct {
	stdout      io.Writer
	file        *publish.File
	compression string
}

// NewFile checks that the file may be written.
func NewFile(place Place) (*File, error) {
	if place.Path == Stdout {
		return &File{stdout: place.Stdout}, nil
	}
	file, err := publish.NewFile(place.Path, publish.Options{Force: place.Force, Sources: place.Sources})
	_, compression := SplitName(place.Path)
	return &File{file: file, compression: compression}, err
}

// SplitName returns a file's extension, in lower case, and the .gz or .zst after it, if any.
func SplitName(path string) (extension, compression string) {
	name := strings.TrimLeft(strings.ToLower(filepath.Base(path)), ".")
	if extension = filepath.Ext(name); extension == ".gz" || extension == ".zst" {
		return filepath.Ext(strings.TrimSuffix(name, extension)), extension
	}
	return extension, ""
}

// Write publishes what fill writes. Verify, which may be nil, is not called for standard output.
func (f *File) Write(ctx context.Context, fill func(io.Writer) error, verify publish.Verify) error {
	if f.file == nil {
		return fill(f.stdout)
	}
	return f.file.Write(ctx, func(w io.Writer) (err error) {
		var compressor io.WriteCloser
		switch f.compression {
		case ".gz":
			compressor = gzip.NewWriter(w)
		case ".zst":
			// A fixed concurrency keeps the bytes the same on every machine.
			if compressor, err = zstd.NewWriter(w, zstd.WithEncoderConcurrency(2), zstd.WithZeroFrames(true)); err != nil {
				return err
			}
		default:
			return fill(w)
		}
		err = fill(compressor)
		if closeErr := compressor.Close(); err == nil {
			err = closeErr
		}
		return err
	}, verify)
}

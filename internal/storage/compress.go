package storage

import (
	"cmp"
	"io"
	"runtime"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/klauspost/pgzip"
)

// compressing returns fill with the compression that a file's name asks for.
func compressing(name string, fill func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) (err error) {
		var compressor io.WriteCloser
		switch extension, compression := SplitName(name); compression {
		case ".gz":
			compressor, err = newGzipWriter(w, extension == ".rdb")
		case ".zst":
			// Each core takes a window's worth at a time. The bytes are the same with any concurrency above 1.
			const window, mostCores = 2 << 20, 4
			compressor, err = zstd.NewWriter(w, zstd.WithWindowSize(window), zstd.WithZeroFrames(true),
				zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(min(max(runtime.GOMAXPROCS(0), 2), mostCores)))
		default:
			return fill(w)
		}
		if err != nil {
			return err
		}
		return cmp.Or(fill(compressor), compressor.Close())
	}
}

func newGzipWriter(w io.Writer, isRDB bool) (*pgzip.Writer, error) {
	level := pgzip.DefaultCompression
	if isRDB {
		level = 3 // its strings are compressed already, and a longer search saves under 3%
	}
	compressor, err := pgzip.NewWriterLevel(w, level)
	if err != nil {
		return nil, err
	}
	compressor.ModTime = time.Unix(0, 0) // which gzip reads as none
	const blockSize, mostBlocks = 1 << 20, 8
	return compressor, compressor.SetConcurrency(blockSize, min(runtime.GOMAXPROCS(0)+1, mostBlocks))
}

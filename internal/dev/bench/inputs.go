package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// An input is how the data reaches rdbtool.
type input string

const (
	plainFile input = ""
	piped     input = ", piped"
	gzipFile  input = ", gzip"
	zstdFile  input = ", zstd"
	jsonLines input = ", JSON lines"
	tarFile   input = ", tar"
	inBucket  input = ", S3"
	cutShort  input = ", cut short"
)

var extensions = map[input]string{gzipFile: ".rdb.gz", zstdFile: ".rdb.zst", jsonLines: ".jsonl"}

// inForm returns the path of the data in the form of an input. It may make that in scratch.
func (b *bench) inForm(form input, path, scratch string) (string, error) {
	if extension, ok := extensions[form]; ok {
		return b.converted(path, extension)
	}
	copied := filepath.Join(scratch, "source")
	var err error
	switch form {
	case tarFile:
		_, err = measure(nil, "tar", "-cf", copied, "-C", filepath.Dir(path), filepath.Base(path))
	case cutShort:
		err = copyCutShort(path, copied)
	default:
		return path, nil
	}
	if err == nil {
		_, err = measure(nil, "sync") // or the job's fsync would wait for the copy
	}
	return copied, err
}

// copyCutShort copies an RDB or an AOF directory, and takes the last bytes off the RDB or the incr file.
func copyCutShort(from, to string) error {
	if _, err := measure(nil, "cp", "-r", from, to); err != nil {
		return err
	}
	if incr, _ := fs.Glob(os.DirFS(to), "*.incr.aof"); len(incr) > 0 {
		to = filepath.Join(to, incr[len(incr)-1])
	}
	info, err := os.Stat(to)
	if err != nil {
		return err
	}
	return os.Truncate(to, info.Size()-13)
}

// converted returns an RDB in another form, in the page cache. It is kept for later runs.
func (b *bench) converted(snapshot, extension string) (string, error) {
	path, command := strings.TrimSuffix(snapshot, ".rdb")+extension, "convert"
	if extension == extensions[jsonLines] {
		command = "dump"
	}
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = measure(nil, b.tool, command, snapshot, "-o", path)
	}
	return path, errors.Join(err, warm(path))
}

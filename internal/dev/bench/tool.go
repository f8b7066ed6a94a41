package main

import (
	"errors"
	"io"
	"os"
	"strings"
)

// runTool runs rdbtool once.
func (b *bench) runTool(j job) (spent cost, err error) {
	if j.run != nil {
		return j.run(b, b.path(j.data))
	}
	scratch, err := os.MkdirTemp(b.dir, "output")
	if err != nil {
		return cost{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	source, stdin := b.path(j.data), io.Reader(nil)
	switch j.input {
	case plainFile:
	case zstdFile:
		if source, err = b.converted(source, ".rdb.zst"); err != nil {
			return cost{}, err
		}
	case piped:
		file, err := os.Open(source)
		if err != nil {
			return cost{}, err
		}
		defer func() { _ = file.Close() }()       // it was only read
		source, stdin = "-", io.MultiReader(file) // anything but a file makes a pipe
	}
	run := func(socket string) (cost, error) {
		places := strings.NewReplacer("SOURCE", source, "SCRATCH", scratch, "SERVER", "unix://"+socket)
		args := strings.Fields(j.args)
		for i, arg := range args {
			args[i] = places.Replace(arg)
		}
		if args[0] == "browse" {
			return measureBrowser(j.keys, b.tool, args...)
		}
		return measure(stdin, b.tool, args...)
	}
	if strings.Contains(j.args, "SERVER") {
		return withServer(run)
	}
	return run("")
}

// converted returns an RDB in another form, in the page cache. It is kept for later runs.
func (b *bench) converted(snapshot, extension string) (string, error) {
	path := strings.TrimSuffix(snapshot, ".rdb") + extension
	if _, err := os.Stat(path); err != nil {
		if _, err := measure(nil, b.tool, "convert", snapshot, "-o", path); err != nil {
			return "", err
		}
	}
	return path, warm(path)
}

package main

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const bucketURL = "s3://" + testserver.Bucket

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
	source, err := b.inForm(j.input, b.path(j.data), scratch)
	if err != nil {
		return cost{}, err
	}
	if j.input == inBucket || strings.Contains(j.args, "BUCKET") {
		store, err := testserver.LaunchS3(scratch)
		if err != nil {
			return cost{}, err
		}
		defer store.Stop()
		store.UseInProcess()
	}
	var stdin io.Reader
	switch j.input {
	case inBucket:
		if _, err := measure(nil, b.tool, "convert", source, "-o", bucketURL+"/source.rdb"); err != nil {
			return cost{}, err
		}
		source = bucketURL + "/source.rdb"
	case piped:
		file, err := os.Open(source)
		if err != nil {
			return cost{}, err
		}
		defer func() { _ = file.Close() }()       // it was only read
		source, stdin = "-", io.MultiReader(file) // anything but a file makes a pipe
	}
	run := func(socket string) (cost, error) {
		places := []string{"SOURCE", source, "SCRATCH", scratch, "SERVER", "unix://" + socket, "LIVE", "unix://" + socket, "BUCKET", bucketURL}
		if j.other != nil {
			places = append(places, "OTHER", b.path(j.other))
		}
		args, replacer := strings.Fields(j.args), strings.NewReplacer(places...)
		for i, arg := range args {
			args[i] = replacer.Replace(arg)
		}
		if args[0] == "browse" {
			return measureBrowser(j.keys, b.tool, args...)
		}
		return measureExit(j.exit, stdin, b.tool, args...)
	}
	switch {
	case strings.Contains(j.args, "SERVER"):
		return withServer("", run)
	case strings.Contains(j.args, "LIVE"):
		return withServer(source, run)
	}
	return run("")
}

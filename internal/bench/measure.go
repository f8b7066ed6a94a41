package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/rdbtool/rdbtool/internal/testserver"
)

// A cost is what one run took.
type cost struct {
	time time.Duration
	peak uint64 // resident bytes
}

// merge keeps the best time and the worst memory.
func (c cost) merge(run cost) cost {
	if c.time == 0 {
		return run
	}
	return cost{time: min(c.time, run.time), peak: max(c.peak, run.peak)}
}

// measure runs a program, which must succeed, and discards its standard output.
//
// Linux starts a child's peak memory at its parent's, so this program must stay
// small: it holds no file, and no more than one batch of commands.
func measure(program string, args ...string) (cost, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return cost{time: time.Since(start), peak: peakMemory(cmd.ProcessState)}, nil
}

// warm reads a file or folder into the page cache.
func warm(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, file)
		return errors.Join(err, file.Close())
	})
}

// A peer is the way to do a job with what Redis ships.
type peer struct {
	name string
	run  func(source string) (cost, error)
}

const peerKind = testserver.Redis88

var (
	checkRDB    = checker("check-rdb", "")
	checkAOF    = checker("check-aof", "appendonly.aof.manifest")
	loadAndSave = peer{name: "start the server, SAVE", run: runServer}
)

func checker(name, fileInSource string) peer {
	return peer{name: "redis-" + name, run: func(source string) (cost, error) {
		program, err := peerKind.Program(name)
		if err != nil {
			return cost{}, err
		}
		return measure(program, filepath.Join(source, fileInSource))
	}}
}

// runServer starts the server on a log where it lies, so that no copying is timed.
func runServer(logDir string) (cost, error) {
	start := time.Now()
	server, err := testserver.Launch(peerKind, testserver.Options{Dir: filepath.Dir(logDir), AppendOnly: true})
	if err != nil {
		return cost{}, err
	}
	snapshot, err := server.Save()
	elapsed := time.Since(start)
	err = errors.Join(err, server.Stop(), os.Remove(snapshot))
	return cost{time: elapsed, peak: peakMemory(server.Ended())}, err
}

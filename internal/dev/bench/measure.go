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
func measure(stdin io.Reader, program string, args ...string) (cost, error) {
	return measureExit(0, stdin, program, args...)
}

// measureExit is [measure] for a program that must end with that code.
func measureExit(code int, stdin io.Reader, program string, args ...string) (cost, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		return cost{}, errors.Join(fmt.Errorf("%.200s did not exit %d:\n%s", cmd, code, &stderr), err)
	}
	return cost{time: time.Since(start), peak: peakMemory(cmd.ProcessState)}, nil
}

// warm reads what a job needs into the page cache.
func (b *bench) warm(j job) (err error) {
	for _, data := range j.dataSets() {
		err = errors.Join(err, warm(b.path(data)))
	}
	return err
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

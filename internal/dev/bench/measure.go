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
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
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

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/creack/pty"
)

// measureBrowser runs the browser on a pseudo-terminal. The time is that until its index is ready or, if there
// are keys to press then, the longest from a key press to the first byte that is drawn.
func measureBrowser(keys []string, program string, args ...string) (spent cost, err error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "TERM=xterm-256color", "TMUX=")
	start := time.Now()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 160, Rows: 50})
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = terminal.Close() }()
	drawn := make(chan []byte, 1024)
	go func() {
		defer close(drawn)
		for buffer := make([]byte, 64<<10); ; {
			n, err := terminal.Read(buffer)
			if err != nil {
				return
			}
			drawn <- bytes.Clone(buffer[:n])
		}
	}()
	err = awaitIndex(drawn)
	spent.time = time.Since(start)
	if err == nil && len(keys) > 0 {
		spent.time, err = slowestAnswer(terminal, drawn, keys)
	}
	const controlC = "\x03"
	_, pressErr := io.WriteString(terminal, controlC)
	if err := cmp.Or(err, pressErr, cmd.Wait()); err != nil {
		return cost{}, fmt.Errorf("%s: %w", cmd, err)
	}
	spent.peak = peakMemory(cmd.ProcessState)
	return spent, nil
}

func awaitIndex(drawn <-chan []byte) error {
	var all []byte
	for piece := range drawn {
		if all = append(all, piece...); bytes.Contains(all, []byte("Indexed")) {
			return nil
		}
	}
	return errors.New("it ended before its index was ready")
}

func slowestAnswer(terminal io.Writer, drawn <-chan []byte, keys []string) (slowest time.Duration, err error) {
	// After the screen has been still this long, whatever is drawn answers the next key.
	const still, giveUp = 500 * time.Millisecond, 10 * time.Second
	next := func(within time.Duration) (isDrawn bool) {
		select {
		case _, isDrawn = <-drawn:
		case <-time.After(within):
		}
		return isDrawn
	}
	for _, key := range keys {
		for next(still) {
		}
		start := time.Now()
		if _, err := io.WriteString(terminal, key); err != nil {
			return 0, err
		}
		if !next(giveUp) {
			return 0, fmt.Errorf("the key %q got no answer", key)
		}
		slowest = max(slowest, time.Since(start))
	}
	return slowest, nil
}

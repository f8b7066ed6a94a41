// Package terminal runs a program in tmux, presses keys, and reads the screen.
package terminal

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Terminal is a tmux server of its own, with one window.
type Terminal struct {
	dir string
	env []string
}

// Start runs a command in a new terminal, which must be closed. Env is added to the environment.
func Start(columns, rows int, env []string, command ...string) (*Terminal, error) {
	dir, err := os.MkdirTemp("", "tmux") // a test's own folder may be too long for a socket
	if err != nil {
		return nil, err
	}
	t := &Terminal{dir: dir, env: append([]string{"LC_ALL=C.UTF-8", "TMUX=", "NO_COLOR="}, env...)}
	_, err = t.Do(slices.Concat(
		[]string{"-f", os.DevNull, "start-server", ";", "set", "-g", "status", "off", ";", "set", "-g", "default-terminal", "tmux-256color", ";",
			"set", "-s", "escape-time", "0", ";", "new-session", "-d", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows)}, command)...)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return t, nil
}

// Do runs a command of tmux, and returns what it prints.
func (t *Terminal) Do(args ...string) (string, error) {
	cmd := exec.Command("tmux", append([]string{"-u", "-S", filepath.Join(t.dir, "socket")}, args...)...)
	cmd.Env = append(os.Environ(), t.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("tmux %q: %w: %s", args, err, out)
	}
	return string(out), nil
}

// Close ends the terminal and what runs in it.
func (t *Terminal) Close() error {
	_, _ = t.Do("kill-server") // it has gone if the command has ended
	return os.RemoveAll(t.dir)
}

// Press sends keys by their names in tmux, such as Enter and C-c. Any other word is typed.
func (t *Terminal) Press(keys ...string) error {
	_, err := t.Do(append([]string{"send-keys", "--"}, keys...)...)
	return err
}

// Colored returns the screen with the escape sequences of its colours.
func (t *Terminal) Colored() (string, error) { return t.Do("capture-pane", "-p", "-e", "-N") }

// Await returns the screen once it shows all the texts.
func (t *Terminal) Await(texts ...string) (string, error) {
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		screen, err := t.Do("capture-pane", "-p")
		missing := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(screen, text) })
		if err != nil || missing < 0 {
			return screen, err
		}
		if time.Now().After(giveUp) {
			return screen, fmt.Errorf("the screen does not show %q:\n%s", texts[missing], screen)
		}
	}
}

//go:build unix

package main

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// bulkyRDB is more than a pipe holds.
func bulkyRDB(t *testing.T) string {
	commands := make([]string, 3000)
	for i := range commands {
		commands[i] = "SET k" + strconv.Itoa(i) + " " + strings.Repeat("v", 200)
	}
	return converted(t, "x.rdb", writeAOF(t, commands...), "--no-compression")
}

func TestAClosedPipeEndsADumpQuietly(t *testing.T) {
	out, err := shell(t, `set -o pipefail; "$0" dump "$1" | head -c 1`, bulkyRDB(t)).CombinedOutput()
	if err != nil || string(out) != "{" {
		t.Errorf("%q, %v", out, err)
	}
}

func TestAFullDiskLeavesNothing(t *testing.T) {
	path := bulkyRDB(t)
	for _, name := range []string{"x.aof", "x/"} {
		dest := scratch(t, name)
		cmd := shell(t, `trap '' XFSZ; ulimit -f 8; exec "$0" convert "$1" -o "$2"`, path, dest)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exitTrouble || !strings.Contains(string(out), "too large") {
			t.Errorf("%v: %s", cmd.ProcessState, out)
		}
		wantNothingBeside(t, dest)
	}
}

func TestASignalLeavesNothing(t *testing.T) {
	for _, ending := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if ending != syscall.SIGHUP || !signal.Ignored(ending) { // under nohup, so would the program
			wantSignalLeavesNothing(t, ending)
		}
	}
}

func wantSignalLeavesNothing(t *testing.T, ending os.Signal) {
	snapshot, dest := readFile(t, bulkyRDB(t)), scratch(t, "x.rdb")
	cmd := shell(t, `exec "$0" convert - -o "$1"`, dest)
	stdin, err := cmd.StdinPipe()
	succeed(t, err, cmd.Start())
	_, err = io.Copy(stdin, bytes.NewReader(snapshot[:len(snapshot)/2]))
	succeed(t, err)
	for started := false; !started; time.Sleep(time.Millisecond) {
		entries, err := os.ReadDir(filepath.Dir(dest))
		succeed(t, err)
		started = len(entries) > 0
	}
	succeed(t, cmd.Process.Signal(ending))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitInterrupted {
		t.Error(err)
	}
	wantNothingBeside(t, dest)
}

package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// withLeastMemory runs the program in a process of its own, since the limit is that of the process.
func withLeastMemory(t *testing.T, temporary string, args ...string) (output string, code int) {
	t.Helper()
	cmd := shell(t, `exec "$0" "$@" --max-memory 48MB`, args...)
	cmd.Env = append(cmd.Env, "TMPDIR="+temporary)
	printed, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		succeed(t, err)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

func TestDataAboveMaxMemoryIsReplayedAndRescued(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true})
	var commands [][]string
	for i := range 400 {
		commands = append(commands, []string{"SETRANGE", "new", "100000", fmt.Sprint(i)}, []string{"RENAME", "new", "last"},
			[]string{"SETRANGE", fmt.Sprint("k", i), "100000", fmt.Sprint(i)})
	}
	server.DoAll(commands)
	want := server.Digest()
	server.Do("FLUSHALL")
	out, temporary := scratch(t, "out.rdb"), t.TempDir()
	for _, args := range [][]string{{"convert", server.AOFPath(), "--before", "flush"}, {"aof", "repair", server.AOFPath(), "--undo-flush"}} {
		args = append(args, "-o", out, "--force")
		if output, code := withLeastMemory(t, temporary+"/missing", args...); code != 2 || !strings.Contains(output, "TMPDIR") {
			t.Errorf("%s needs no temporary file, so it has not kept to the limit: %s", args[0], output)
		}
		if output, code := withLeastMemory(t, temporary, args...); code != 0 {
			t.Fatal(output)
		}
		rdbtool(t, "digest", out).exits(0).prints(want)
	}
	wantNothingBeside(t, temporary+"/x")
}

// A command of megabytes is applied from the reader's own buffer, which the next one overwrites.
func TestHugeCommandsAmongSmallOnesAreReplayed(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true, Config: []string{"auto-aof-rewrite-percentage 0"}})
	var commands [][]string
	for i, words := range [][]string{{"SET", "a"}, {"APPEND", "a"}, {"RPUSH", "l"}, {"HSET", "h", "f"}, {"MSET", "x", "1", "y"}, {"SET", "b"}, {"SADD", "s"}} {
		commands = append(commands, append(words, strings.Repeat(fmt.Sprint(i), 3<<20)), []string{"APPEND", "a", "."}, []string{"RPUSH", "l", "."})
	}
	server.DoAll(commands)
	wantHeld(t, server.State(), testserver.StateOf(t, testserver.Redis88, converted(t, "x.rdb", server.AOFPath())))
}

func TestWhatCannotFitMaxMemoryIsNamed(t *testing.T) {
	t.Parallel()
	tied := []string{"SETRANGE k0 1000000 x"}
	for i := range 60 {
		tied = append(tied, fmt.Sprintf("COPY k%d k%d", i, i+1))
	}
	for want, path := range map[string]string{
		`the key "big" (db 0) does not fit the memory limit of 48 MiB`: writeAOF(t, "SET small 1", "SETRANGE big 100000000 x"),
		`the keys that must be replayed together with "k`:              writeAOF(t, tied...),
	} {
		if output, code := withLeastMemory(t, t.TempDir(), "digest", path); code != 1 || !strings.Contains(output, want) || !strings.Contains(output, "--max-memory 192MB") {
			t.Errorf("exit %d: %s", code, output)
		}
	}
	rdbtool(t, "digest", "x.aof", "--max-memory", "1MB").exits(2).says("at least 48 MiB")
}

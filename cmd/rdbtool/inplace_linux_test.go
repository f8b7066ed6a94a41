package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const (
	inOwnPIDNamespace = "unshare --pid --fork --mount-proc"
	// Root in a container has no CAP_LEASE by default.
	asContainerRoot = inOwnPIDNamespace + " setpriv --bounding-set -lease"
	// With no CAP_SETUID either, nothing can tell who has another user's file open.
	withoutLeases = asContainerRoot + ",-setuid"
)

// rdbtoolUnder runs the program as a process under a wrapper, or skips the test if the machine forbids that.
func rdbtoolUnder(t *testing.T, wrapper string, args ...string) outcome {
	t.Helper()
	if out, err := shell(t, wrapper+" true").CombinedOutput(); err != nil {
		t.Skipf("%s: %v: %s", wrapper, err, out)
	}
	var stdout, stderr bytes.Buffer
	cmd := shell(t, `exec `+wrapper+` "$0" "$@"`, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the exit code tells
	return outcome{t, args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func giveAway(t *testing.T, dir string) {
	t.Helper()
	if err := filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, 4242, 4242) }); err != nil {
		t.Skip(err)
	}
}

func TestAServerInAnotherPIDNamespaceIsSeen(t *testing.T) {
	t.Parallel()
	for kind, wrapper := range map[testserver.Kind]string{testserver.Redis62: inOwnPIDNamespace, testserver.Valkey9: asContainerRoot} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Dir: t.TempDir()})
			server.DoAll([][]string{{"SET", "a", "1"}, {"FLUSHALL"}, {"SET", "b", "2"}, {"SAVE"}})
			log, other := server.AOFPath(), writeAOF(t, "SET c 3")
			giveAway(t, server.Dir)
			rdbtoolUnder(t, wrapper, "--version").exits(0)
			before := simdisk.Capture(t, server.Dir).String()
			var runs sync.WaitGroup
			for _, args := range [][]string{
				{"convert", other, "--force", "-o", log},
				{"convert", other, "--force", "-o", filepath.Join(server.Dir, "dump.rdb")},
				{"aof", "repair", server.Dir, "--in-place"},
				{"aof", "repair", server.Dir, "--in-place", "--undo-flush"},
				{"aof", "rewrite", server.Dir, "--in-place", "--server-stopped"},
			} {
				if args[0] == "aof" {
					rdbtoolUnder(t, wrapper, args...).exits(2).says("is in use")
				} else {
					runs.Go(func() { rdbtoolUnder(t, wrapper, args...).says("is in use") })
				}
			}
			runs.Wait()
			if simdisk.Capture(t, server.Dir).String() != before {
				t.Error("the files were changed")
			}
			server.Do("SET", "later", "1")
			want := server.State()
			server.Stop()
			rdbtoolUnder(t, wrapper, "aof", "rewrite", server.Dir, "--in-place").exits(0)
			if diff := testserver.Diff(want, testserver.StateOf(t, kind, log)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// startUntil starts a server, which ends with the test, and waits until it prints a text.
func startUntil(t *testing.T, text, program, dir string, args ...string) {
	t.Helper()
	server := exec.CommandContext(t.Context(), program, append([]string{"--port", "0", "--dir", dir, "--unixsocket", "socket"}, args...)...)
	output, err := server.StdoutPipe()
	succeed(t, err, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("the server ended before it printed %q", text)
}

func TestAServerThatIsStillLoadingIsSeen(t *testing.T) {
	t.Parallel()
	s := newStoppedServer(t, testserver.Redis74)
	rdbtoolUnder(t, inOwnPIDNamespace, "--version").exits(0)
	program, err := testserver.Redis74.Program("server")
	succeed(t, err)
	startUntil(t, "RDB base file", program, s.dir, "--appendonly", "yes", "--key-load-delay", "500000")
	rdbtoolUnder(t, inOwnPIDNamespace, "aof", "rewrite", s.dir, "--in-place").exits(2).says("is in use")
}

func TestARenamedServerIsSeen(t *testing.T) {
	t.Parallel()
	testserver.Require(t, testserver.Redis62)
	program, err := testserver.Redis62.Program("server")
	succeed(t, err)
	for _, name := range []string{"redis6-server", "cache"} {
		renamed, dir := scratch(t, name), t.TempDir()
		succeed(t, os.Symlink(program, renamed))
		// With appendonly off it has no file open.
		startUntil(t, "to accept connections", renamed, dir)
		log := writeFile(t, filepath.Join(dir, "appendonly.aof"), append(readFile(t, writeAOF(t, "SET a 1")), tornCommand...))
		rdbtool(t, "aof", "repair", log, "--in-place").exits(2).says("is in use", name)
	}
}

func TestWhereNothingCanTellAChangeNeedsTheFlag(t *testing.T) {
	t.Parallel()
	log := writeAOF(t, "SET a 1", "FLUSHALL", "SET b 2")
	whole := readFile(t, log)
	giveAway(t, log)
	rdbtoolUnder(t, withoutLeases, "aof", "repair", log, "--in-place").exits(0).prints("healthy")
	torn := append(slices.Clip(whole), tornCommand...)
	for _, c := range []struct {
		data []byte
		args []string
	}{
		{torn, []string{"aof", "repair", log, "--in-place"}},
		{whole, []string{"aof", "repair", log, "--in-place", "--undo-flush"}},
		{whole, []string{"aof", "rewrite", log, "--in-place"}},
		{whole, []string{"aof", "rewrite", writeAOF(t, "SET c 3"), "--force", "-o", log}},
	} {
		writeFile(t, log, c.data)
		rdbtoolUnder(t, withoutLeases, c.args...).exits(2).says("no way to tell", "--server-stopped")
		if !bytes.Equal(readFile(t, log), c.data) {
			t.Errorf("%q changed the AOF", c.args)
		}
		rdbtoolUnder(t, withoutLeases, append(c.args, "--server-stopped")...).exits(0)
	}
}

func TestOfTwoRacingRepairsOneWins(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88} {
		s := newStoppedServer(t, kind)
		whole := readFile(t, s.last)
		for range 5 {
			writeFile(t, s.last, append(slices.Clip(whole), tornCommand...))
			out, _ := shell(t, `for i in 1 2; do "$0" aof repair "$1" --in-place & done; wait`, s.dir).CombinedOutput()
			if strings.Count(string(out), "The original is kept") != 1 || !bytes.Equal(readFile(t, s.last), whole) {
				t.Fatalf("%s", out)
			}
		}
	}
}

func TestTheNextRunClearsWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	source := bulkyRDB(t)
	snapshot := readFile(t, source)
	for _, name := range []string{"x.rdb", "x/"} {
		dir := t.TempDir()
		temporary := func() []string {
			found, _ := filepath.Glob(filepath.Join(dir, ".rdbtool-*"))
			return found
		}
		cmd := shell(t, `exec "$0" convert - --no-compression -o "$1"`, dir+"/"+name)
		stdin, err := cmd.StdinPipe()
		succeed(t, err, cmd.Start())
		_, err = io.Copy(stdin, bytes.NewReader(snapshot[:len(snapshot)/2]))
		succeed(t, err)
		for len(temporary()) == 0 {
			time.Sleep(time.Millisecond)
		}
		rdbtool(t, "convert", source, "-o", filepath.Join(dir, "beside.rdb")).exits(0)
		for start := time.Now(); len(temporary()) == 0; time.Sleep(time.Millisecond) {
			if time.Since(start) > 10*time.Second {
				t.Fatal("the file of a live run was removed")
			}
		}
		succeed(t, cmd.Process.Kill())
		_ = cmd.Wait()
		rdbtool(t, "convert", source, "-o", dir+"/"+name).exits(0)
		if left := temporary(); len(left) > 0 {
			t.Errorf("%q is left", left)
		}
	}
}

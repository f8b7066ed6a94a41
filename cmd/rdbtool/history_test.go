package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A followed is a server with a follower, which rewrites its AOF whenever that passes 10 kB.
type followed struct {
	*testserver.Server
	t     *testing.T
	dir   string
	child *exec.Cmd
}

func newFollowed(t *testing.T) *followed {
	if runtime.GOOS == "windows" {
		t.Skip("no signal can be sent")
	}
	server := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{"repl-diskless-sync no"}})
	f := &followed{Server: server, t: t, dir: scratch(t, "backup")}
	t.Cleanup(f.kill)
	f.start()
	return f
}

func (f *followed) start(flags ...string) {
	f.child = exec.Command(os.Args[0], append([]string{"backup", "--follow", "unix://" + f.Socket, "-o", f.dir, "--auto-aof-rewrite-min-size", "10KB"}, flags...)...)
	f.child.Env, f.child.Stderr = append(os.Environ(), asProgram+"=1"), f.t.Output()
	if err := f.child.Start(); err != nil {
		f.t.Fatal(err)
	}
	f.awaitSeen(time.Now().Add(time.Second))
}

func (f *followed) kill() { _, _ = f.child.Process.Kill(), f.child.Wait() }

// awaitSeen waits until the follower has all that the server had done by the second of t.
func (f *followed) awaitSeen(t time.Time) {
	testserver.Eventually(f.t, "the follower to catch up", func() bool { return generation.ReadSeen(fsys.Disk{}, f.dir).Time.Unix() >= t.Unix() })
}

// moment returns a second that has passed, in which nothing was written and the follower had everything.
func (f *followed) moment() string {
	f.awaitSeen(time.Now().Add(time.Second))
	now := time.Now()
	f.awaitSeen(now.Add(time.Second))
	return fmt.Sprint("@", now.Unix())
}

// rewrite returns the path of the generation that it ends.
func (f *followed) rewrite() string {
	before, _ := generation.List(fsys.Disk{}, f.dir)
	f.DoAll([][]string{{"MULTI"}, {"SET", "big", strings.Repeat("x", 20_000)}, {"DEL", "big"}, {"EXEC"}})
	var after []generation.Generation
	testserver.Eventually(f.t, "a rewrite", func() bool {
		if after, _ = generation.List(fsys.Disk{}, f.dir); len(after) == len(before) {
			return false
		}
		_, err := os.Stat(filepath.Join(after[len(after)-1].Path, generation.NumbersFile))
		return err == nil
	})
	return after[len(after)-1].Path
}

// numberOf returns the number that "aof log" gives the last command with this word in it.
func numberOf(t *testing.T, dir, word string) (number string) {
	t.Helper()
	for line := range strings.Lines(rdbtool(t, "aof", "log", dir, "--json").exits(0).stdout) {
		var row struct{ Number int64 }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(line, strconv.Quote(word)) {
			number = fmt.Sprint(row.Number)
		}
	}
	return number
}

func wantCut(t *testing.T, want *testserver.State, dir string, cut ...string) {
	t.Helper()
	out := scratch(t, "cut.rdb")
	rdbtool(t, append([]string{"convert", dir, "-o", out}, cut...)...).exits(0)
	if diff := testserver.Diff(want, testserver.StateOf(t, testserver.Redis74, out)); diff != "" {
		t.Errorf("%q: %s", cut, diff)
	}
}

func TestAFollowersGenerationsAreOneHistory(t *testing.T) {
	t.Parallel()
	f := newFollowed(t)
	f.Do("RPUSH", "list", "first")
	early, earlyTime := f.State(), f.moment()
	f.Do("RPUSH", "list", "second")
	oldest := f.rewrite()
	f.DoAll([][]string{{"RPUSH", "list", "third"}, {"MSET", "a", "1", "b", "2"}})
	beforeFlush := f.State()
	f.Do("FLUSHALL")
	f.Do("RPUSH", "list", "fourth")
	middle := f.rewrite()
	late := f.State()
	f.Do("RPUSH", "list", "fifth")
	f.awaitSeen(time.Now().Add(time.Second))
	f.kill()

	numbers := map[string]string{}
	for _, word := range []string{"second", "FLUSHALL", "fifth"} {
		numbers[word] = numberOf(t, f.dir, word)
	}
	reachesBack := func() {
		t.Helper()
		wantCut(t, early, f.dir, "--until", earlyTime)
		wantCut(t, early, f.dir, "--before", numbers["second"])
		wantCut(t, beforeFlush, f.dir, "--before", "flush")
		wantCut(t, late, f.dir, "--before", numbers["fifth"])
		rdbtool(t, "get", f.dir, "list", "--history").exits(0).prints("first", "third", "FLUSHALL", "fifth")
		rdbtool(t, "inspect", f.dir, "--fail-on", "flush-in-log").exits(1).prints("(command " + numbers["FLUSHALL"] + ",")
		if got := numberOf(t, middle, "FLUSHALL"); got != numbers["FLUSHALL"] {
			t.Errorf("the flush is command %s in its generation, and %s in the history", got, numbers["FLUSHALL"])
		}
	}
	reachesBack()

	// The first release wrote no records.
	for _, dir := range []string{f.dir, oldest, middle} {
		_, _ = os.Remove(filepath.Join(dir, generation.NumbersFile)), os.Remove(filepath.Join(dir, generation.SeenFile))
	}
	reachesBack()

	// The flush keeps the second generation, and the first goes.
	f.start("--keep-for", "1s")
	testserver.Eventually(t, "the removal", func() bool { _, err := os.Stat(oldest); return err != nil })
	f.kill()
	wantCut(t, beforeFlush, f.dir, "--before", numbers["FLUSHALL"])
	rdbtool(t, "dump", f.dir, "--before", numbers["second"]).exits(1).says("has been removed")
	rdbtool(t, "dump", f.dir, "--until", earlyTime).exits(1).says("holds nothing of the time before")
	if err := os.RemoveAll(middle); err != nil {
		t.Fatal(err)
	}
	if got := numberOf(t, f.dir, "fifth"); got != numbers["fifth"] {
		t.Errorf("command %s has become command %s", numbers["fifth"], got)
	}
}

func TestATimeWhenTheFollowerWasAwayIsRefused(t *testing.T) {
	t.Parallel()
	f := newFollowed(t)
	f.Do("SET", "k", "before")
	before, beforeTime := f.State(), f.moment()
	away := func(commands ...[]string) (inside string) {
		f.kill()
		f.DoAll(commands)
		inside = fmt.Sprint("@", time.Now().Unix())
		time.Sleep(time.Second)
		f.start()
		return inside
	}
	inside := away([]string{"SET", "k", "missed"}, []string{"SET", "k", "missed too"})
	after, afterTime := f.State(), f.moment()
	gap := fmt.Sprintf("commands %d to %s", mustAtoi(t, numberOf(t, f.dir, "missed"))-1, numberOf(t, f.dir, "missed too")) // with their SELECT
	rdbtool(t, "dump", f.dir, "--until", inside).exits(1).says("was away", gap)
	rdbtool(t, "aof", "log", f.dir, "--key", "k").exits(0).prints("arrived late")

	lost := away([]string{"DEBUG", "CHANGE-REPL-ID"}, []string{"SET", "k", "unseen"})
	rdbtool(t, "dump", f.dir, "--until", lost).exits(1).says("a full sync between commands")
	rdbtool(t, "aof", "log", f.dir).exits(0).prints("missed").says("a full sync")
	wantCut(t, before, f.dir, "--until", beforeTime)
	wantCut(t, after, f.dir, "--until", afterTime)
	wantCut(t, f.State(), f.dir, "--until", "now")

	f.kill()
	time.Sleep(generation.MostDelay + time.Second)
	rdbtool(t, "dump", f.dir, "--until", "now").exits(1).says("has been away since")
}

func mustAtoi(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestBeforeLeavesOutItsSecondAndUntilKeepsIt(t *testing.T) {
	t.Parallel()
	var log []byte
	for i, value := range []string{"early", "exact", "late"} {
		log = aof.AppendCommand(aof.AppendTimestamp(log, 1798761600+int64(i)), "SET", "k", value)
	}
	path := writeFile(t, scratch(t, "appendonly.aof"), log)
	rdbtool(t, "get", path, "k", "--until", "@1798761601").exits(0).prints("exact")
	rdbtool(t, "get", path, "k", "--before", "@1798761601").exits(0).prints("early")
	rdbtool(t, "get", path, "k", "--before", "2027-01-01T00:00:02Z", "--until", "@1798761609").exits(0).prints("exact")
	rdbtool(t, "aof", "log", path, "--before", "@1798761601").exits(0).says("Stopped before command 2")
}

func TestAFlushInsideAScriptIsSeen(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis62, testserver.Options{AppendOnly: true, Config: []string{"lua-replicate-commands no"}})
	const script = "if ARGV[1] == 'yes' then redis.call('FLUSH' .. 'ALL') end return redis.call('INCR', 'runs')"
	server.DoAll([][]string{{"SET", "k", "v"}, {"EVAL", script, "0", "no"}, {"EVAL", script, "0", "yes"}})
	path := server.AOFPath()
	rdbtool(t, "inspect", path, "--fail-on", "flush-in-log").exits(1).prints("FLUSHALL (command 4)")
	if got := listedNumbers(rdbtool(t, "get", path, "k", "--history").exits(0).prints("(runs FLUSHALL)")); got != "2 4" {
		t.Errorf("the history has commands %s", got)
	}
	if got := listedNumbers(rdbtool(t, "aof", "log", path, "--command", "flushall").exits(0)); got != "4" {
		t.Errorf("the flushes are commands %s", got)
	}
}

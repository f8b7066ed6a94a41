package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func wantLoaded(t *testing.T, kind testserver.Kind, path string, want *testserver.State) {
	t.Helper()
	if diff := testserver.Diff(want.WithoutBookkeeping(), testserver.StateOf(t, kind, path).WithoutBookkeeping()); diff != "" {
		t.Fatalf("%s:\n%s", filepath.Base(path), diff)
	}
}

func TestEveryOutputOfARandomAOFLoadsTheSame(t *testing.T) {
	workload.EachSeed(t, 2, func(t *testing.T, kind testserver.Kind, seed uint64) {
		log := workload.AOF(t, kind, seed, workload.All)
		want := testserver.StateOf(t, kind, log)
		snapshot, commands, dir := scratch(t, "x.rdb"), scratch(t, "x.aof"), scratch(t, "dir")
		convert := []string{"convert", log, "-o", snapshot}
		if kind.IsValkey() && seed%3 != 0 {
			convert = append(convert, "--target", "valkey-9.1") // only an RDB base names its fork
		}
		rdbtool(t, convert...).exits(0)
		wantLoaded(t, kind, snapshot, want)
		rdbtool(t, "aof", "rewrite", log, "-o", commands).exits(0)
		wantLoaded(t, kind, commands, want)
		if kind.HasAOFDir() {
			rdbtool(t, "aof", "rewrite", log, "-o", dir).exits(0)
			wantLoaded(t, kind, dir, want)
		}
	})
}

type rewriteReport struct{ Before, After dest.AOFSize }

func rewriteAsCommands(t *testing.T, kind testserver.Kind, source string) (path string, report rewriteReport) {
	t.Helper()
	path = scratch(t, "x.aof")
	args := []string{"aof", "rewrite", source, "--base", "commands", "-o", path, "--json"}
	if kind == testserver.Redis62 {
		args = append(args, "--target", "redis-6.2") // its commands could be those of Redis 5, which has no SET with an expiry time
	}
	if err := json.Unmarshal([]byte(rdbtool(t, args...).exits(0).stdout), &report); err != nil {
		t.Fatal(err)
	}
	if size := int64(len(readFile(t, path))); size != report.After.Bytes {
		t.Errorf("reported %d bytes, and wrote %d", report.After.Bytes, size)
	}
	return path, report
}

func TestAofRewriteIsNoLongerThanTheServers(t *testing.T) {
	long := []string{"RPUSH", "list"}
	for i := range 65 {
		long = append(long, fmt.Sprint(i))
	}
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: []string{"aof-use-rdb-preamble no"}})
		for name, c := range map[string]struct {
			commands [][]string
			fewer    bool
		}{
			"plain keys":      {[][]string{{"SET", "a", "1"}, {"HSET", "h", "f", "v"}, {"ZADD", "z", "1.5", "m"}, {"XADD", "s", "1", "f", "v"}}, false},
			"a TTL":           {[][]string{{"SET", "a", "1", "PXAT", fmt.Sprint(workload.Future)}}, true},
			"65 elements":     {[][]string{long}, true},
			"random commands": {workload.Random(kind, seed, 2000, workload.All&^workload.Flushes), true},
		} {
			server.Do("FLUSHALL")
			server.Pipeline(c.commands)
			fromHistory, ours := rewriteAsCommands(t, kind, server.AOFPath())
			server.Rewrite()
			_, fromTheirs := rewriteAsCommands(t, kind, server.AOFPath())
			theirs := fromTheirs.Before
			for _, size := range []dest.AOFSize{ours.After, fromTheirs.After} {
				if size.Commands > theirs.Commands || size.Bytes > theirs.Bytes || c.fewer && (size.Commands == theirs.Commands || size.Bytes == theirs.Bytes) {
					t.Errorf("%s: wrote %v, and the server %v", name, size, theirs)
				}
			}
			again, second := rewriteAsCommands(t, kind, fromHistory)
			// The second time may still sort the integers of a set, as a server does.
			third, _ := rewriteAsCommands(t, kind, again)
			if second.Before != ours.After || second.After != ours.After || !bytes.Equal(readFile(t, third), readFile(t, again)) {
				t.Errorf("%s: rewriting again turns %v into %v, or changes the bytes", name, second.Before, second.After)
			}
		}
	})
}

func TestAofRewriteInPlace(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Dir: t.TempDir()})
		server.DoAll([][]string{{"SET", "flushed", "1"}, {"FLUSHALL"}, {"INCR", "n"}, {"INCR", "n"}, {"RPUSH", "list", "a"}})
		want, log := server.State(), server.AOFPath()
		if runtime.GOOS == "linux" { // where open files can be seen
			rdbtool(t, "aof", "rewrite", log, "--in-place").exits(2)
		}
		server.Stop()

		rdbtool(t, "aof", "rewrite", server.Dir, "--in-place").exits(0).says("Before: ", "6 commands", "After: ", log+".orig")
		wantLoaded(t, kind, log, want)
		rdbtool(t, "aof", "log", log, "--command", "flushall").exits(0).says("no command to list")
		rdbtool(t, "dump", log+".orig", "--before", "flush").exits(0).prints(`"key":"flushed"`)
		rdbtool(t, "aof", "rewrite", log, "--in-place", "--base", "rdb").exits(0).says("After:  an RDB", log+".orig.2")
		wantLoaded(t, kind, log, want)
	})
}

func TestAofRewriteRefusesAndChangesNothing(t *testing.T) {
	log := writeAOF(t, "SET a 1", "SET a 2")
	snapshot := scratch(t, "dump.rdb")
	rdbtool(t, "convert", log, "-o", snapshot).exits(0)
	before := readFile(t, log)
	for flags, reason := range map[string]string{
		"":                         "-o DEST or --in-place",
		"--in-place --match a":     "never removes keys",
		"--in-place --before 2":    "never removes keys",
		"--in-place -o x.aof":      "one or the other",
		"-o x.rdb --base commands": "cannot hold commands",
	} {
		rdbtool(t, append([]string{"aof", "rewrite", log}, strings.Fields(flags)...)...).exits(2).says(reason)
	}
	rdbtool(t, "aof", "rewrite", snapshot, "--in-place").exits(2).says("not a plain AOF")
	if !bytes.Equal(readFile(t, log), before) {
		t.Error("the AOF was changed")
	}
}

func TestAofRewriteKeepsModuleCommands(t *testing.T) {
	kind := testserver.Redis88
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
	add := func(key, element string) []string { return []string{"VADD", key, "VALUES", "2", "1", "2", element} }
	server.DoAll([][]string{add("calm", "a"), add("busy", "a"), {"SET", "plain", "v"}})
	server.Rewrite()
	server.DoAll([][]string{add("busy", "b"), {"VREM", "busy", "a"}, {"RENAME", "busy", "moved"}, {"SWAPDB", "0", "3"}, add("new", "c")})
	for _, output := range [][]string{{"x.aof", "commands"}, {"x.aof", "rdb"}, {"dir", "commands"}, {"dir", "rdb"}} {
		path := scratch(t, output[0])
		rdbtool(t, "aof", "rewrite", server.AOFPath(), "-o", path, "--base", output[1]).exits(0).says("Kept 4 commands unreplayed")
		wantLoaded(t, kind, path, server.State())
	}
	path := scratch(t, "x.rdb")
	rdbtool(t, "convert", server.AOFPath(), "-o", path).exits(1).says("VADD, VREM", `"moved" (db 3)`, "--allow-loss")
	wantNothingBeside(t, path)
}

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/simdisk"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const tornCommand = "*3\r\n$3\r\nSET\r\n$4\r\nto"

func eachRepairedServer(t *testing.T, test func(*testing.T, testserver.Kind)) {
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88, testserver.Valkey9} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func numberedSets(from, to int) (commands [][]string) {
	for i := from; i < to; i++ {
		commands = append(commands, []string{"SET", "key:" + strconv.Itoa(i), "value-" + strconv.Itoa(i)})
	}
	return commands
}

// A stoppedServer is the data directory of a server that had 1,000 keys in its base and 1,000 after it.
type stoppedServer struct {
	dir, log, base, last string
	state                *testserver.State
}

func newStoppedServer(t *testing.T, kind testserver.Kind) stoppedServer {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Dir: scratch(t, "data é"), AppendOnly: true})
	server.DoAll(numberedSets(0, 1000))
	server.Rewrite()
	server.DoAll(numberedSets(1000, 2000))
	s := stoppedServer{server.Dir, server.AOFPath(), server.AOFPath(), server.AOFPath(), server.State()}
	if kind.HasAOFDir() {
		s.base, s.last = filepath.Join(s.log, "appendonly.aof.2.base.rdb"), filepath.Join(s.log, "appendonly.aof.2.incr.aof")
	}
	server.Stop()
	return s
}

func (s stoppedServer) wantAll(t *testing.T, kind testserver.Kind, path string) {
	t.Helper()
	if diff := testserver.Diff(s.state, testserver.StateOf(t, kind, path, "aof-load-truncated no")); diff != "" {
		t.Error(diff)
	}
}

// wantMost requires that path has no wrong key, and lacks no more than so many.
func (s stoppedServer) wantMost(t *testing.T, kind testserver.Kind, path string, mostLost int) {
	t.Helper()
	got := testserver.StateOf(t, kind, path, "aof-load-truncated no")
	for _, key := range got.Keys {
		if want := s.state.Find(key.DB, string(key.Name)); want == nil || want.String != key.String {
			t.Errorf("invented %q", key.Name)
		}
	}
	if lost := len(s.state.Keys) - len(got.Keys); lost < 1 || lost > mostLost {
		t.Errorf("lost %d keys", lost)
	}
}

// punchHole overwrites 512 bytes, from at on or from that far before the end.
func punchHole(t *testing.T, path string, at int) {
	t.Helper()
	data := readFile(t, path)
	copy(data[(len(data)+at)%len(data):], make([]byte, 512))
	writeFile(t, path, data)
}

func TestRepairInPlaceBeforeEachStart(t *testing.T) {
	rdbtool(t, "aof", "repair", t.TempDir(), "--in-place").exits(0).prints("no AOF yet")
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		s := newStoppedServer(t, kind)
		whole, before := readFile(t, s.last), simdisk.Capture(t, s.dir).String()
		rdbtool(t, "aof", "repair", s.dir).exits(0).prints("healthy")
		rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(0)
		if simdisk.Capture(t, s.dir).String() != before {
			t.Error("a healthy AOF was changed")
		}

		for _, suffix := range []string{"", ".2"} {
			writeFile(t, s.last, append(slices.Clip(whole), tornCommand...))
			rdbtool(t, "aof", "repair", s.dir).exits(1).prints("ends inside a command", "drops 19 bytes", " -o repaired")
			rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(0).says(".orig" + suffix + `"`)
			if !bytes.Equal(readFile(t, s.last), whole) || string(readFile(t, s.log+".dropped"+suffix)) != tornCommand {
				t.Error("the tail was not moved aside")
			}
		}
		s.wantAll(t, kind, s.log)
	})
}

func TestRepairInPlaceRefusesARunningServer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows the files of other processes")
	}
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		s := newStoppedServer(t, kind)
		testserver.Start(t, kind, testserver.Options{Dir: s.dir, AppendOnly: true})
		rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(2).says("is in use")
		writeFile(t, s.last, append(readFile(t, s.last), tornCommand...))
		before := simdisk.Capture(t, s.dir).String()
		rdbtool(t, "aof", "repair", s.log, "--in-place").exits(2).says("is in use")
		if simdisk.Capture(t, s.dir).String() != before {
			t.Error("the AOF was changed")
		}
	})
}

func TestRepairNeedsAChoiceAtDamage(t *testing.T) {
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		s := newStoppedServer(t, kind)
		punchHole(t, s.last, -30000)
		out := scratch(t, filepath.Base(s.log))
		rdbtool(t, "aof", "repair", s.log, "-o", out).exits(1).prints("--on-damage cut", "--on-damage skip")
		wantNothingBeside(t, out)

		var plan struct {
			Healthy  bool
			Findings []struct{ Start, End int }
			Costs    []struct {
				Lost int `json:"commands_lost"`
			}
		}
		if err := json.Unmarshal([]byte(rdbtool(t, "aof", "repair", s.log, "--json").exits(1).stdout), &plan); err != nil {
			t.Fatal(err)
		}
		if plan.Healthy || len(plan.Findings) != 1 || len(plan.Costs) != 2 || plan.Costs[0].Lost < 600 || plan.Costs[1].Lost != 0 {
			t.Fatalf("got %+v", plan)
		}

		rdbtool(t, "aof", "repair", s.log, "--on-damage", "skip", "-o", out).exits(1).prints("--on-damage skip --assume-db 0").says("SELECT")
		rdbtool(t, "aof", "repair", s.log, "--on-damage", "skip", "--assume-db", "0", "-o", out).exits(0).says("database [0]", "To put it into service")
		s.wantMost(t, kind, out, 14)
		if hole := plan.Findings[0]; !bytes.Equal(readFile(t, out+".dropped"), readFile(t, s.last)[hole.Start:hole.End]) {
			t.Error("the dropped bytes were not saved")
		}
		rdbtool(t, "aof", "repair", s.log, "--on-damage", "cut", "-o", out).exits(2).says("--force")
		rdbtool(t, "aof", "repair", s.log, "--on-damage", "cut", "-o", out, "--force").exits(0)
		s.wantMost(t, kind, out, plan.Costs[0].Lost+14)
	})
}

func TestRepairWritesEachForm(t *testing.T) {
	for _, from := range []testserver.Kind{testserver.Redis62, testserver.Redis88} {
		s := newStoppedServer(t, from)
		writeFile(t, s.last, append(readFile(t, s.last), tornCommand...))
		for _, args := range [][]string{{"x.aof"}, {"x.rdb"}, {"x/"}, {"y", "--appendfilename", "other.aof"}} {
			out := scratch(t, args[0])
			rdbtool(t, append([]string{"aof", "repair", s.log, "-o", out}, args[1:]...)...).exits(0)
			s.wantAll(t, testserver.Redis88, out)
		}
		compressed := scratch(t, "x.aof.zst")
		rdbtool(t, "aof", "repair", s.log, "-o", compressed).exits(0)
		piped := rdbtoolWith(t, bytes.NewReader(readFile(t, compressed)), "aof", "repair", "-", "-o", "-", "--to", "aof").exits(0)
		s.wantAll(t, from, writeFile(t, scratch(t, "piped.aof"), []byte(piped.stdout)))
	}
}

func TestRepairRebuildsAManifestInPlace(t *testing.T) {
	s := newStoppedServer(t, testserver.Valkey9)
	rdbtool(t, "aof", "repair", s.last).exits(1).says("only one file")
	if err := os.Remove(filepath.Join(s.log, "appendonly.aof.manifest")); err != nil {
		t.Fatal(err)
	}
	rdbtool(t, "aof", "repair", s.dir, "--in-place").exits(0).prints("the manifest is missing")
	s.wantAll(t, testserver.Valkey9, s.log)
}

func TestRepairAsksForALostDatabase(t *testing.T) {
	log := writeAOF(t, "SELECT 2", "SET a 1", "SELECT 0", "SET b 2")
	writeFile(t, log, slices.Concat(readFile(t, log), make([]byte, 512), readFile(t, writeAOF(t, "SET c 3"))))
	out := scratch(t, "repaired.aof")
	rdbtool(t, "aof", "repair", log, "--on-damage", "skip", "-o", out).exits(1).prints("--assume-db N").says("SELECT")
	rdbtool(t, "aof", "repair", log, "--on-damage", "skip", "--assume-db", "2", "-o", out).exits(0)
	if state := testserver.StateOf(t, testserver.Redis62, out); state.Find(2, "c") == nil {
		t.Errorf("got %+v", state)
	}
}

func TestRepairPointsAtFlushesAndUndoesNone(t *testing.T) {
	log, out := writeAOF(t, "SELECT 0", "SET a 1", "WIPE", "SET b 2"), scratch(t, "copy.aof")
	rdbtool(t, "aof", "repair", log).exits(1).prints(`"WIPE"`, "--rename-command")
	rdbtool(t, "aof", "repair", log, "--rename-command", "WIPE=FLUSHALL", "-o", out).exits(0).
		prints("FLUSHALL, command 3", "--rename-command WIPE=FLUSHALL --undo-flush")
	if !bytes.Equal(readFile(t, out), readFile(t, log)) {
		t.Error("a healthy AOF was not copied as it is")
	}
}

func TestRepairRefusesWhatIsNoPlainAOF(t *testing.T) {
	page := writeFile(t, scratch(t, "appendonly.aof"), []byte("<!DOCTYPE html>\n<html>502</html>\n"))
	rdbtool(t, "aof", "repair", page, "--on-damage", "cut", "--in-place").exits(1).says("HTML")

	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	for _, command := range numberedSets(0, 5000) {
		_, _ = w.Write(testserver.AppendCommand(nil, command...))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	cut := writeFile(t, scratch(t, "log.aof.gz"), compressed.Bytes()[:compressed.Len()/2])
	rdbtool(t, "aof", "repair", cut, "-o", scratch(t, "x.aof")).exits(1).prints("compression")
	rdbtool(t, "aof", "repair", cut, "--on-damage", "cut", "--in-place").exits(2).says("use -o DEST")
	rdbtool(t, "aof", "repair", cut, "--on-damage", "cut", "-o", scratch(t, "x.aof")).exits(0)
}

func TestRepairPlanStaysText(t *testing.T) {
	if plan := rdbtool(t, "aof", "repair", writeAOF(t, "SET a 1", "\x1b[2J\nx 1", "SET b 2")).exits(1).stdout; strings.Contains(plan, "\x1b") {
		t.Errorf("got %q", plan)
	}
}

func TestAChangedLengthIsNoTornEndEvenBesideOne(t *testing.T) {
	t.Parallel()
	log := bytes.Replace(readFile(t, writeAOF(t, "SET a 1", "SET long 0123456789", "SET b 2", "SET c 3")), []byte("$10"), []byte("$90"), 1)
	for cut := range len("*3\r\n$3\r\nSET\r\n$1\r\nc\r\n$1\r\n3\r\n") {
		path := writeFile(t, scratch(t, "x.aof"), log[:len(log)-cut])
		rdbtool(t, "dump", path).exits(1).says("length may have been changed")
		rdbtool(t, "aof", "repair", path, "--in-place").exits(1).prints("length may have been changed")
	}
	path, dest := writeFile(t, scratch(t, "x.aof"), log[:len(log)-3]), scratch(t, "repaired.aof")
	rdbtool(t, "aof", "repair", path, "--on-damage", "skip", "-o", dest).exits(0)
	wantLoadsAs(t, dest, "SET a 1", "SET b 2")

	withCR := "#TS:5\r" + strings.ReplaceAll(string(readFile(t, writeAOF(t, "SET a 1"))), "\n", "")
	rdbtool(t, "dump", writeFile(t, scratch(t, "x.aof"), []byte(withCR))).exits(1).says("ends in CR")
}

func TestALostOrUnlistedPartIsNeverHealthy(t *testing.T) {
	t.Parallel()
	snapshot, _ := rdbOf(t, testserver.Redis72, [][]string{{"SET", "a", "1"}})
	newAOF := func() (dir string, part func(string) string) {
		dir = converted(t, "log", snapshot)
		return dir, func(name string) string { return filepath.Join(dir, "appendonly.aof."+name) }
	}

	dir, part := newAOF()
	writeFile(t, part("1.base.rdb"), nil)
	writeFile(t, part("1.incr.aof"), readFile(t, writeAOF(t, "SET b 2")))
	rdbtool(t, "check", dir).exits(1).says("base RDB is empty")
	rdbtool(t, "aof", "repair", dir, "--in-place").exits(1).prints("base RDB is empty")
	rdbtool(t, "aof", "repair", dir, "--in-place", "--on-damage", "skip").exits(0)
	rdbtool(t, "check", dir).exits(0)
	wantLoadsAs(t, dir, "SET b 2")

	dir, part = newAOF()
	succeed(t, os.Remove(part("manifest")), os.Remove(part("1.incr.aof")))
	rdbtool(t, "aof", "repair", dir, "--in-place").exits(1).prints("incr.aof", "missing")
	rdbtool(t, "aof", "repair", dir, "--in-place", "--on-damage", "cut").exits(0)
	wantLoadsAs(t, dir, "SET a 1")

	dir, part = newAOF()
	writeFile(t, part("1.incr.aof"), readFile(t, writeAOF(t, "FLUSHALL")))
	writeFile(t, part("2.incr.aof"), readFile(t, writeAOF(t, "SET b 2")))
	rdbtool(t, "inspect", dir).exits(1).says("does not list", "2.incr.aof")
	dest := scratch(t, "rescued")
	rdbtool(t, "aof", "repair", dir, "--undo-flush", "-o", dest).exits(1)
	rdbtool(t, "aof", "repair", dir, "--undo-flush", "--on-damage", "skip", "-o", dest).exits(0)
	wantLoadsAs(t, dest, "SET a 1", "SET b 2")
	rdbtool(t, "check", dir).exits(1).says("leaves out a file")
	rdbtool(t, "aof", "rewrite", dir, "--in-place").exits(1).says("leaves out a file")

	for choice, want := range map[string][]string{"cut": {"SET a 1"}, "skip": {"SET a 1", "SET b 2"}} {
		dir, part = newAOF()
		writeFile(t, part("4.incr.aof"), readFile(t, writeAOF(t, "SET b 2")))
		rdbtool(t, "aof", "repair", dir).exits(1).prints("2.incr.aof", "missing", "4.incr.aof")
		rdbtool(t, "aof", "repair", dir, "--in-place", "--on-damage", choice).exits(0)
		rdbtool(t, "check", dir).exits(0)
		wantLoadsAs(t, dir, want...)
	}
}

func TestAnObsoletePartIsNoUnlistedOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "appendonly.aof.manifest"),
		[]byte("file appendonly.aof.2.base.aof seq 2 type b\nfile appendonly.aof.2.incr.aof seq 2 type h\n"))
	writeFile(t, filepath.Join(dir, "appendonly.aof.2.base.aof"), readFile(t, writeAOF(t, "SET a 1")))
	writeFile(t, filepath.Join(dir, "appendonly.aof.2.incr.aof"), readFile(t, writeAOF(t, "INCR a")))
	rdbtool(t, "check", dir).exits(0)
	rdbtool(t, "aof", "repair", dir).exits(0)
	wantLoadsAs(t, dir, "SET a 1")

	// A copy that was updated without deleting has the files of the older base too.
	writeFile(t, filepath.Join(dir, "appendonly.aof.1.base.aof"), nil)
	writeFile(t, filepath.Join(dir, "appendonly.aof.3.incr.aof"), nil)
	writeFile(t, filepath.Join(dir, "appendonly.aof.manifest"),
		[]byte("file appendonly.aof.2.base.aof seq 2 type b\nfile appendonly.aof.3.incr.aof seq 3 type i\n"))
	rdbtool(t, "check", dir).exits(0)
	wantLoadsAs(t, dir, "SET a 1")
}

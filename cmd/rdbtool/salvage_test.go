package main

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestSalvageABaseAndKeepItsCommands(t *testing.T) {
	eachRepairedServer(t, func(t *testing.T, kind testserver.Kind) {
		s := newStoppedServer(t, kind)
		punchHole(t, s.base, 5000)
		rdbtool(t, "aof", "repair", s.dir, "--on-damage", "skip", "--in-place").exits(1).prints("rdbtool salvage")

		out := scratch(t, "salvaged.rdb")
		rdbtool(t, "salvage", s.dir, "-o", out).exits(1).says("leave out every command", "rdbtool salvage '"+s.base)
		wantNothingBeside(t, out)
		run := rdbtool(t, "salvage", s.base, "--json", "-o", out).exits(0).says("no checksum of their own", "not included")
		var report struct {
			Keys, Missing int
			CommandsAt    int `json:"commands_at"`
		}
		if err := json.Unmarshal([]byte(run.stdout), &report); err != nil || report.Keys+report.Missing != 1000 {
			t.Fatalf("got %+v, %v", report, err)
		}
		var commands []byte
		if !kind.HasAOFDir() {
			commands = readFile(t, s.base)[report.CommandsAt:]
		}
		writeFile(t, s.base, append(readFile(t, out), commands...))
		s.wantMost(t, kind, s.log, report.Missing)
	})
}

func TestSalvageARDB(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll(append(numberedSets(0, 100), []string{"DEBUG", "SET-ACTIVE-EXPIRE", "0"}))
	server.Do("EVAL", "redis.call('SET', 'expired', 'x', 'PX', 1)", "0")
	whole := readFile(t, server.Save())

	flipped := slices.Clone(whole)
	flipped[bytes.Index(whole, []byte("value-42"))] ^= 4
	out := scratch(t, "flipped.rdb")
	run := rdbtoolWith(t, bytes.NewReader(flipped), "salvage", "-", "-o", out).exits(0).says("101 keys", "corrected")
	if strings.Contains(run.stderr, "--target") {
		t.Errorf("the fork is known, but it says %s", run.stderr)
	}
	server.Do("DEL", "expired")
	if diff := testserver.Diff(server.State(), testserver.StateOf(t, testserver.Redis88, out)); diff != "" {
		t.Error(diff)
	}

	out = scratch(t, "cut.rdb")
	cut := writeFile(t, scratch(t, "dump.rdb"), whole[:len(whole)/2])
	rdbtool(t, "salvage", cut, "-o", out).exits(0).says("end of the RDB is missing", "a flipped bit inside a value cannot be found")
	if keys := len(testserver.StateOf(t, testserver.Redis88, out).Keys); keys < 40 || keys > 50 {
		t.Errorf("%d keys", keys)
	}
}

func TestSalvageWritesNothingWithoutAKey(t *testing.T) {
	out := scratch(t, "salvaged.rdb")
	nuls := writeFile(t, scratch(t, "dump.rdb"), []byte("REDIS0011"+strings.Repeat("\x00", 5000)))
	rdbtool(t, "salvage", nuls, "-o", out).exits(1).says("no key can be read")
	rdbtool(t, "salvage", writeAOF(t, "SET a 1"), "-o", out).exits(1).says("rdbtool aof repair")
	rdbtool(t, "salvage", nuls).exits(2).says("-o DEST")
	wantNothingBeside(t, out)
}

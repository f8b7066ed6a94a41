package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestCommandsForADatabaseThatTheServerLacksAreRefused(t *testing.T) {
	t.Parallel()
	config := []string{"databases 32"}
	server := testserver.Start(t, testserver.Redis88, testserver.Options{Config: config})
	server.DoAll([][]string{{"SET", "a", "in 0"}, {"SELECT", "16"}, {"SET", "a", "in 16"}, {"SELECT", "20"}, {"SET", "a", "in 20"}})
	saved, out := server.Save(), scratch(t, "out.aof")
	for _, args := range [][]string{
		{"convert", saved, "-o", out},
		{"convert", saved, "-o", out, "--databases", "20"},
		{"salvage", saved, "-o", out},
		{"dump", saved, "--format", "resp"},
		{"aof", "rewrite", saved, "--base", "commands", "-o", out, "--to", "dir"},
		{"aof", "rewrite", writeAOF(t, "SELECT 20", "SET a 1"), "--in-place"},
	} {
		if run := rdbtool(t, args...).exits(1).says("database 20", "--databases 21"); run.stdout != "" {
			t.Errorf("%q wrote %q", args, run.stdout)
		}
	}
	wantNothingBeside(t, out)

	piped := rdbtoolWith(t, bytes.NewBuffer(readFile(t, saved)), "dump", "-", "--format", "resp").exits(1).prints("in 0")
	if strings.Contains(piped.stdout, "in 16") {
		t.Errorf("a pipe gave %q", piped.stdout)
	}
	rdbtoolWith(t, strings.NewReader(piped.stdout), "convert", "-", "-o", out).exits(1).says("RDBTOOL-FAILED")

	rdbtool(t, "convert", saved, "-o", out, "--databases", "21").exits(0)
	loaded := testserver.Start(t, testserver.Redis88, testserver.Options{Load: out, Config: config})
	if diff := testserver.Diff(server.State(), loaded.State()); diff != "" {
		t.Error(diff)
	}
}

func TestConvertRefusesWhatAFailedDumpWrote(t *testing.T) {
	t.Parallel()
	var keys strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&keys, "\x00\x06k%05d\x01v", i)
	}
	// The last item of this list is damaged, and the line has gone out in part by then.
	longList := "\x01\x04list\x80\x00\x01\x00\x01" + strings.Repeat("\x20"+strings.Repeat("x", 32), 1<<16) + "\xc3\x02\x05\x20\x09"
	for name, file := range map[string][]byte{
		"cut":            []byte("REDIS0011" + keys.String()),
		"inside a value": sealedRDB("REDIS0011" + keys.String() + longList),
	} {
		path, out := writeFile(t, scratch(t, "dump.rdb"), file), scratch(t, "out.rdb")
		dumped := rdbtool(t, "dump", path).exits(1).prints("k00000").stdout
		// Like jq, this sorts the fields, and would stop at a line that is no JSON.
		var filtered bytes.Buffer
		for line := range strings.Lines(dumped) {
			var object map[string]json.RawMessage
			if err := json.Unmarshal([]byte(line), &object); err != nil || json.NewEncoder(&filtered).Encode(object) != nil {
				t.Fatalf("%s: %.80s: %v", name, line, err)
			}
		}
		for _, text := range []string{dumped, filtered.String(), rdbtool(t, "dump", path, "--format", "json").exits(1).stdout} {
			rdbtoolWith(t, strings.NewReader(text), "convert", "-", "-o", out).exits(1).says("the dump that wrote these lines failed")
		}
		wantNothingBeside(t, out)
	}
}

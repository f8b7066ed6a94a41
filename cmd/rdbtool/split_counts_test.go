package main

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestShardsAndFilesFromAPipeCarryKeyCounts(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll(numberedSets(0, 1000))
	saved, shards, piped := server.Save(), scratch(t, "shards"), scratch(t, "piped.rdb")
	rdbtool(t, "split", saved, "--shards", "3", "-o", shards).exits(0)
	rdbtoolWith(t, bytes.NewBuffer(readFile(t, saved)), "convert", "-", "-o", piped).exits(0)
	paths, _ := filepath.Glob(filepath.Join(shards, "*.rdb"))
	if len(paths) != 3 {
		t.Fatal(paths)
	}
	for _, path := range append(paths, piped) {
		whole, want := readFile(t, path), len(testserver.StateOf(t, testserver.Redis88, path).Keys)
		run := rdbtoolWith(t, bytes.NewReader(whole[:len(whole)/2]), "salvage", "-", "--json", "-o", scratch(t, "out.rdb")).exits(0)
		var report struct{ Keys, Missing int }
		if err := json.Unmarshal([]byte(run.stdout), &report); err != nil || report.Keys+report.Missing != want {
			t.Errorf("%s has %d keys: got %+v, %v", path, want, report, err)
		}
	}
}

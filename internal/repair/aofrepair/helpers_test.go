package aofrepair_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/storage"
)

var (
	background = context.Background()
	table, _   = command.NewTable(nil) // only renames can fail

	cut  = aofrepair.Choice{OnDamage: aofrepair.Cut}
	skip = aofrepair.Choice{OnDamage: aofrepair.Skip, Databases: []int{0}}
)

func eachServer(t *testing.T, test func(*testing.T, testserver.Kind)) {
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88, testserver.Valkey9} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// trials scales the property tests. RDBTOOL_LONG makes them 15 times as long.
func trials(n int) int {
	if os.Getenv("RDBTOOL_LONG") != "" {
		return 15 * n
	}
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func words(commands ...string) (split [][]string) {
	for _, command := range commands {
		split = append(split, strings.Split(command, " "))
	}
	return split
}

func encoded(commands ...string) string {
	var log []byte
	for _, args := range words(commands...) {
		log = testserver.AppendCommand(log, args...)
	}
	return string(log)
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t testing.TB, path, data string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(data), 0o600))
}

// copyAOF copies a server's AOF, and returns the copy and its last file.
func copyAOF(t testing.TB, path string) (log, last string) {
	t.Helper()
	log = filepath.Join(t.TempDir(), filepath.Base(path))
	if filepath.Ext(path) == ".aof" {
		write(t, log, read(t, path))
		return log, log
	}
	check(t, os.CopyFS(log, os.DirFS(path)))
	parts, err := filepath.Glob(filepath.Join(log, "*.incr.aof"))
	check(t, err)
	return log, slices.Max(parts)
}

func inspect(t testing.TB, path string) *repairjob.Job {
	t.Helper()
	plan, err := repairjob.Open(background, path, repairjob.Options{})
	check(t, err)
	t.Cleanup(plan.Close)
	return plan
}

func inspectBytes(t testing.TB, log string) *repairjob.Job {
	t.Helper()
	file := &aof.Part{ManifestEntry: aof.ManifestEntry{Name: aof.DefaultPrefix}, Size: int64(len(log)), Data: strings.NewReader(log)}
	plan, err := aofrepair.Inspect(background, aofrepair.Input{File: file, Table: table})
	check(t, err)
	return &repairjob.Job{Plan: plan}
}

func repairBytes(t testing.TB, plan *repairjob.Job, choice aofrepair.Choice) string {
	t.Helper()
	m, err := plan.Decide(choice)
	check(t, err)
	var out bytes.Buffer
	check(t, m.WriteFile(background, &out))
	return out.String()
}

func nothing() error { return nil }

// publishCopy writes the repaired AOF in the form of the original, and returns its path.
func publishCopy(t testing.TB, plan *repairjob.Job, choice aofrepair.Choice) string {
	t.Helper()
	m, err := plan.Decide(choice)
	check(t, err)
	path, opts := filepath.Join(t.TempDir(), "repaired"), publish.Options{Sources: plan.Sources()}
	if plan.ManifestPath == "" {
		out, err := storage.NewFile(background, storage.Place{Path: path, Options: opts})
		check(t, err)
		check(t, plan.WriteFile(background, m, out, nothing))
		return path
	}
	out, err := storage.NewDir(background, storage.Place{Path: path, Options: opts})
	check(t, err)
	check(t, plan.WriteDir(background, m, out, plan.Prefix(), nothing))
	return path
}

// expectLoads starts a server that forgives nothing on the AOF at path. It must
// hold the keys of want, but for those named in lost.
func expectLoads(t testing.TB, kind testserver.Kind, path string, want *testserver.State, lost ...string) {
	t.Helper()
	kept := slices.DeleteFunc(slices.Clone(want.Keys), func(k testserver.Key) bool { return slices.Contains(lost, string(k.Name)) })
	if diff := testserver.Diff(&testserver.State{Keys: kept}, testserver.StateOf(t, kind, path, "aof-load-truncated no")); diff != "" {
		t.Error(diff)
	}
}

func kindsOf(plan *repairjob.Job) (kinds []aofrepair.Kind) {
	for _, f := range plan.Findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

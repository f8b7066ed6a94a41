//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func TestRunbookForAMigration(t *testing.T) {
	t.Parallel()
	old, target := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}}), startSource(t, testserver.Valkey9)
	old.DoAll(workload.Populate(old.Kind, workload.All))
	// A program in place of a function, so that the shell's $! is its process.
	dir := t.TempDir()
	self, err := os.Executable()
	cli, cliErr := old.Kind.Program("cli")
	succeed(t, err, cliErr, os.Symlink(self, filepath.Join(dir, "rdbtool")))
	script := []string{fmt.Sprintf(`set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; PATH=%s:$PATH OLD=%s NEW=%s; redis-cli() { %s -e -s %s "$@"; }`,
		display.Shell(dir), display.Shell(urlOf(old)), display.Shell(urlOf(target)), display.Shell(cli), display.Shell(old.Socket))}
	step := func(heading string) []string { return shellLines(t, "docs/migrating.md", heading) }
	script = slices.Concat(script, step("1. Check that the target can hold the data"), step("2. Start the sync"),
		[]string{"redis-cli SET later 1 EX 5000"}, step("3. Cut over"),
		[]string{"redis-cli SET fenced 1 && exit 1"}, step("4. Prove it"), step("5. Go back, if you must"))
	cmd := shell(t, strings.Join(script, "\n"))
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	wantHeld(t, old.State(), target.State())
	if !takesWrites(t, old) || target.Do("EXISTS", "later").Int != 1 {
		t.Error("the fence is up, or a write is lost")
	}
}

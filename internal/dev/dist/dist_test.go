package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/fixtures"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func TestNativeArchiveRunsTheRescueElsewhere(t *testing.T) {
	root, err := testserver.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	r, elsewhere := release{root: root, out: t.TempDir(), version: "v9.8.7"}, t.TempDir()
	if err := r.build([]platform{{runtime.GOOS, runtime.GOARCH}}); err != nil {
		t.Fatal(err)
	}
	read := func(path ...string) string {
		t.Helper()
		data, err := os.ReadFile(filepath.Join(path...))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = elsewhere
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return string(out)
	}
	sum, archive, _ := strings.Cut(strings.TrimSpace(read(r.out, "SHA256SUMS")), "  ")
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(read(r.out, archive)))); got != sum {
		t.Errorf("%s has the checksum %s, and is listed with %s", archive, got, sum)
	}
	run("tar", "-xf", filepath.Join(r.out, archive))

	dir := filepath.Join(elsewhere, "rdbtool-v9.8.7-"+runtime.GOOS+"-"+runtime.GOARCH)
	for name, want := range map[string]string{
		"man/rdbtool-aof-repair.1": "--undo-flush", "completions/_rdbtool": "#compdef", "docs/recovery.md": "# Recovery", "LICENSE": "MIT",
	} {
		if !strings.Contains(read(dir, name), want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
	tool := filepath.Join(dir, "rdbtool")
	if version := run(tool, "--version"); !strings.Contains(version, "v9.8.7") || !strings.Contains(version, runtime.GOARCH) {
		t.Errorf("the version is %q", version)
	}
	run(tool, "aof", "repair", fixtures.Demo.Path(t), "--undo-flush", "--keep-expired", "-o", "rescued")
	if got, want := run(tool, "digest", "rescued", "--keep-expired"), fixtures.Demo.Undone().Answers(t).Digest; !strings.Contains(got, want) {
		t.Errorf("the digest is %q, and the server's without the flush is %s", got, want)
	}
}

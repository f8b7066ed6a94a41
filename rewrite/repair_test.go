package rewrite_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rdbtool/rdbtool/internal/dev/forkfiles"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rewrite"
)

func TestRepairJoinsADamagedDirectoryIntoAFileThatLoads(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true})
	server.Do("SET", "base", "1")
	server.Rewrite()
	server.DoAll([][]string{{"SET", "a", "1"}, {"SET", "lost", "2"}, {"SET", "b", "3"}})
	dir := filepath.Join(t.TempDir(), "appendonlydir")
	must(0, os.CopyFS(dir, os.DirFS(server.AOFPath())))
	must(0, os.Remove(filepath.Join(dir, "appendonly.aof.manifest")))
	incr, hole := must(filepath.Glob(filepath.Join(dir, "*.incr.aof")))[0], make([]byte, 512)
	must(0, os.WriteFile(incr, bytes.Replace(must(os.ReadFile(incr)), []byte("lost\r\n$1\r\n2\r"), hole, 1), 0o600))

	var out, dropped bytes.Buffer
	_, err := rewrite.Repair(t.Context(), &out, dir, rewrite.RepairOptions{})
	if refusal, ok := errors.AsType[*rewrite.RepairError](err); !ok || len(refusal.Faults) != 2 || refusal.Faults[1].LostByCut != 1 || out.Len() > 0 {
		t.Fatalf("with no choice: %#v, and %d bytes", err, out.Len())
	}
	must(rewrite.Repair(t.Context(), &out, dir, rewrite.RepairOptions{OnDamage: rewrite.SkipDamage, AssumeDB: []int{0}, Dropped: &dropped}))
	path := filepath.Join(t.TempDir(), "appendonly.aof")
	must(0, os.WriteFile(path, out.Bytes(), 0o600))
	server.Do("DEL", "lost")
	if diff := testserver.Diff(server.State(), testserver.StateOf(t, testserver.Redis74, path)); diff != "" || !bytes.Contains(dropped.Bytes(), hole) {
		t.Errorf("%s; dropped %q", diff, dropped.Bytes())
	}
}

func TestRepairRefusesAnArchiveOrACompressedFile(t *testing.T) {
	const commands = "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n"
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(0, w.AddFS(fstest.MapFS{"appendonly.aof": {Data: []byte(commands)}}))
	must(0, w.Close())
	for _, contents := range []string{archive.String(), forkfiles.Zstd(commands)} {
		path := filepath.Join(t.TempDir(), "copy")
		must(0, os.WriteFile(path, []byte(contents), 0o600))
		var out bytes.Buffer
		_, err := rewrite.Repair(t.Context(), &out, path, rewrite.RepairOptions{OnDamage: rewrite.SkipDamage})
		if refusal, ok := errors.AsType[*rewrite.RepairError](err); !ok || !strings.Contains(refusal.Error(), "unpack it first") || out.Len() > 0 {
			t.Errorf("got %v, and %d bytes", err, out.Len())
		}
	}
}

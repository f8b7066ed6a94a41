package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

import ff "github.com/rdbtool/rdbtool/internal/dev/forkfiles"

// Dragonfly's header claims a version that lacks its encodings.
func TestASelectionFromDragonflyLoads(t *testing.T) {
	var (
		job Job
		out bytes.Buffer
	)
	job.Selection.Exclude.Add("other")
	sent := ff.Dragonfly("\xfe\x00\x10"+ff.Str("h")+ff.Listpack("f", "v"), "\x00"+ff.Str("other", "v"))
	if err := job.verify(t.Context(), new(RDB), strings.NewReader(sent), &out); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "dump.rdb")
	if err := os.WriteFile(path, out.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	if state := testserver.StateOf(t, testserver.Redis74, path); len(state.Keys) != 1 || state.Find(0, "h") == nil {
		t.Errorf("got %+v", state)
	}
}

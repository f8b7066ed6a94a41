package rdb_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestReplicaOnAFilteredCopyGetsAllTheData(t *testing.T) {
	t.Parallel()
	const kind = testserver.Redis74
	primary := testserver.Start(t, kind, testserver.Options{TCP: true, Config: []string{"repl-diskless-sync-delay 0"}})
	replicaOn := func(path string) *testserver.Server {
		replica := testserver.Start(t, kind, testserver.Options{Load: path, Config: []string{"replicaof 127.0.0.1 " + primary.Info("tcp_port")}})
		testserver.Eventually(t, "the replica is in sync", func() bool { return replica.Info("master_link_status") == "up" })
		return replica
	}
	replicaOn("") // only a primary that has had a replica stores its offset
	primary.DoAll([][]string{{"SET", "kept", "1"}, {"SET", "filtered", "2"}})
	saved, err := os.ReadFile(primary.Save())
	if err != nil || !bytes.Contains(saved, []byte("repl-offset")) {
		t.Fatal("the server stored no offset", err)
	}

	r, err := rdb.NewReader(bytes.NewReader(saved))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	writtenAt := time.Unix(2_000_000_000, 0)
	w, err := rdb.NewWriter(&out, rdb.WriterOptions{Version: r.Version(), WrittenAt: writtenAt})
	for err == nil {
		var e *rdb.Entry
		if e, err = r.Next(); err == nil && string(e.Key) != "filtered" {
			err = w.WriteEntry(e)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "filtered.rdb")
	if err := errors.Join(w.Close(), os.WriteFile(path, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if diff := testserver.Diff(primary.State(), replicaOn(path).State()); diff != "" {
		t.Error(diff)
	}
	if r, err = rdb.NewReader(&out); err != nil {
		t.Fatal(err)
	} else if got := r.Header().WrittenAt; !got.Equal(writtenAt) {
		t.Errorf("the copy is dated %v, want %v", got, writtenAt)
	}
}

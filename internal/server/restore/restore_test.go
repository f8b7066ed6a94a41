package restore

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

// slowData is an RDB whose first pass ends with a call of meanwhile.
type slowData struct {
	file      []byte
	meanwhile func()
}

func (d *slowData) Run(ctx context.Context, sink pipeline.Sink) error {
	r, err := rdb.NewReader(bytes.NewReader(d.file))
	if err != nil {
		return err
	}
	err = pipeline.Run(ctx, r, sink)
	d.meanwhile()
	d.meanwhile = func() {}
	return err
}

// restoreOneKey restores the key k to the server at socket.
func restoreOneKey(t *testing.T, socket string, meanwhile func()) (Result, error) {
	t.Helper()
	origin := testserver.Start(t, testserver.Redis72, testserver.Options{})
	origin.Do("SET", "k", "v")
	file, readErr := os.ReadFile(origin.Save())
	endpoint, err := live.ParseURL("unix://"+socket, live.Options{})
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	server, err := Connect(t.Context(), endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	plan, err := server.Check(t.Context(), &slowData{file, meanwhile}, Options{})
	if err != nil {
		return Result{}, err
	}
	return plan.Write(t.Context())
}

func TestRestoreOutlastsAShortTimeout(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis72, testserver.Options{Config: []string{"timeout 1"}})
	result, err := restoreOneKey(t, server.Socket, func() {
		for range 25 {
			server.Do("PING") // which keeps the test's own connection open
			time.Sleep(100 * time.Millisecond)
		}
	})
	if err != nil || result.Keys != 1 || server.Do("GET", "k").Text != "v" {
		t.Errorf("got %+v: %v", result, err)
	}
}

func TestRestoreSeesSlotsThatBeginToMoveDuringItsCheck(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, testserver.Redis72, 2)
	_, err := restoreOneKey(t, nodes[0].Socket, func() {
		nodes[0].Do("CLUSTER", "SETSLOT", "0", "MIGRATING", nodes[1].Do("CLUSTER", "MYID").Text)
	})
	if !errors.Is(err, live.ErrResharding) || nodes[0].Do("DBSIZE").Int != 0 {
		t.Errorf("got %v", err)
	}
}

package restore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestAFailedLookAfterTheWritesDoesNotSayThatThereWereNone(t *testing.T) {
	t.Parallel()
	behind := testserver.Start(t, testserver.Redis72, testserver.Options{Config: []string{`rename-command EVAL ""`}})
	socket, config := filepath.Join(filepath.Dir(behind.Socket), "proxy"), filepath.Join(t.TempDir(), "pool.yml")
	endpoint, err := live.ParseURL("unix://"+socket, live.Options{})
	pool := fmt.Appendf(nil, "pool:\n  listen: %s\n  redis: true\n  servers:\n   - %s:1 s0\n", socket, behind.Socket)
	if err := errors.Join(err, os.WriteFile(config, pool, 0o600)); err != nil {
		t.Fatal(err)
	}
	testserver.StartTwemproxy(t, config, socket)
	server, err := Connect(t.Context(), endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	plan, err := server.Check(t.Context(), pipeline.Entries{{Key: []byte("k"), Value: rdb.StringValue([]byte("v"))}}, Options{AllowEviction: true})
	if err != nil {
		t.Fatal(err)
	}

	behind.Do("ACL", "SETUSER", "default", "-exists")
	_, err = plan.Write(t.Context())
	if got := behind.Do("GET", "k").Text; got != "v" {
		t.Errorf("the key is %q", got)
	}
	if text := fmt.Sprint(err); !strings.Contains(text, "looking for the keys that were written") || strings.Contains(text, "Nothing was written") || fault.IsData(err) {
		t.Errorf("got %v", err)
	}
}

package backup

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestARewriteAssumesNoSettingOfAModule(t *testing.T) {
	for command, want := range map[string]error{"JSON.SET k $ 1": nil, "TS.ADD k 1 1": errCannotReplay} {
		path := filepath.Join(t.TempDir(), "appendonly.aof")
		if err := os.WriteFile(path, aof.AppendCommand(nil, strings.Fields(command)...), 0o600); err != nil {
			t.Fatal(err)
		}
		log, err := aof.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := writeState(t.Context(), io.Discard, log, rdb.WriterOptions{}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", command, err, want)
		}
		_ = log.Close()
	}
}

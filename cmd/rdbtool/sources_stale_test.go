package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func TestAcknowledgementsAfterAppendonlyWasTurnedOffAreOtherData(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{Dir: t.TempDir(), AppendOnly: true})
	server.DoAll(lines("XADD s 1-1 f v; XGROUP CREATE s g 0; XREADGROUP GROUP g c STREAMS s >; CONFIG SET appendonly no; XACK s g 1-1; SAVE"))
	server.Stop()
	// As if the server had run on for a while.
	files, _ := filepath.Glob(filepath.Join(server.Dir, "appendonlydir", "*"))
	for _, file := range files {
		succeed(t, os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)))
	}
	rdbtool(t, "dump", server.Dir).exits(1).says("holds other data")
}

func TestARelativeTTLDoesNotMakeAnAOFLookStale(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis62, testserver.Options{Dir: t.TempDir(), AppendOnly: true})
	server.Do("SET", "a", "1")
	server.Do("RESTORE", "b", "3600000", server.Do("DUMP", "a").Text)
	server.DoAll(lines("SAVE; SET c 1"))
	server.Stop()
	succeed(t, os.Chtimes(filepath.Join(server.Dir, "appendonly.aof"), time.Time{}, time.Now().Add(time.Minute)))
	rdbtool(t, "dump", server.Dir).exits(0).prints(`"c"`)
}

func TestRepairTakesNoEmptyDownloadForAnAOF(t *testing.T) {
	t.Parallel()
	for _, source := range []string{writeFile(t, scratch(t, "empty.tar.gz"), nil), "-"} {
		rdbtool(t, "aof", "repair", source, "-o", scratch(t, "x.aof")).exits(1).says("empty")
	}
}

func TestAKeyNameOverTheLimitIsRefusedBeforeItIsReplayed(t *testing.T) {
	t.Parallel()
	path := writeAOF(t, "SET a 1", "SET "+strings.Repeat("k", rdb.MaxKey+1)+" v")
	rdbtool(t, "inspect", path).exits(1).says("command 2", "above the limit")
}

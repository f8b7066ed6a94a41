//go:build unix

package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestABackupOfLargeValuesNeedsNoTemporaryDirectory(t *testing.T) {
	server, value := startEmpty(t, syncAtOnce), make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	server.Do("SET", "string", string(value))
	for i := range 5 {
		piece := string(value[i<<20:][:1<<20])
		server.DoAll([][]string{{"HSET", "hash", strconv.Itoa(i), piece}, {"RPUSH", "list", piece}, {"XADD", "stream", "*", "f", piece}})
	}
	dir, temp := t.TempDir(), os.TempDir()
	old := filepath.Join(dir, "20200101T000000Z.rdb.zst")
	t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
	rdbtool(t, "backup", urlOf(server), "-o", old).exits(0).says("verified")
	report := backUpAsJSON(t, urlOf(server), "-o", filepath.Join(dir, "{time}.rdb.zst"), "--keep", "1")
	t.Setenv("TMPDIR", temp)
	if len(report.Removed) != 1 || report.Keys != 4 {
		t.Errorf("%+v", report)
	}
	rdbtool(t, "diff", report.Path, server.Save()).exits(0)
}

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// asOf returns the date that check gives a source which passes.
func asOf(t *testing.T, path string) time.Time {
	t.Helper()
	var report struct {
		AsOf time.Time `json:"as_of"`
	}
	// A follower may be in the middle of a write.
	if o := rdbtool(t, "check", path, "--max-age", "1h", "--json"); o.code == 0 {
		succeed(t, json.Unmarshal([]byte(o.stdout), &report))
	}
	return report.AsOf
}

func awaitStale(t *testing.T, path string) outcome {
	t.Helper()
	var o outcome
	testserver.Eventually(t, "the backup to be stale", func() bool {
		o = rdbtool(t, "check", path, "--max-age", "1s")
		return o.code != 0
	})
	return o.exits(1).prints("STALE")
}

func TestCheckJudgesAnRDBByItsOwnTimeAndKeys(t *testing.T) {
	t.Parallel()
	path, _ := rdbOf(t, testserver.Redis72, noisyStrings(10, 1))
	rdbtool(t, "check", path, "--max-age", "26h", "--min-keys", "10").exits(0).prints("OK", "by the time in the RDB")
	rdbtool(t, "check", path, "--min-keys", "11").exits(1).prints("TOO FEW KEYS").says("10 keys, under the minimum of 11")
	// A copy of an old backup is as old, and a pipe has no date of its own.
	future := time.Now().Add(time.Hour)
	succeed(t, os.Chtimes(path, future, future))
	awaitStale(t, path)
	rdbtoolWith(t, bytes.NewReader(readFile(t, path)), "check", "-", "--max-age", "1s", "--min-keys", "11", "--json").exits(1).
		prints(`"whole":true`, `"stale":true`, `"too_few_keys":true`, `"final_keys":10`)
	for _, args := range [][]string{{"--max-age", "0s"}, {"--max-age", "-1h"}, {"--min-keys", "-1"}} {
		rdbtool(t, append([]string{"check", path}, args...)...).exits(2)
	}
}

func TestCheckJudgesAnAOFByItsEnd(t *testing.T) {
	t.Parallel()
	flushed := writeAOF(t, "MSET a 1 b 2 c 3", "FLUSHALL", "SET d 4")
	rdbtool(t, "check", flushed, "--min-keys", "1", "--max-age", "1h").exits(0).prints("1 key after its last command", "the file's date")
	rdbtool(t, "check", flushed, "--min-keys", "2").exits(1).prints("TOO FEW KEYS")
	rdbtoolWith(t, bytes.NewBuffer(readFile(t, flushed)), "check", "-", "--max-age", "1h").exits(1).says("age is unknown")
	dated := func(age time.Duration) outcome {
		log := aof.AppendCommand(fmt.Appendf(nil, "#TS:%d\r\n", time.Now().Add(-age).Unix()), "SET", "a", "1")
		return rdbtool(t, "check", writeFile(t, scratch(t, "dated.aof"), log), "--max-age", "26h")
	}
	dated(25 * time.Hour).exits(0)
	dated(27*time.Hour).exits(1).says("above the limit of 26h", "its last timestamp")
	dated(-48 * time.Hour).exits(1).says("in the future")
}

func TestAFollowerIsFreshWhileItHasALink(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*followed){"it dies": (*followed).kill, "its server dies": func(f *followed) { f.Stop() }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFollowed(t)
			f.Do("SET", "a", "1")
			idleSince := time.Now()
			testserver.Eventually(t, "the date to pass the last write", func() bool { return asOf(t, f.dir).After(idleSince.Add(time.Second)) })
			rdbtool(t, "check", f.dir, "--min-keys", "1").exits(0)
			end(f)
			awaitStale(t, f.dir).says("its follower's record")
		})
	}
}

func TestCheckJudgesAClusterByAllItsKeysAndItsOldestShard(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce)
	for _, node := range nodes {
		node.Pipeline(noisyStrings(100, 1))
	}
	backup, follower := scratch(t, "shards"), scratch(t, "follower")
	rdbtool(t, "backup", "redis://"+nodes[0].Addr, "-o", backup).exits(0)
	stop := startFollower(t, "redis://"+nodes[0].Addr, "-o", follower)
	defer stop(syscall.SIGTERM)
	idleSince := time.Now()
	testserver.Eventually(t, "each shard to be followed", func() bool { return asOf(t, follower).After(idleSince) })
	for _, dir := range []string{backup, follower} {
		for least, code := range map[int]int{100: 0, 101: 1} {
			rdbtool(t, "check", dir, "--max-age", "1h", "--min-keys", strconv.Itoa(least)).exits(code)
		}
	}
	awaitStale(t, backup)
	nodes[1].Stop()
	testserver.Eventually(t, "one shard alone to be stale", func() bool {
		o := rdbtool(t, "check", follower, "--max-age", "2s")
		return o.code == 1 && strings.Contains(o.stdout, "shard-1: OK") && strings.Contains(o.stdout, "shard-2: STALE")
	})
}

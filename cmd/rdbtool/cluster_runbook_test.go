//go:build unix

package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// followRunbook runs that for a cluster, with more flags for its last command.
func (c cluster) followRunbook(dir, flags string) {
	c.Helper()
	prelude := "SHARDS=" + display.Shell(dir) + " URL=" + c.url() + " WORK=" + display.Shell(c.TempDir())
	commands := shellLines(c.T, "docs/recovery.md", "Undo a flush on a cluster")
	runLine(c.T, c.TempDir(), prelude, commands[len(commands)-1]+flags)
}

func TestRunbookForAFlushOfACluster(t *testing.T) {
	t.Parallel()
	c, dir := startCluster(t, testserver.Redis74), scratch(t, "backup")
	defer startFollower(t, c.url(), "-o", dir)(os.Interrupt)
	c.awaitFollower(dir)
	const before, after = "1..500 HSET user:# name old & INCRBY hits:# 5; RPUSH log a", "1..50 HSET user:# seen 1 & INCR hits:#; RPUSH log b"
	c.do(before + "; FLUSHALL;" + after)
	c.awaitFollower(dir)
	for _, line := range shellLines(t, "docs/recovery.md", "Undo a flush on a cluster") {
		runLine(t, t.TempDir(), "SHARDS="+display.Shell(dir)+" URL="+c.url()+" WORK="+display.Shell(t.TempDir()), line)
	}
	wantHeld(t, stateAfter(t, testserver.Redis74, before+";"+after), c.state())
}

// BullMQ goes on producing and working through the flush and the rescue.
func TestEveryJobOfARealQueueRunsAfterARescueOfItsCluster(t *testing.T) {
	t.Parallel()
	c, dir := startCluster(t, testserver.Valkey9), scratch(t, "backup")
	defer startFollower(t, c.url(), "-o", dir)(os.Interrupt)
	c.awaitFollower(dir)
	app := newQueueApp(t, "bullmq", "flows", c.nodes[0])
	app.env = append(app.env, "CLUSTER_PORT="+c.nodes[0].Port())
	stopFill := app.start("fill", "0", app.variant)
	c.do("1..100 SET user:# x; FLUSHALL")
	stopFill()
	stopLoad := app.start("load", "0", app.variant)
	c.awaitFollower(dir)
	c.rescue([]string{dir}, "--undo-flush", c.into()...).exits(1).says("--renumber '{bull}:q:*'", "Nothing was written")
	c.followRunbook(dir, " --renumber '{bull}:q:*'")
	stopLoad()
	app.wantEachRunOnce("0", "")
	if users := slices.DeleteFunc(c.state().Keys, func(k testserver.Key) bool { return !strings.HasPrefix(string(k.Name), "user:") }); len(users) != 100 {
		t.Errorf("%d of 100 other keys came back", len(users))
	}
}

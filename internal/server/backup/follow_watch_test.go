package backup

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	psync "github.com/rdbtool/rdbtool/internal/server/replica"
)

func TestFollowerDoesNotHoldUpAShutdown(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signal can be sent")
	}
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis72, testserver.Redis88, testserver.Valkey9} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			// A server that waited for the follower would outlast the test.
			primary, dir := startPrimary(t, kind, "shutdown-timeout 600"), t.TempDir()
			r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
			r.catchUp(primary, dir)
			fill(primary, 1000)
			want := primary.State()
			process, err := os.FindProcess(primary.PID())
			noErrors(t, err, process.Signal(syscall.SIGTERM))
			sent := time.Now()
			r.until("the server to stop", func() bool { return strings.Contains(primary.Output(), "ready to exit") })
			t.Logf("it stopped after %v", time.Since(sent))
			r.await("shutting down", 1).stop()
			wantState(t, want, kind, dir)
		})
	}
}

func TestFollowerAbortsAFailoverThatOnlyItCouldServe(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		primary, dir := startPrimary(t, kind, "repl-ping-replica-period 3600"), t.TempDir()
		r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
		// The first time the server has sent nothing, and takes the follower for caught up.
		for round := range 2 {
			r.until("the link", func() bool { return strings.Contains(primary.Info("slave0"), "state=online") })
			primary.Do("FAILOVER")
			r.await("aborted a FAILOVER", round+1)
			primary.Do("INCR", "n")
			r.catchUp(primary, dir)
			if role := primary.Info("role"); role != "master" {
				t.Fatalf("the server is now a %s", role)
			}
		}
		r.stop()
		wantState(t, primary.State(), kind, dir)
		if strings.Contains(r.said(), "+failover") {
			t.Error("a user with every right was warned")
		}
	})
}

func TestFollowerLeavesAFailoverToARealReplica(t *testing.T) {
	t.Parallel()
	primary := startPrimary(t, testserver.Redis74, "user copier on >pw +info +psync +replconf")
	follow(t, "redis://copier:pw@"+primary.Addr, t.TempDir(), FollowOptions{}).await("lacks the ACL right +failover", 1).await("following", 1).stop()

	replica := startPrimary(t, primary.Kind, "replicaof 127.0.0.1 "+primary.Port())
	dir := t.TempDir()
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 1)
	r.until("the replica", func() bool { return replica.Info("master_link_status") == "up" })
	replica.Do("CLIENT", "PAUSE", "1000", "WRITE") // so that the follower sees the failover wait
	r.catchUp(primary, dir)
	primary.Do("FAILOVER")
	r.until("the failover", func() bool {
		return primary.Info("master_failover_state") == "no-failover"
	})
	r.stop()
	if port := primary.Info("master_port"); port != replica.Port() {
		t.Errorf("the old primary follows port %q, want %s", port, replica.Port())
	}
}

func TestFollowerDoesNotHoldUpSetslot(t *testing.T) {
	t.Parallel()
	config := []string{noSyncDelay, "cluster-allow-replica-migration no"}
	nodes, dir := testserver.StartCluster(t, testserver.Valkey9, 2, config...), filepath.Join(t.TempDir(), "backup")
	primary, replica := nodes[0], testserver.StartClusterNode(t, nodes[0].Kind, 3, config...)
	replica.Meet(nodes...)
	testserver.Eventually(t, "a replica", func() bool {
		return replica.Pipeline([][]string{{"CLUSTER", "REPLICATE", primary.Do("CLUSTER", "MYID").Text}})[0].Err == ""
	})
	testserver.Eventually(t, "its sync", func() bool {
		return replica.Info("master_link_status") == "up" && strings.Contains(primary.Do("CLUSTER", "NODES").Text, " slave ")
	})
	spread(nodes, 20)
	primary.Do("HSETEX", "{b}", "EX", "100000", "FIELDS", "1", "f", "v") // which only Valkey's own format holds
	r := follow(t, urlOf(primary), dir, FollowOptions{}).await("following", 2)
	shard := filepath.Join(dir, shards.Name(0))
	r.catchUp(primary, shard)
	primary.Do("CLUSTER", "SETSLOT", "7", "MIGRATING", nodes[1].Do("CLUSTER", "MYID").Text, "TIMEOUT", "20000")
	primary.Do("CLUSTER", "SETSLOT", "7", "STABLE", "TIMEOUT", "20000")
	spread(nodes, 20)
	if n := primary.Do("WAIT", "2", "300").Int; n > 1 {
		t.Errorf("WAIT counts %d replicas", n)
	}
	r.catchUp(primary, shard)
	r.stop()
	wantSyncs(t, primary, 2, 0)
	wantLoadedQuietly(t, primary, shard)
}

func TestFollowerWatchesOnAfterItsConnectionIsKilled(t *testing.T) {
	t.Parallel()
	primary := startPrimary(t, testserver.Redis74)
	r := follow(t, urlOf(primary), t.TempDir(), FollowOptions{}).await("following", 1)
	r.until("a connection to kill", func() bool { return primary.Do("CLIENT", "KILL", "TYPE", "normal").Int > 0 })
	primary.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	if err := r.result(); !errors.Is(err, psync.ErrWouldCount) {
		t.Errorf("got %v, want %v", err, psync.ErrWouldCount)
	}
}

package main

import (
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// startSlowBackup returns once a backup is attached to a server that takes 10 ms to send each key.
func startSlowBackup(t *testing.T, kind testserver.Kind, keys string) (server *testserver.Server, wait func() outcome) {
	server = testserver.Start(t, kind, testserver.Options{TCP: true, Config: []string{syncAtOnce, "rdb-key-save-delay 10000", "shutdown-timeout 600"}})
	server.Do("DEBUG", "POPULATE", keys)
	var (
		running sync.WaitGroup
		result  outcome
	)
	path := scratch(t, "x.rdb")
	running.Go(func() { result = rdbtool(t, "backup", urlOf(server), "-o", path) })
	testserver.Eventually(t, "the transfer", func() bool { return server.Info("rdb_bgsave_in_progress") == "1" })
	server.Do("SET", "later", "1")
	return server, func() outcome { running.Wait(); return result }
}

func TestBackupAbortsAFailoverThatOnlyItCouldServe(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis74, testserver.Valkey9} {
		server, wait := startSlowBackup(t, kind, "200")
		if reply := server.Pipeline([][]string{{"FAILOVER"}})[0]; reply.Err != "" {
			t.Skipf("the backup ended too soon: %s", reply.Err)
		}
		o := wait().exits(0)
		if state := server.Info("master_failover_state"); state != "no-failover" {
			t.Fatalf("%s is left in the state %s", kind, state)
		}
		o.says("aborted a FAILOVER")
	}
}

func TestBackupDoesNotHoldUpAShutdown(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signal can be sent")
	}
	t.Parallel()
	server, wait := startSlowBackup(t, testserver.Redis74, "3000")
	process, err := os.FindProcess(server.PID())
	if err == nil {
		err = process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		t.Fatal(err)
	}
	wait().exits(2).says("shutting down")
	testserver.Eventually(t, "the server to stop", func() bool { return strings.Contains(server.Output(), "ready to exit") })
}

func TestBackupMakesNoBacklogThatWouldEvictKeys(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, syncAtOnce, "maxmemory-policy allkeys-lru", "repl-backlog-size 4mb")
	server.DoAll(noisyStrings(50, 10_000))
	leaveRoom(t, server, 2<<20)
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "x.rdb")).exits(1).says("backlog", "--allow-eviction")
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "backup"), "--follow").exits(1).says("backlog", "--allow-eviction")
	if server.Info("repl_backlog_active") != "0" {
		t.Fatal("the server has a backlog")
	}
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "x.rdb"), "--allow-eviction").exits(0)
	rdbtool(t, "backup", urlOf(server), "-o", scratch(t, "x.rdb")).exits(0) // the backlog is there now
}

func TestScanDoesNotMakeAServerRejectWrites(t *testing.T) {
	t.Parallel()
	server := startEmpty(t, "maxmemory-policy noeviction")
	server.Do("SET", "large", noise(rand.New(rand.NewPCG(1, 1)), 4<<20))
	leaveRoom(t, server, 2<<20)
	_, o := scanTo(t, 1, urlOf(server))
	o.says(`key "large"`, "reject", "--allow-eviction")
	scanTo(t, 0, urlOf(server), "--allow-eviction")
}

func TestScanSeesAFlushAlthoughTheCacheRefills(t *testing.T) {
	t.Parallel()
	server := startEmpty(t)
	for _, flush := range []string{"FLUSHALL", "FLUSHDB"} {
		server.Do("DEBUG", "POPULATE", "200", "old")
		_, o := scanTo(t, 1, "redis://"+server.Relay(once(t, server, "+QUEUED", []string{flush}, []string{"DEBUG", "POPULATE", "400", "new"})))
		o.says("flushed during the scan")
	}
}

func TestScanSeesAFullSync(t *testing.T) {
	t.Parallel()
	start := func() *testserver.Server {
		return testserver.Start(t, testserver.Redis74, testserver.Options{TCP: true, Config: []string{syncAtOnce}})
	}
	// whileScanning makes follower a replica of primary in the middle of a scan of scanned.
	whileScanning := func(scanned, follower, primary *testserver.Server) string {
		scanned.Do("DEBUG", "POPULATE", "200")
		resync := sync.OnceFunc(func() {
			follower.Do("REPLICAOF", "127.0.0.1", primary.Port())
			testserver.Eventually(t, "the sync", func() bool { return follower.Info("master_link_status") == "up" })
		})
		return "redis://" + scanned.Relay(func(sent string) string {
			if strings.Contains(sent, "+QUEUED") {
				resync()
			}
			return sent
		})
	}
	server, other := start(), start()
	_, o := scanTo(t, 1, whileScanning(server, server, other))
	o.says("full sync")

	// A primary takes a new replication ID for its first replica, and keeps its data.
	server = start()
	_, o = scanTo(t, 0, whileScanning(server, other, server))
	o.says("Wrote 200 keys")
}

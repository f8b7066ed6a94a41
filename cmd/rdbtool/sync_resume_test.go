//go:build unix

package main

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// stallAtCopy returns a URL of the target at which the first write of a copy, the eight fields of the state, gets no answer until release.
func stallAtCopy(target *testserver.Server) (url string, release func()) {
	resume := make(chan struct{})
	return "redis://" + target.Relay(func(replies string) string {
		// The answer to a heartbeat may follow, and a list of clients follows an ID of 8.
		if strings.Contains(replies, "+OK\r\n:8\r\n") && !strings.Contains(replies, " addr=") {
			<-resume
		}
		return replies
	}), sync.OnceFunc(func() { close(resume) })
}

// awaitSpooled waits until sync has all that a source with a small backlog has done. More follows that than any buffer on the way holds.
func (p *syncProcess) awaitSpooled(source *testserver.Server) {
	source.DoAll(slices.Repeat([][]string{{"PUBLISH", "padding", strings.Repeat("p", 1<<20)}}, 6))
	p.until("the source to have sent it all", func() bool {
		buffered, err := strconv.Atoi(source.Info("mem_total_replication_buffers"))
		return err == nil && buffered < 2<<20
	})
}

func TestASingleCopyKeepsAKeyThatIsRenewedMeanwhile(t *testing.T) {
	t.Parallel()
	source, target := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}}), startEmpty(t)
	source.DoAll(lines("RPUSH session a; EXPIRE session 600; SET n 1"))
	url, release := stallAtCopy(target)
	defer release()
	p := startSync(t, urlOf(source), url, "--once", "--exclude", "out").until("the copy", func() bool { return target.Do("DBSIZE").Int > 0 })
	source.DoAll(append(lines("RPUSH session b; EXPIRE session 5000; SET last 1"),
		[]string{"FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)"}, []string{"INCR", "n"}))
	want := source.State()
	source.DoAll(lines("MULTI; INCR n; RENAME last out; EXEC; INCR n"))
	p.awaitSpooled(source)
	release()
	p.exits(0).says("the moment before this", "RENAME")
	wantHeld(t, want, target.State())
}

func TestSyncKeepsTakingTheStreamWhileTheTargetStalls(t *testing.T) {
	t.Parallel()
	source := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce, "repl-backlog-size 16kb"}})
	target := startSource(t, testserver.Valkey9)
	source.DoAll(append(hugeKeys(source.Kind), lines("SET a 1 EX 5000")...))
	url, release := stallAtCopy(target)
	defer release()
	args := []string{urlOf(source), url}
	p := startSync(t, args...).await("following").until("the copy", func() bool { return target.Do("DBSIZE").Int > 0 })
	value := strings.Repeat("v", 1<<20)
	for range 40 { // more than one segment of the spool
		source.DoAll([][]string{{"SET", "large", value}, {"INCR", "n"}})
	}
	p.awaitSpooled(source)
	if target.Do("EXISTS", "n").Int != 0 {
		t.Fatal("the target has not stalled")
	}
	release()
	p.await("copied")
	cutSyncLinks(target)
	source.Do("SET", "last", "write") // the small backlog holds only what follows this
	p.awaitValue(target, "last", "write").stop()
	startSync(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
	wantFullSyncs(t, source, "1")
}

func TestACopyThatIsKilledIsMadeAgain(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("1..2000 RPUSH k# a & EXPIRE k# 5000"))
	args := []string{"sync", urlOf(source), urlOf(target)}
	p := startSync(t, append(args[1:], "--rate", "5")...)
	p.until("the first keys", func() bool { return len(target.Do("KEYS", "k*").Array) > 0 }).kill()
	source.Do("DEL", target.Do("KEYS", "k*").Array[0].Text)
	rdbtool(t, append(args, "--cutover", "--without-source")...).exits(exitData).says("only a part")
	rdbtool(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestSyncCopiesAgainWhereItCannotProveItsPosition(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t, "user mover on >secret ~* +@all -@scripting")
	source.DoAll(lines("SET kept 1; SET gone 1"))
	args := []string{urlOf(source), "unix://mover:secret@" + target.Socket}
	startSync(t, args...).await(inSync).stop()
	source.DoAll(lines("INCR kept"))
	startSync(t, args...).awaitValue(target, "kept", "2").kill()
	wantFullSyncs(t, source, "1")

	source.DoAll(lines("INCR kept; DEL gone"))
	startSync(t, append(args, "--cutover")...).exits(0)
	wantFullSyncs(t, source, "2")
	wantHeld(t, source.State(), target.State())
}

func TestSyncThroughClusterFailoversOnBothSides(t *testing.T) {
	t.Parallel()
	start := func(kind testserver.Kind) (primary, replica *testserver.Server) {
		config := []string{syncAtOnce, longBacklog, "repl-ping-replica-period 3600"}
		replica = testserver.StartClusterNode(t, kind, 2, config...)
		primary = testserver.StartCluster(t, kind, 1, config...)[0]
		replica.Meet(primary)
		testserver.Eventually(t, "a replica", func() bool {
			return replica.Pipeline([][]string{{"CLUSTER", "REPLICATE", primary.Do("CLUSTER", "MYID").Text}})[0].Err == ""
		})
		testserver.Eventually(t, "its sync", func() bool {
			primary.DoAll(lines("SET probe 1; DEL probe")) // a replica is listed once its offset has moved
			return replica.Info("master_link_status") == "up" && len(primary.Do("CLUSTER", "SLOTS").Array[0].Array) == 4
		})
		return primary, replica
	}
	source, nextSource := start(testserver.Redis72)
	target, nextTarget := start(testserver.Redis74)
	source.DoAll(lines("1..20 INCR n:#; WAIT 1 0"))
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	testserver.Eventually(t, "the target's replica", func() bool { return nextTarget.Do("DBSIZE").Int == target.Do("DBSIZE").Int })
	source.Stop()
	target.Stop()
	for _, node := range []*testserver.Server{nextSource, nextTarget} {
		node.Do("CLUSTER", "FAILOVER", "TAKEOVER")
		p.until("the cluster", func() bool { return node.Pipeline(lines("GET n:1"))[0].Err == "" })
	}
	nextSource.DoAll(lines("DEL n:1; 2..20 INCR n:#"))
	p.awaitValue(nextTarget, "n:20", "2").stop()
	startSync(t, urlOf(nextSource), urlOf(nextTarget), "--cutover").exits(0)
	wantHeld(t, nextSource.State(), nextTarget.State())
}

func TestSyncTakesRenamedCommands(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72, "rename-command FLUSHALL WIPE", "rename-command INCR BUMP"), startEmpty(t)
	args := []string{urlOf(source), urlOf(target)}
	p := startSync(t, args...).await(inSync)
	source.DoAll(lines("BUMP n"))
	p.exits(exitData).says("BUMP", "does not know")
	p = startSync(t, append(args, "--source-rename-command", "WIPE=FLUSHALL", "--source-rename-command", "BUMP=INCR")...).await(inSync)
	source.DoAll(lines("BUMP n; WIPE"))
	p.exits(exitData).says("FLUSHALL")
	if n := target.Do("GET", "n").Text; n != "2" {
		t.Errorf("n is %q", n)
	}
}

func TestSyncAsksAgainIfTheSourceDropsItsFirstRDB(t *testing.T) {
	t.Parallel()
	for kind, diskless := range map[testserver.Kind]string{testserver.Redis72: "no", testserver.Redis88: "yes"} {
		source, target := startSource(t, kind, "repl-diskless-sync "+diskless, "rdb-key-save-delay 1000000"), startEmpty(t)
		source.DoAll(lines("1..600 SET k# v"))
		p := startSync(t, urlOf(source), urlOf(target)).await("full sync from")
		// FLUSHALL kills the process that writes the RDB, and the server then closes the link.
		source.DoAll(lines("CONFIG SET rdb-key-save-delay 0; FLUSHALL; SET after 1"))
		p.awaitValue(target, "after", "1").stop()
	}
}

func TestSyncMissesNoWriteThatComesWhileTheRDBDoes(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis88, "rdb-key-save-delay 2000"), startEmpty(t)
	source.DoAll(lines("1..300 SET k# 1"))
	p := startSync(t, urlOf(source), urlOf(target))
	p.until(inSync, func() bool {
		source.DoAll(lines("SELECT 3; INCR n; SELECT 0; INCR k1"))
		return strings.Contains(p.said(), inSync)
	})
	testserver.Eventually(t, "one replica", func() bool {
		return source.Info("connected_slaves") == "1" && strings.Contains(source.Info("slave0"), "state=online")
	})
	p.stop()
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
	wantFullSyncs(t, source, "1")
}

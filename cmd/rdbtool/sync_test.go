//go:build unix

package main

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func TestSyncOnceLeavesOnlyTheData(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis74), testserver.Start(t, testserver.Valkey9, testserver.Options{})
	source.DoAll(append(workload.Populate(source.Kind, workload.All), hugeKeys(source.Kind)...))
	rdbtool(t, "sync", urlOf(source), urlOf(target), "--once").exits(0).says("ready for clients")
	wantHeld(t, source.State(), target.State())

	small, shared := startSource(t, testserver.Redis74), startSource(t, testserver.Redis88)
	small.DoAll(lines("SET later 1 EX 5000; SET other 1"))
	shared.DoAll(lines("SET later own"))
	for _, end := range []string{"--once", "--cutover"} {
		rdbtool(t, "sync", urlOf(small), urlOf(shared), end, "--match", "later", "--on-conflict", "skip").exits(0).says("Skipped 1 key")
	}
	if shared.Do("DBSIZE").Int != 1 || shared.Do("GET", "later").Text != "own" || shared.Do("TTL", "later").Int != -1 {
		t.Errorf("the target has %+v", shared.State())
	}
	source.DoAll(lines("SET later 1 EX 5000"))
	rdbtool(t, "sync", urlOf(source), urlOf(target), "--cutover").exits(exitData).says("not empty", "--on-conflict")
	rdbtool(t, "sync", urlOf(source), urlOf(target), "--cutover", "--on-conflict", "replace").exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestSyncRefusesWithNothingWritten(t *testing.T) {
	t.Parallel()
	source := testserver.Start(t, testserver.Redis74, testserver.Options{TCP: true, Config: []string{syncAtOnce}})
	source.DoAll(lines("HSET h f 1; HEXPIRE h 5000 FIELDS 1 f; SET a:1 1; SET b:1 1; SELECT 9; SET far 1; SELECT 0"))
	replica := startSource(t, testserver.Redis74, "replicaof 127.0.0.1 "+source.Port())
	testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
	older, small := startEmpty(t), startEmpty(t, "databases 2")
	for _, c := range []struct {
		from, to    *testserver.Server
		flags, says string
	}{
		{source, source, "--on-conflict replace", "is the source"},
		{source, replica, "--on-conflict replace", "is a replica of the source"},
		{replica, source, "--on-conflict replace", "source is a replica of the target"},
		{older, replica, "--on-conflict replace", "give its primary"},
		{replica, older, "--cutover", "needs its primary"},
		{source, older, "", "hash field TTLs"},
		{source, small, "--exclude h", "no database 9"},
		{source, older, "--exclude h --rename-prefix a=b", "no two keys get one name"},
		{source, older, "--cutover --without-source", "no unfinished sync"},
	} {
		wantNoWrite(t, c.to, func() {
			rdbtool(t, append([]string{"sync", urlOf(c.from), urlOf(c.to)}, strings.Fields(c.flags)...)...).exits(exitData).says(c.says)
		})
	}
	source.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	wantNoWrite(t, older, func() { rdbtool(t, "sync", urlOf(source), urlOf(older)).exits(exitData).says("--count-as-replica") })
}

func TestSyncCountsItsLedgerAgainstMaxmemory(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("1..10000 SET " + strings.Repeat("n", 400) + "# 1"))
	used, err := strconv.Atoi(target.Info("used_memory"))
	succeed(t, err)
	target.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used+8<<20))
	args := []string{"sync", urlOf(source), urlOf(target), "--once"}
	wantNoWrite(t, target, func() { rdbtool(t, append(args, "--on-conflict", "skip")...).exits(exitData).says("maxmemory") })
	rdbtool(t, args...).exits(0)
}

func TestSyncKeepsATargetToItself(t *testing.T) {
	t.Parallel()
	source, other, target := startSource(t, testserver.Redis72), startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET a 1"))
	addr := "127.0.0.1:" + testserver.FreePort(t)
	p := startSync(t, urlOf(source), urlOf(target), "--metrics", addr).await(inSync)
	rdbtool(t, "sync", urlOf(other), urlOf(target), "--on-conflict", "replace").exits(exitData).says("another sync is writing")
	awaitMetric(t, addr, "rdbtool_lag_seconds", equals(0))
	if status, body := httpGet(t, addr, "/healthz"); status != http.StatusOK {
		t.Errorf("%d %s", status, body)
	}
	p.stop()
	wantNoWrite(t, target, func() {
		rdbtool(t, "sync", urlOf(other), urlOf(target), "--pass-flush").exits(exitData).says("unfinished sync from")
		rdbtool(t, "sync", urlOf(source), urlOf(target), "--match", "b*").exits(exitData).says("another selection")
	})
	p = startSync(t, urlOf(source), urlOf(target)).await(inSync)
	target.DoAll(lines("FLUSHALL; SET other 1"))
	p.exits(exitData).says("rdbtool:sync")
}

func TestSyncStopsBeforeAFlush(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET a:1 1; SET b 1"))
	args := []string{"sync", urlOf(source), urlOf(target), "--match", "a:*", "--db", "0", "--on-conflict", "skip"}
	p := startSync(t, args[1:]...).await(inSync)
	target.DoAll(lines("SET own 1"))
	source.DoAll(lines("SELECT 1; SET a:0 1; FLUSHDB; SELECT 0; SET a:2 1; MULTI; SET a:3 1; FLUSHALL; SET a:4 1; EXEC; SET a:5 1"))
	p.exits(exitData).says("FLUSHALL", "--pass-flush")
	rdbtool(t, args...).exits(exitData).says("FLUSHALL")
	wantKeys(t, target, "a:1 a:2 own")
	rdbtool(t, append(args, "--pass-flush", "--cutover")...).exits(0)
	wantKeys(t, target, "a:4 a:5 own")
	wantFullSyncs(t, source, "1")
}

func TestSyncStopsWhenTheSourceComesBackEmpty(t *testing.T) {
	t.Parallel()
	options := testserver.Options{Config: []string{syncAtOnce, "bind 127.0.0.1", "port " + testserver.FreePort(t)}}
	source, target := testserver.Start(t, testserver.Redis72, options), startEmpty(t)
	source.DoAll(lines("1..9 SET k:# 1 EX 5000"))
	want, args := source.State(), []string{"sync", "redis://127.0.0.1:" + strings.TrimPrefix(options.Config[2], "port "), urlOf(target)}
	p := startSync(t, args[1:]...).await(inSync)
	source.Stop()
	source = testserver.Start(t, source.Kind, options)
	p.exits(exitData).says("under half", "--pass-flush")
	source.DoAll(lines("1..4 SET k:# 2"))
	rdbtool(t, args...).exits(exitData).says("4 keys, under half of its 9")
	source.Stop()
	rdbtool(t, append(args, "--cutover")...).exits(exitTrouble).says("--without-source")
	rdbtool(t, append(args, "--cutover", "--without-source")...).exits(0).says("with 9 keys")
	wantHeld(t, want, target.State())
}

func TestSyncFlushesOnlyTheKeysOfOneShard(t *testing.T) {
	t.Parallel()
	sources := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce)
	for _, flags := range []string{"--pass-flush", "--pass-flush --on-conflict skip"} {
		target := startEmpty(t)
		for _, source := range sources {
			source.DoAll(lines("CONFIG SET min-replicas-to-write 0; FLUSHALL"))
		}
		fillCluster(sources, 50)
		args := append(strings.Fields(flags), urlOf(sources[0]), urlOf(target))
		p := startSync(t, args...).await(inSync)
		sources[1].Do("FLUSHALL")
		p.await("removing its keys").stop()
		startSync(t, append(args, "--cutover")...).exits(0)
		wantHeld(t, stateOfCluster(sources), target.State())
	}
}

func TestSyncTouchesOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET both source; SET gone 1; 1..3 SET k# 1"))
	target.DoAll(lines("SET both target EX 5000; RPUSH list own; SET own 1"))
	expiry := target.Do("PEXPIRETIME", "both").Int
	args := []string{urlOf(source), urlOf(target), "--pass-flush", "--on-conflict"}
	p := startSync(t, append(args, "skip")...).await(inSync)
	target.DoAll(lines("SET later 1"))
	source.DoAll(lines("APPEND both x"))
	p.exits(exitData).says(`"both"`, "skipped")

	source.DoAll(lines("DEL gone"))
	p = startSync(t, append(args, "skip")...).await(inSync)
	wantKeys(t, target, "both k1 k2 k3 later list own")
	source.DoAll(lines("RPUSH list new"))
	p.exits(exitData).says(`"list"`, "has its own")

	p = startSync(t, append(args, "skip")...).await(inSync)
	source.DoAll(lines("FLUSHALL; SET k4 1"))
	p.awaitValue(target, "k4", "1").stop()
	wantKeys(t, target, "both k4 later list own")

	source.DoAll(lines("RPUSH list new"))
	startSync(t, append(args, "replace", "--cutover")...).exits(0).says("2 keys")
	if got := target.Do("LRANGE", "list", "0", "-1").Strings(); len(got) != 1 || got[0] != "new" || target.Do("DBSIZE").Int != 5 ||
		target.Do("GET", "both").Text != "target" || target.Do("PEXPIRETIME", "both").Int != expiry {
		t.Errorf("the target has %+v", target.State())
	}
}

func TestSyncSparesKeysThatCameLaterToAnEmptyTarget(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET copied 1; SET gone 1"))
	args := []string{urlOf(source), hidingCounts(target), "--pass-flush"}
	p := startSync(t, args...).await(inSync)
	target.DoAll(lines("SET own 1; HSET rdbtool:sync names 9999999"))
	p.await("rewriting it")
	source.DoAll(lines("SET followed 1; SWAPDB 0 1; SWAPDB 1 0"))
	p.awaitValue(target, "followed", "1").kill()

	source.DoAll(lines("DEL gone followed; DEBUG CHANGE-REPL-ID"))
	p = startSync(t, args...).await(inSync)
	wantKeys(t, target, "copied own")
	source.DoAll(lines("SET followed 1; FLUSHALL; SET last 1"))
	p.awaitValue(target, "last", "1").stop()
	wantKeys(t, target, "last own")
	startSync(t, append(args, "--cutover")...).exits(exitData).says("the source has 1 key", "the target has 2")
	startSync(t, append(args, "--cutover", "--on-conflict", "replace")...).exits(0)
	if keys := target.Do("DBSIZE").Int; keys != 2 {
		t.Errorf("the target has %d keys", keys)
	}
}

func TestSyncStopsAtAKeyThatAnotherClientMadeUnderANameOfTheSource(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET copied 1; RPUSH old a"))
	args := []string{urlOf(source), hidingCounts(target), "--pass-flush"}
	startSync(t, args...).await(inSync).stop()
	target.DoAll(lines("RPUSH list own; RPUSH second own; SELECT 5; SET copied own; SELECT 0"))
	source.DoAll(lines("RPUSH old b; RPUSH list new"))
	for range 2 { // in the stream, and then in a copy
		startSync(t, append(args, "--cutover")...).exits(exitData).says(`"list"`, "has its own")
		if got := target.Do("LRANGE", "list", "0", "-1").Strings(); !slices.Equal(got, []string{"own"}) {
			t.Errorf("the target's list is %q", got)
		}
	}
	p := startSync(t, append(args, "--on-conflict", "replace")...).await(inSync)
	source.DoAll(lines("RPUSH second new; SET last 1"))
	p.awaitValue(target, "last", "1")
	if got := target.Do("LRANGE", "second", "0", "-1").Strings(); !slices.Equal(got, []string{"new"}) {
		t.Errorf("the replaced list is %q", got)
	}
	source.DoAll(lines("FLUSHALL; SET last 2"))
	p.awaitValue(target, "last", "2").stop()
	wantKeys(t, target, "last")
	target.Do("SELECT", "5")
	if target.Do("GET", "copied").Text != "own" {
		t.Error("a key of another database has been removed")
	}
}

func TestSyncRenamesAsConvertDoes(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis74), startSource(t, testserver.Redis88)
	flags := strings.Fields("--map-db 13=2,1=13 --rename-prefix str:=s/ --rename-prefix =all/ --exclude hll:*")
	source.DoAll(workload.Populate(source.Kind, workload.All))
	args := append([]string{urlOf(source), urlOf(target)}, flags...)
	p := startSync(t, args...).await(inSync)
	random := workload.Random(source.Kind, 1, 3000, workload.All&^(workload.Flushes|workload.Sort|workload.HyperLogLogs))
	source.Pipeline(slices.DeleteFunc(random, mentions("SWAPDB|hll:.*")))
	source.DoAll(append(lines("MSET hll:1 1 str:1 2; DEL hll:1 str:2"), []string{"SET", "", "empty"}, []string{"RENAME", "", "named"}))
	p.awaitValue(target, "all/named", "empty").stop()
	startSync(t, append(args, "--cutover")...).exits(0)
	want := scratch(t, "want.rdb")
	rdbtool(t, append([]string{"convert", source.Save(), "-o", want}, flags...)...).exits(0)
	wantHeld(t, testserver.StateOf(t, target.Kind, want), target.State())
}

func TestSyncLetsNoKeyExpireEarly(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis74), startSource(t, testserver.Valkey9)
	args := []string{urlOf(source), urlOf(target)}
	source.DoAll(lines("RPUSH copied a; EXPIRE copied 5000; HSET h copied 1; HEXPIRE h 5000 FIELDS 1 copied"))
	p := startSync(t, args...).await(inSync)
	if ttl := target.Do("TTL", "copied").Int; ttl < 1e9 || target.Do("HTTL", "h", "FIELDS", "1", "copied").Array[0].Int < 1e9 {
		t.Errorf("a copied key can expire, in %d s", ttl)
	}
	p.stop()
	// Each of these TTLs has run out by the time that sync sends it.
	source.DoAll(lines("MULTI; RPUSH list a; PEXPIRE list 1; RPUSH list b; EXPIRE list 5000; SET s 1 PX 1; INCR s; PERSIST s; " +
		"HSET h f 1; HPEXPIRE h 1 FIELDS 1 f; HINCRBY h f 1; HEXPIRE h 5000 GT FIELDS 1 f; SET brief 1 PX 5; EXEC"))
	testserver.Eventually(t, "a key to expire", func() bool { return source.Do("EXISTS", "brief").Int == 0 })
	startSync(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
	wantFullSyncs(t, source, "1")
}

func TestSyncStopsAtWhatItCannotRepeat(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Redis72, 1)[0]
	for _, c := range []struct {
		from                  testserver.Kind
		to                    *testserver.Server
		flags, commands, says string
	}{
		{testserver.Redis72, cluster, "", "RENAME a b", "different slots"},
		{testserver.Redis72, startEmpty(t), "--match a", "RENAME a b", "out of the selection"},
		{testserver.Redis72, startEmpty(t), "--db 0", "MOVE a 1", "out of the selection"},
		{testserver.Redis72, startEmpty(t), "--db 0", "SWAPDB 0 1", "SWAPDB"},
		{testserver.Redis72, startEmpty(t), "--map-db 1=0", "SELECT 1; SET a 2", "would both become"},
		{testserver.Redis72, startEmpty(t, "databases 2"), "", "SELECT 2; SET a 2", "SELECT 2"},
		{testserver.Redis74, startEmpty(t), "", "HSET h f 1; HEXPIRE h 5000 FIELDS 1 f", "redis-7.2 lacks HPEXPIREAT"},
		{testserver.Redis88, startEmpty(t), "", "BITOP DIFF b a a", "lacks BITOP with DIFF"},
	} {
		source := startSource(t, c.from)
		source.DoAll(lines("SET a 1"))
		p := startSync(t, append(strings.Fields(c.flags), urlOf(source), urlOf(c.to))...).await("copied")
		source.DoAll(lines(c.commands))
		p.exits(exitData).says(c.says)
		if c.to.Do("GET", "a").Text != "1" {
			t.Errorf("%s has changed the target", c.commands)
		}
		rdbtool(t, append(strings.Fields(c.flags), "sync", urlOf(source), urlOf(c.to), "--cutover", "--without-source")...).exits(exitData).says("only a part")
		source.Stop()
	}
}

func TestAnErrorReplyVoidsThePositionEvenIfItIsNeverHeard(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	var hides atomic.Bool
	relay := target.Relay(func(replies string) string {
		if hides.Load() && strings.Contains(replies, "-WRONGTYPE") {
			return ""
		}
		return hideCounts(replies)
	})
	source.DoAll(lines("RPUSH list a"))
	args := []string{urlOf(source), "redis://" + relay}
	p := startSync(t, args...).await(inSync)
	target.DoAll(lines("SET list other"))
	source.DoAll(lines("RPUSH list b"))
	p.exits(exitData).says(`RPUSH "list"`, "WRONGTYPE")

	hides.Store(true)
	p = startSync(t, args...).await(inSync)
	target.DoAll(lines("SET list other"))
	source.DoAll(lines("RPUSH list c"))
	p.until("a third copy", func() bool { return strings.Count(p.said(), "copied") == 2 }).stop()
	startSync(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestSyncStopsWhenTheTargetEvicts(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t, "maxmemory-policy volatile-random")
	source.DoAll(lines("1..9 SET k# 1 EX 5000"))
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	target.DoAll(lines("CONFIG SET maxmemory 1; CONFIG SET maxmemory 0"))
	p.exits(exitData).says("evicted")
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(0)
	wantHeld(t, source.State(), target.State())
}

func TestSyncTellsOfKeysThatAShardHoldsOutsideItsSlots(t *testing.T) {
	t.Parallel()
	sources, target := testserver.StartCluster(t, testserver.Valkey9, 2, syncAtOnce), startEmpty(t)
	// Valkey 9.1 takes MSETEX on any node, though no client can then read the key there.
	sources[0].DoAll(lines("MSETEX 2 a stray b 1"))
	sources[1].DoAll(lines("SET a 2"))
	rdbtool(t, "sync", urlOf(sources[0]), urlOf(target), "--cutover").exits(0).says("holds 1 key outside its slots", "both sides have 2 keys")
	if a, b := target.Do("GET", "a").Text, target.Do("GET", "b").Text; a != "2" || b != "1" {
		t.Errorf("a is %q, and b is %q", a, b)
	}
}

func TestSyncCopiesAgainAfterSlotsHaveMoved(t *testing.T) {
	t.Parallel()
	sources, target := testserver.StartCluster(t, testserver.Redis72, 2, syncAtOnce), startEmpty(t)
	fillCluster(sources, 50)
	from, to := sources[1], sources[0]
	from.DoAll(lines("RPUSH a 1"))
	p := startSync(t, urlOf(from), urlOf(target)).await(inSync)
	slot, id := from.Do("CLUSTER", "KEYSLOT", "a").Text, to.Do("CLUSTER", "MYID").Text
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do("CLUSTER", "MYID").Text)
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", id)
	from.Do("MIGRATE", "127.0.0.1", to.Port(), "a", "0", "60000")
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", id)
	from.Do("CLUSTER", "SETSLOT", slot, "NODE", id)
	to.DoAll(lines("RPUSH a 2; SET {a}b 1"))
	p.await("slots have moved").awaitValue(target, "{a}b", "1").stop()
	startSync(t, urlOf(from), urlOf(target), "--cutover").exits(0)
	wantHeld(t, stateOfCluster(sources), target.State())
}

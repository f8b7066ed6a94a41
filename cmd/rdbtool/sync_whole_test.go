//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

func loadLibrary(name string, version int) []string {
	return []string{"FUNCTION", "LOAD", "REPLACE", fmt.Sprintf("#!lua name=%s\nredis.register_function('%[1]s', function() return %d end)", name, version)}
}

func TestATransactionWithAFlushOrALibraryIsOneOnTheTarget(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--pass-flush", "--pass-flush --on-conflict skip"} {
		source, target := startSource(t, testserver.Redis72), startEmpty(t, "slowlog-log-slower-than 0", "slowlog-max-len 100000")
		source.DoAll(append(lines("1..1500 SET k# 1; SELECT 1; SET other 1; SELECT 0"), loadLibrary("old", 1)))
		args := append(strings.Fields(flags), urlOf(source), urlOf(target))
		p := startSync(t, args...).await(inSync)
		source.DoAll(slices.Concat(lines("MULTI; SET first 1; RPUSH list a; COPY list kept DB 1; FLUSHDB; FUNCTION FLUSH; RPUSH list b"),
			[][]string{loadLibrary("old", 2), loadLibrary("brief", 1)}, lines("FUNCTION DELETE brief; SET k1 again; SET last 1 EX 5000; EXEC")))
		p.awaitValue(target, "last", "1").kill()

		// The slow log has each command that ran, the newest first, and the position is set last in each transaction.
		var ran []string
		for _, entry := range target.Do("SLOWLOG", "GET", "100000").Array {
			ran = append(ran, strings.Join(entry.Array[3].Strings(), " "))
		}
		find := func(start string) int {
			return slices.IndexFunc(ran, func(command string) bool { return strings.HasPrefix(command, start) })
		}
		if between := ran[find("SET last"):find("SET first")]; slices.Contains(between, "MULTI") {
			t.Errorf("with %s, it was cut in two: %.60q", flags, between)
		}
		startSync(t, append(args, "--cutover")...).exits(0)
		wantHeld(t, source.State(), target.State())
		wantFullSyncs(t, source, "1")
	}
}

func TestAStopInsideATransactionLeavesNoPartOfIt(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines("SET a 1"))
	want, args := source.State(), []string{"sync", urlOf(source), urlOf(target)}
	p := startSync(t, args[1:]...).await(inSync)
	source.DoAll(slices.Concat(lines("MULTI; INCR a"), [][]string{loadLibrary("lib", 1)}, lines("INCR b; FLUSHALL; EXEC")))
	p.exits(exitData).says("FLUSHALL")
	rdbtool(t, append(args, "--cutover", "--without-source")...).exits(0)
	wantHeld(t, want, target.State())
}

func TestNoPartOfATransactionOnAClusterIsMadeReadyForClients(t *testing.T) {
	t.Parallel()
	source, targets := startSource(t, testserver.Redis72), testserver.StartCluster(t, testserver.Redis72, 2)
	withB, withA := targets[0], targets[1]
	source.DoAll(lines("SET a 0; SET b 0"))
	args := []string{urlOf(source), urlOf(withB)}
	withoutSource := append(slices.Clone(args), "--cutover", "--without-source")
	// applyHalf returns a sync that waits for one shard, while the other has its part.
	applyHalf := func(value string) *syncProcess {
		p := startSync(t, args...).await(inSync)
		withA.Do("CLIENT", "PAUSE", "60000", "WRITE")
		source.DoAll(lines("MULTI; INCR a; INCR b; EXEC"))
		return p.awaitValue(withB, "b", value)
	}

	p := applyHalf("1")
	succeed(t, p.cmd.Process.Signal(syscall.SIGTERM))
	withA.Do("CLIENT", "UNPAUSE")
	p.exits(exitInterrupted)
	if a := withA.Do("GET", "a").Text; a != "1" {
		t.Errorf("a stop has left a = %s, and b = 1", a)
	}

	applyHalf("2").kill()
	wantFullSyncs(t, source, "1")
	cutSyncLinks(withA)
	withA.Do("CLIENT", "UNPAUSE")
	startSync(t, withoutSource...).exits(exitData).says("only a part")

	p = startSync(t, args...).await(inSync)
	source.DoAll(lines("MULTI; INCR a; FUNCTION FLUSH; INCR b; FLUSHALL; SET c 1; EXEC"))
	p.exits(exitData).says("FLUSHALL")
	startSync(t, withoutSource...).exits(exitData).says("only a part")
	startSync(t, append(args, "--cutover", "--pass-flush")...).exits(0)
	wantHeld(t, source.State(), stateOfCluster(targets))
}

func TestSyncStopsWhenAnotherClientWritesToTheTarget(t *testing.T) {
	t.Parallel()
	const otherWriter = "another client has written to the target"
	for _, target := range []*testserver.Server{startEmpty(t), testserver.StartCluster(t, testserver.Redis72, 1)[0]} {
		source := startSource(t, testserver.Redis72)
		source.DoAll(lines("SET a 1; RPUSH list a"))
		args := []string{urlOf(source), urlOf(target)}
		p := startSync(t, args...).await(inSync)
		target.DoAll(lines("GET a; SET a other"))
		p.exits(exitData).says(otherWriter, "1 write command", "was SET")
		startSync(t, append(args, "--cutover", "--without-source")...).exits(exitData).says("only a part")

		startSync(t, args...).await(inSync).stop()
		target.Do("EVAL", "return redis.call('LSET', KEYS[1], 0, 'other')", "1", "list")
		startSync(t, append(args, "--cutover", "--without-source")...).exits(exitData).says(otherWriter, "--allow-loss")
		startSync(t, append(args, "--cutover")...).exits(exitData).says(otherWriter)

		p = startSync(t, args...).await(inSync)
		target.Do("CONFIG", "RESETSTAT")
		p.await("have started again")
		source.DoAll(lines("INCR a"))
		p.awaitValue(target, "a", "2").stop()
		startSync(t, append(args, "--cutover")...).exits(0)
		wantHeld(t, source.State(), target.State())
	}
}

func TestSyncSeesAWriteToTheTargetAfterAKill(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	args := []string{urlOf(source), urlOf(target), "--rename-prefix", "x=y"}
	p := startSync(t, args...).await(inSync)
	source.DoAll(lines("SET gone 1; DEL gone; SET a 1"))
	p.awaitValue(target, "a", "1").kill()
	target.DoAll(lines("INCR a"))
	startSync(t, append(args, "--cutover")...).exits(exitData).says("1 write command that sync did not send")
}

//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

const (
	changedOnTarget = "is not as on the source"
	keysOfEachType  = "SET a 1; SET timed 1 EX 5000; RPUSH list a b; 1..200 SADD set m#; ZADD z 1 a; HSET h f 1 g 2; PFADD hll a b; " +
		"XADD s 1 f v; XGROUP CREATE s g 0; XREADGROUP GROUP g ann STREAMS s >; 1..100 SET k# 1"
)

func TestCutOverFindsWhatAnotherClientChangedInASharedTarget(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis74), startSource(t, testserver.Valkey9)
	source.DoAll(append(lines(keysOfEachType+"; HEXPIRE h 5000 FIELDS 1 f"), loadLibrary("lib", 1)))
	args := []string{urlOf(source), urlOf(target), "--on-conflict", "skip"}
	cutOver := append(slices.Clone(args), "--cutover")
	for _, change := range []string{
		"SET a 2", "PERSIST timed", "EXPIRE timed 9000", "LSET list 0 b", "HPERSIST h FIELDS 1 f", "XGROUP SETID s g 0", "FUNCTION DELETE lib",
	} {
		p := startSync(t, args...).await(inSync)
		target.DoAll(lines(change))
		p.stop()
		startSync(t, cutOver...).exits(exitData).says(changedOnTarget, "lifted the fence")
	}

	startSync(t, args...).await(inSync).stop()
	target.DoAll(lines("SET own 1"))
	startSync(t, args...).await(inSync).stop() // which starts the count anew
	startSync(t, append(slices.Clone(cutOver), "--without-source")...).exits(exitData).says("another client", "--allow-loss")
	late := lines("RPUSH list c; SET new 1 EX 5000; DEL k1; XREADGROUP GROUP g ann STREAMS s 0; XREADGROUP GROUP g idle STREAMS s 0")
	startSync(t, beforeFence(t, source, late), urlOf(target), "--on-conflict", "skip", "--cutover").exits(0).says("comparing the values")
	if wasScanned(source) {
		t.Error("the source was scanned behind the fence")
	}
	target.DoAll(lines("DEL own"))
	wantHeld(t, source.State(), target.State())
}

func TestCutOverReplacesWhatAnotherClientChanged(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis72} {
		source, targets := startSource(t, kind), testserver.StartCluster(t, testserver.Redis72, 1)
		source.DoAll(lines(keysOfEachType))
		args := []string{urlOf(source), urlOf(targets[0]), "--on-conflict", "replace"}
		startSync(t, args...).await(inSync).stop()
		targets[0].DoAll(lines("EXPIRE a 5000; PERSIST timed; SREM set m7; ZINCRBY z 1 a; XADD s 2 f v; PFADD hll c"))
		startSync(t, append(args, "--cutover")...).exits(0).says("copied 6 keys again")
		wantHeld(t, source.State(), stateOfCluster(targets))
	}
}

func TestCutOverComparesValuesWhenTheCountsCannotTell(t *testing.T) {
	t.Parallel()
	source, target := startSource(t, testserver.Redis72), startEmpty(t)
	source.DoAll(lines(keysOfEachType))
	p := startSync(t, urlOf(source), urlOf(target)).await(inSync)
	p.stop()
	if strings.Contains(p.said(), "counts of commands") {
		t.Error("the counts were doubted for no reason")
	}
	target.DoAll(lines("INCR a; CONFIG RESETSTAT"))
	startSync(t, urlOf(source), urlOf(target), "--cutover").exits(exitData).says(`"a" in database 0 ` + changedOnTarget)

	target.DoAll(lines("FLUSHALL"))
	args := []string{urlOf(source), hidingCounts(target)}
	startSync(t, args...).await(inSync).await("lack writes of the copy").stop()
	target.DoAll(lines("INCR a"))
	startSync(t, append(args, "--cutover")...).exits(exitData).says(changedOnTarget)
	startSync(t, append(args, "--cutover")...).exits(0)
	wantHeld(t, source.State(), target.State())
}

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// outgrowFlush writes until the follower has rewritten its AOF past all that came before, and leaves no key for it.
func outgrowFlush(t *testing.T, server *testserver.Server, dir string) {
	t.Helper()
	generations := func() int {
		found, _ := filepath.Glob(filepath.Join(dir, "generations", "0*"))
		return len(found)
	}
	server.Do("SET", "rdbtool-test", "1")
	awaitKey(t, dir, "rdbtool-test")
	had := generations()
	testserver.Eventually(t, "two rewrites", func() bool {
		server.Do("SET", "rdbtool-test", strings.Repeat("x", 5000))
		return generations() >= had+2
	})
	server.DoAll(lines("DEL rdbtool-test; SET rdbtool-end 1"))
	awaitKey(t, dir, "rdbtool-end")
}

func TestAnUndoReachesBackThroughAFollowersGenerations(t *testing.T) {
	t.Parallel()
	server, dir := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}}), scratch(t, "backup")
	server.DoAll(lines("1..100 SET old:# x; INCRBY n 10; HSET u mail a; SET gone 0"))
	stop := startFollower(t, urlOf(server), "-o", dir, "--auto-aof-rewrite-min-size", "1kb")
	server.DoAll(lines("SET last 1; FLUSHALL; 1..50 SET new:# x; INCR n; HSET v mail a; SET gone 1; DEL gone; HSET v mail X"))
	outgrowFlush(t, server, dir)
	server.DoAll(lines("INCR n; SET done 1"))
	awaitKey(t, dir, "done")
	stop(os.Interrupt)

	const old, newer = "1..100 SET old:# x; HSET u mail a; SET last 1;", "1..50 SET new:# x; HSET v mail X; MSET done 1 n 2;"
	gives := func(want string, flags ...string) {
		t.Helper()
		result, oracle := scratch(t, "rescued.rdb"), testserver.Start(t, server.Kind, testserver.Options{})
		rdbtool(t, slices.Concat([]string{"aof", "repair", dir, "-o", result}, flags)...).exits(0)
		oracle.DoAll(lines(want))
		wantHeld(t, oracle.State(), withoutOwnKeys(testserver.StateOf(t, server.Kind, result)))
	}
	generations, _ := filepath.Glob(filepath.Join(dir, "generations", "0*"))
	gives(old+newer+"SET n 12", "--undo-flush")
	gives(old+newer+"SET n 12", "--undo-flush", "--from", generations[0])
	gives(newer+"SET gone 1", "--undo-deletes", "--since", "1", "--match", "gone")
	gives(newer+"HSET v mail a", "--undo-writes", "--since", "57", "--match", "v")
	rdbtool(t, "aof", "repair", generations[0], "--undo-flush").exits(1).says("old generation", dir)
	copied := scratch(t, "copy")
	succeed(t, os.CopyFS(copied, os.DirFS(generations[0])))
	rdbtool(t, "aof", "repair", copied, "--undo-flush").exits(1).says("old generation", "--allow-loss")
	archive := scratch(t, "follower.tar")
	succeed(t, exec.Command("tar", "cf", archive, "-C", dir, ".").Run())
	fromDir, fromArchive := scratch(t, "a.rdb"), scratch(t, "b.rdb")
	rdbtool(t, "aof", "repair", dir, "--undo-flush", "-o", fromDir).exits(0)
	rdbtool(t, "aof", "repair", archive, "--undo-flush", "-o", fromArchive).exits(0)
	rdbtool(t, "diff", fromDir, fromArchive).exits(0)
	rdbtool(t, "get", archive, "v", "--history").exits(0).prints("HSET")

	// After a full sync, only the command that it prints goes on.
	server.DoAll(lines("DEBUG CHANGE-REPL-ID; SET away 1"))
	stop = startFollower(t, urlOf(server), "-o", dir)
	awaitKey(t, dir, "away")
	stop(os.Interrupt)
	rdbtool(t, "aof", "repair", dir, "--undo-deletes", "--since", "1").exits(1).says("a full sync", "--before 1")
	var refusal struct{ Next []string }
	succeed(t, json.Unmarshal([]byte(rdbtool(t, "aof", "repair", dir, "--undo-flush", "--json").exits(1).says("a full sync").stdout), &refusal))
	words := strings.Fields(refusal.Next[0])
	gives(old+newer+"SET away 1; SET n 12", words[4:len(words)-2]...)
}

func TestARepairPlanHasTheNumbersOfTheHistory(t *testing.T) {
	t.Parallel()
	server, dir := testserver.Start(t, testserver.Redis74, testserver.Options{Config: []string{syncAtOnce}}), scratch(t, "backup")
	stop := startFollower(t, urlOf(server), "-o", dir, "--auto-aof-rewrite-min-size", "1kb")
	outgrowFlush(t, server, dir)
	stop(os.Interrupt)
	stop = startFollower(t, urlOf(server), "-o", dir, "--auto-aof-rewrite-percentage", "0")
	server.DoAll(lines("SET a 1; FLUSHALL; SET b 1"))
	awaitKey(t, dir, "b")
	stop(os.Interrupt)
	number := regexp.MustCompile(`FLUSHALL, command (\d+)`).FindStringSubmatch(rdbtool(t, "aof", "repair", dir).exits(0).stdout)
	rdbtool(t, "dump", dir, "--before", number[1], "--match", "?").exits(0).prints(`"a"`)
	rdbtool(t, "aof", "repair", dir, "--undo-flush="+number[1]).exits(0)
}

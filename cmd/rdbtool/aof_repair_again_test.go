package main

import (
	"cmp"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A liveUndo is a server with an AOF, to which undos are applied one after another.
type liveUndo struct {
	*testing.T
	*testserver.Server
}

func newLiveUndo(t *testing.T, commands string) liveUndo {
	t.Helper()
	u := liveUndo{t, testserver.Start(t, testserver.Redis74, testserver.Options{AppendOnly: true})}
	u.DoAll(lines(commands))
	return u
}

func (u liveUndo) apply(source, flags string) outcome {
	u.Helper()
	return rdbtool(u.T, append([]string{"aof", "repair", cmp.Or(source, u.AOFPath()), "--apply", urlOf(u.Server), "--save-in", u.TempDir()}, strings.Fields(flags)...)...)
}

func (u liveUndo) holds(commands string) {
	u.Helper()
	oracle := testserver.Start(u.T, u.Kind, testserver.Options{})
	oracle.DoAll(lines(commands))
	wantHeld(u.T, oracle.State(), withoutOwnKeys(u.State()))
}

func TestAnAppliedUndoOfWritesCanBeWidened(t *testing.T) {
	t.Parallel()
	u := newLiveUndo(t, "MSET n 10 other 1; HSET u mail a; RPUSH q a; SET n 0; INCR n; HSET u mail X; LPUSH q X; SET n 0; HSET u mail Y; LPUSH q Y; INCR n")
	stale := copyOf(t, u.Server)
	u.apply("", "--undo-writes --since 9 --before 12").exits(0)
	u.holds("MSET n 2 other 1; HSET u mail X; RPUSH q X a")
	const earlier = "--undo-writes --since 5 --before 9 --command set,hset,lpush"
	u.apply(stale, earlier).exits(1).says("writing now")
	for range 2 {
		u.apply("", earlier).exits(0)
		u.holds("MSET n 12 other 1; HSET u mail a; RPUSH q a")
	}
	u.apply("", "--undo-writes --since 5 --before 12 --command set,hset,lpush").exits(0).says("Nothing remains")
}

func TestTheMarkerKnowsWhichFieldsWereUndone(t *testing.T) {
	t.Parallel()
	u := newLiveUndo(t, "HSET u mail a name n; HSET u mail X name Y")
	u.apply("", "--undo-writes --since 3 --field mail").exits(0)
	u.apply("", "--undo-writes --since 3 --field name").exits(1).says("its fields too")
	u.apply("", "--undo-writes --since 3 --field name --field mail").exits(0)
	u.holds("HSET u mail a name n")

	u = newLiveUndo(t, "SET n 1; SET n 100; INCRBYFLOAT n 0.5")
	u.apply("", "--undo-writes --since 3 --before 4 --on-conflict new").exits(0)
	u.apply("", "--undo-writes --since 3 --before 4 --on-conflict old").exits(0)
	u.holds("SET n 1")
}

func TestABadTTLThatEndsAfterTheAOFWasRead(t *testing.T) {
	t.Parallel()
	const kept = "SET s v PXAT 4102444800000; HSET h a 1 b 2; HSET alone a 1"
	u := newLiveUndo(t, kept+"; PEXPIRE s 500; HPEXPIRE h 500 FIELDS 1 a; HPEXPIRE alone 500 FIELDS 1 a")
	source := copyOf(t, u.Server)
	testserver.Eventually(t, "the TTLs to end", func() bool { return u.Do("EXISTS", "s", "alone").Int+u.Do("HEXISTS", "h", "a").Int == 0 })
	u.apply(source, "--undo-writes --since 5 --before 8").exits(1).says("--on-conflict old")
	u.apply(source, "--undo-writes --since 5 --before 8 --on-conflict old").exits(0)
	u.holds(kept)
}

func TestTheRestComesBackAfterAQueueWasMoved(t *testing.T) {
	t.Parallel()
	u := newLiveUndo(t, oldJobs+"; SET session 1; FLUSHALL;"+newJobs)
	u.apply("", "--undo-flush --map-db 0=5 --match q:*").exits(0)
	u.apply("", "--undo-flush").exits(0)
	u.holds(newKept + "SET session 1; SELECT 5;" + oldJobs)
}

func TestABackupsQueueJoinsTheOneInARewrittenAOF(t *testing.T) {
	t.Parallel()
	u := newLiveUndo(t, oldJobs+"; RPUSH rq old; SELECT 1; 1..30 RPUSH other:# x; SELECT 0")
	from := "--undo-flush --from " + writeFile(t, scratch(t, "backup.rdb"), readFile(t, u.Save()))
	u.DoAll(lines("FLUSHDB; RPUSH rq new;" + newJobs))
	u.Rewrite()
	u.DoAll(lines("INCR q:id; HSET q:3 data new-3; LPUSH q:wait 3"))
	u.apply("", from).exits(1).says("database 1")
	u.apply("", from+" --db 0").exits(1).says("--renumber 'q:*'")
	for range 2 {
		u.apply("", from+" --db 0 --renumber q:*").exits(0)
		u.holds("SET q:id 6; HSET q:4 data old-1; HSET q:5 data old-2; HSET q:6 data old-3; 1..3 HSET q:# data new-#; RPUSH q:wait 3 2 1 6 5 4; RPUSH rq old new; " +
			"SELECT 1; 1..30 RPUSH other:# x")
	}
}

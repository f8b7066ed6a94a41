//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// An incident is a server to which something has happened, and an operator with docs/recovery.md.
type incident struct {
	*testing.T
	kind             testserver.Kind
	options          testserver.Options
	server           *testserver.Server
	name, work, more string
	// sentinel is the port of one that watches the server, if there is one.
	sentinel string
}

func newIncident(t *testing.T, kind testserver.Kind, keepsAOF bool) *incident {
	t.Helper()
	i := &incident{T: t, kind: kind, options: testserver.Options{Dir: t.TempDir(), AppendOnly: keepsAOF}, name: "dump.rdb", work: scratch(t, "the rescue")}
	i.server = testserver.Start(t, kind, i.options)
	if keepsAOF {
		i.name = filepath.Base(i.server.AOFPath())
	}
	i.server.DoAll(append(numberedSets(0, 500), []string{"HSET", "user:1", "name", "Ann"}, []string{"RPUSH", "user:2", "a", "b"}))
	return i
}

// follow runs the commands of the runbooks as they stand on the page.
func (i *incident) follow(runbooks ...string) {
	i.Helper()
	cli, err := i.kind.Program("cli")
	succeed(i.T, err)
	for _, runbook := range runbooks {
		for _, line := range shellLines(i.T, "docs/recovery.md", runbook) {
			switch {
			case line == "systemctl stop redis":
				i.server.Stop()
			case line == "systemctl start redis":
				i.server = testserver.Start(i.T, i.kind, i.options)
			case strings.HasPrefix(line, "BASE="):
				i.more += line + "\n"
			case strings.Contains(line, "SENTINEL"):
				// A variable that a line sets is kept for the later ones.
				line = strings.NewReplacer("redis-cli -p 26379", display.Shell(cli)+" -e -p "+i.sentinel, "mymaster", "main").Replace(line)
				kept := display.Shell(filepath.Join(i.work, "variables"))
				runLine(i.T, i.work, "touch "+kept+"; . "+kept, line+" && echo WAIT=$WAIT >"+kept)
			case strings.HasPrefix(line, "redis-cli") && i.server.Ended() != nil: // the page asks this of a running server only
			default:
				prelude := fmt.Sprintf("DATA=%s NAME=%s WORK=%s URL=%s OWNER=%d:%d; redis-cli() { %s -e -s %s \"$@\"; }\n", display.Shell(i.options.Dir),
					i.name, display.Shell(i.work), display.Shell(urlOf(i.server)), os.Getuid(), os.Getgid(), display.Shell(cli), display.Shell(i.server.Socket))
				runLine(i.T, i.TempDir(), prelude+i.more, line)
			}
		}
	}
}

// crash stops the server, and returns its file that matches a pattern, or its only one.
func (i *incident) crash(pattern string) string {
	i.server.Stop()
	path := filepath.Join(i.options.Dir, i.name)
	if parts, _ := filepath.Glob(filepath.Join(path, pattern)); len(parts) > 0 {
		return parts[len(parts)-1]
	}
	return path
}

// wantAllBut fails unless the server lacks some of the keys, but no more than so many, and has the others as they were.
func (i *incident) wantAllBut(most int, before *testserver.State) {
	i.Helper()
	after := i.server.State()
	if lost := len(before.Keys) - len(after.Keys); lost < 1 || lost > most {
		i.Errorf("%d keys are lost", lost)
	}
	before.Keys = slices.DeleteFunc(before.Keys, func(k testserver.Key) bool { return after.Find(k.DB, string(k.Name)) == nil })
	wantHeld(i.T, before, after)
}

const (
	firstAid     = "Do this first"
	withARestart = "Undo a flush with a restart"
	intoService  = "Put the result into service"
)

func TestRunbooksForAFlush(t *testing.T) {
	t.Parallel()
	for _, runbooks := range [][]string{{"Undo a flush"}, {withARestart, intoService}, {"Undo a flush from a backup"}} {
		t.Run(runbooks[0], func(t *testing.T) {
			testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
				i := newIncident(t, kind, true)
				backup := readFile(t, i.server.Save())
				later := [][]string{{"SET", "key:7", "newer"}, {"SET", "later", "1"}}
				i.server.DoAll(later)
				want := i.server.State()
				i.server.DoAll([][]string{{"SET", "key:7", "value-7"}, {"DEL", "later"}, {"FLUSHALL"}})
				i.server.DoAll(later)
				if strings.HasSuffix(runbooks[0], "backup") {
					i.server.Rewrite()
				}
				i.follow(firstAid)
				writeFile(t, filepath.Join(i.work, "backup.rdb"), backup)
				i.follow(runbooks...)
				wantHeld(t, want, withoutOwnKeys(i.server.State()))
			})
		})
	}
}

func TestRunbookForAMassDelete(t *testing.T) {
	t.Parallel()
	i := newIncident(t, testserver.Valkey9, true)
	i.server.DoAll([][]string{{"SET", "user:0", "gone for good"}, {"DEL", "user:0"}, {"DEL", "key:1"}})
	want := i.server.State()
	i.server.DoAll([][]string{{"DEL", "user:1"}, {"UNLINK", "user:2"}})
	i.more = "FIRST=507\n" // after a SELECT and 505 writes
	i.follow(firstAid, "Undo a mass delete")
	wantHeld(t, want, withoutOwnKeys(i.server.State()))
}

func TestRunbookForAJobQueue(t *testing.T) {
	t.Parallel()
	i := newIncident(t, testserver.Redis74, true)
	app := newQueueApp(t, "bullmq", "flows", i.server)
	stopLoad := app.flush()
	i.follow(firstAid, "Rescue a job queue")
	stopLoad()
	app.wantEachRunOnce("0", "")
}

func TestRunbookForABadDeploy(t *testing.T) {
	t.Parallel()
	i := newIncident(t, testserver.Redis88, true)
	i.server.DoAll(lines("HSET user:1 mail a credit 10; HSET user:1 mail X name Anna; HINCRBY user:1 credit 5; HSET user:3 mail X; HSET user:3 mail c"))
	i.more = "FIRST=505 END=508\n" // after a SELECT and 503 writes
	i.follow(firstAid, "Undo a bad deploy")
	got := withoutOwnKeys(i.server.State())
	i.server.DoAll(slices.Concat(lines("FLUSHALL; HSET user:1 mail a name Anna credit 15; RPUSH user:2 a b; HSET user:3 mail c"), numberedSets(0, 500)))
	wantHeld(t, i.server.State(), got)
}

func TestRunbookForAServerWithOnlyAFollower(t *testing.T) {
	t.Parallel()
	i := newIncident(t, testserver.Redis72, false)
	i.server.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	dir := scratch(t, "backup")
	stop := startFollower(t, urlOf(i.server), "-o", dir, "--auto-aof-rewrite-min-size", "1kb")
	defer stop(os.Interrupt)
	later := lines("1..500 RPUSH orders order-#")
	i.server.DoAll(later)
	want := i.server.State()
	i.server.DoAll(slices.Concat(lines("LTRIM orders 0 99; FLUSHALL"), later[100:]))
	outgrowFlush(t, i.server, dir)
	i.follow(firstAid)
	i.more = "DATA=" + display.Shell(dir) + "\n"
	i.follow("Undo a flush from a follower")
	wantHeld(t, want, withoutOwnKeys(i.server.State()))
}

func TestRunbookWithARestartCausesNoFailover(t *testing.T) {
	t.Parallel()
	port := testserver.FreePort(t)
	i := &incident{T: t, kind: testserver.Redis74, name: "appendonlydir", work: scratch(t, "rescue")}
	i.options = testserver.Options{Dir: t.TempDir(), AppendOnly: true, Config: []string{"bind 127.0.0.1", "port " + port, syncAtOnce}}
	i.server = testserver.Start(t, i.kind, i.options)
	i.server.Addr = "127.0.0.1:" + port
	replica := testserver.Start(t, i.kind, testserver.Options{TCP: true, Config: []string{"replicaof 127.0.0.1 " + port}})
	i.server.DoAll(numberedSets(0, 50))
	want := i.server.State()
	testserver.Eventually(t, "the replica", func() bool { return replica.Info("master_link_status") == "up" })
	address, sentinel := testserver.StartSentinel(t, i.server, "sentinel down-after-milliseconds main 2500")
	primary := func(field string) string {
		reply, err := sentinel.Do("SENTINEL", "MASTER", "main")
		succeed(t, err)
		return reply.Field(field).Text
	}
	testserver.Eventually(t, "the Sentinel to know the replica", func() bool { return primary("num-slaves") == "1" })
	_, i.sentinel, _ = strings.Cut(address, ":")

	i.server.Do("FLUSHALL")
	i.follow(firstAid, "Prevent failovers", withARestart)
	time.Sleep(6 * time.Second) // The Sentinel's next PUBLISH is held, and its PINGs behind that.
	i.follow(intoService)
	testserver.Eventually(t, "the Sentinel to reconnect", func() bool { return primary("flags") == "master" && primary("last-ping-sent") == "0" })
	i.follow("Allow failovers again")
	if primary("port") != port || primary("down-after-milliseconds") != "2500" {
		t.Errorf("the primary has port %s, and is down after %s ms", primary("port"), primary("down-after-milliseconds"))
	}
	testserver.Eventually(t, "the replica to copy the rescue", func() bool { return replica.Do("DBSIZE").Int == 50 })
	wantHeld(t, want, i.server.State())
}

func TestRunbooksForDamage(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		i := newIncident(t, kind, true)
		before, path := i.server.State(), i.crash("*.incr.aof")
		whole := readFile(t, path)
		writeFile(t, path, append(whole[:len(whole)-5], make([]byte, 100)...))
		i.follow(firstAid, "Repair a torn AOF", intoService)
		i.wantAllBut(1, before)

		i = newIncident(t, kind, true)
		before = i.server.State()
		punchHole(t, i.crash("*.incr.aof"), 5000)
		i.follow(firstAid, "Repair a damaged AOF", intoService)
		i.wantAllBut(15, before)

		i = newIncident(t, kind, false)
		i.server.Save()
		before = i.server.State()
		punchHole(t, i.crash(""), 5000)
		i.follow(firstAid, "Salvage an RDB", intoService)
		i.wantAllBut(35, before)

		if kind.HasAOFDir() {
			i = newIncident(t, kind, true)
			i.server.Rewrite()
			i.server.Do("SET", "later", "1")
			before = i.server.State()
			punchHole(t, i.crash("*.base.rdb"), 5000)
			i.follow(firstAid, "Salvage the base file of an AOF", intoService)
			i.wantAllBut(35, before)
			if i.server.Do("EXISTS", "later").Int != 1 {
				t.Error("the commands after the base are lost")
			}
		}
	})
}

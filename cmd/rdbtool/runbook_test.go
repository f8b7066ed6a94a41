//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/term"
	"github.com/rdbtool/rdbtool/internal/testserver"
)

// An incident is a server to which something has happened, and an operator with docs/recovery.md.
type incident struct {
	*testing.T
	kind             testserver.Kind
	options          testserver.Options
	server           *testserver.Server
	name, work, more string
}

func newIncident(t *testing.T, kind testserver.Kind, keepsLog bool) *incident {
	t.Helper()
	i := &incident{T: t, kind: kind, options: testserver.Options{Dir: t.TempDir(), AppendOnly: keepsLog}, name: "dump.rdb", work: scratch(t, "the rescue")}
	i.server = testserver.Start(t, kind, i.options)
	if keepsLog {
		i.name = filepath.Base(i.server.LogPath())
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
			case strings.HasPrefix(line, "redis-cli") && i.server.Ended() != nil: // the page asks this of a running server only
			default:
				prelude := fmt.Sprintf("DATA=%s NAME=%s WORK=%s OWNER=%d:%d; redis-cli() { %s -e -s %s \"$@\"; }\n", term.Shell(i.options.Dir),
					i.name, term.Shell(i.work), os.Getuid(), os.Getgid(), term.Shell(cli), term.Shell(i.server.Socket))
				runLine(i.T, i.TempDir(), prelude+i.more, strings.Replace(line, "redis://localhost:6379", term.Shell(urlOf(i.server)), 1))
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
	firstAid    = "Do this first"
	intoService = "Put the result into service"
)

func TestRunbooksForAFlush(t *testing.T) {
	t.Parallel()
	for _, runbooks := range [][]string{{"Undo a flush", intoService}, {"Undo a flush with no downtime"}, {"Undo a flush from a backup", intoService}} {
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
				wantHeld(t, want, i.server.State())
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
	i.follow(firstAid, "Undo a mass delete", intoService)
	wantHeld(t, want, i.server.State())
}

func TestRunbooksForDamage(t *testing.T) {
	t.Parallel()
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		i := newIncident(t, kind, true)
		before, path := i.server.State(), i.crash("*.incr.aof")
		whole := readFile(t, path)
		writeFile(t, path, append(whole[:len(whole)-5], make([]byte, 100)...))
		i.follow(firstAid, "Mend a torn log", intoService)
		i.wantAllBut(1, before)

		i = newIncident(t, kind, true)
		before = i.server.State()
		punchHole(t, i.crash("*.incr.aof"), 5000)
		i.follow(firstAid, "Mend a damaged log", intoService)
		i.wantAllBut(15, before)

		i = newIncident(t, kind, false)
		i.server.Save()
		before = i.server.State()
		punchHole(t, i.crash(""), 5000)
		i.follow(firstAid, "Salvage a snapshot", intoService)
		i.wantAllBut(35, before)

		if kind.HasLogDir() {
			i = newIncident(t, kind, true)
			i.server.Rewrite()
			i.server.Do("SET", "later", "1")
			before = i.server.State()
			punchHole(t, i.crash("*.base.rdb"), 5000)
			i.follow(firstAid, "Salvage the base of a log", intoService)
			i.wantAllBut(35, before)
			if i.server.Do("EXISTS", "later").Int != 1 {
				t.Error("the commands after the base are lost")
			}
		}
	})
}

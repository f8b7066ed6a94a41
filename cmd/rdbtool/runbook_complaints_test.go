//go:build unix

package main

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

var quotedText = regexp.MustCompile("`([^`]+)`")

// wantLedTo fails unless the server refuses its files, with words that the manual quotes beside that runbook.
func (i *incident) wantLedTo(runbook string) {
	i.Helper()
	_, refused := testserver.TryStart(i.T, i.kind, i.options)
	if refused == nil {
		i.Fatal("the server started")
	}
	for line := range strings.Lines(string(readFile(i.T, inModule(i.T, "docs/recovery.md")))) {
		says, _, isRow := strings.Cut(line, " | ["+runbook+"]")
		for _, quote := range quotedText.FindAllStringSubmatch(says, -1) {
			if isRow && strings.Contains(refused.Output, quote[1]) {
				return
			}
		}
	}
	i.Errorf("nothing leads to %q from:\n%s", runbook, refused.Output)
}

func TestAServersComplaintLeadsToItsRunbook(t *testing.T) {
	t.Parallel()
	cutShort := func(file []byte) []byte { return file[:len(file)-15] }
	changed := func(from, to string) func([]byte) []byte {
		return func(file []byte) []byte { return bytes.Replace(file, []byte(from), []byte(to), 1) }
	}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		for _, c := range []struct {
			file, runbook string
			damage        func([]byte) []byte
		}{
			{"*.incr.aof", "Repair a torn AOF", cutShort},
			{"*.incr.aof", "Repair a damaged AOF", changed("*3", "?3")},
			{"*.incr.aof", "Repair a damaged AOF", changed("HSET", "HSEX")},
			{"*.manifest", "Repair a torn AOF", cutShort},
			{"*.base.rdb", "Salvage the base file of an AOF", cutShort},
			{"dump.rdb", "Salvage an RDB", cutShort},
			{"dump.rdb", "Salvage an RDB", changed("value-7", "valve-7")},
		} {
			if !kind.HasAOFDir() && (c.file == "*.manifest" || c.file == "*.base.rdb") {
				continue
			}
			i := newIncident(t, kind, c.file != "dump.rdb")
			i.server.Save()
			i.options.Config = []string{"aof-load-truncated no"}
			path := i.crash(c.file)
			writeFile(t, path, c.damage(readFile(t, path)))
			i.wantLedTo(c.runbook)
			if c.file == "*.manifest" {
				i.follow(firstAid, c.runbook, intoService)
				if keys := i.server.Do("DBSIZE").Int; keys != 502 {
					t.Errorf("%d keys after the manifest was rebuilt", keys)
				}
			}
		}
	})
}

func TestRunbookForTheFilesOfANewerServer(t *testing.T) {
	t.Parallel()
	const runbook = "Load the files of a newer server"
	for _, keepsAOF := range []bool{false, true} {
		i := newIncident(t, testserver.Redis88, keepsAOF)
		if keepsAOF {
			i.server.Rewrite()
		} else {
			i.server.Save()
		}
		want := i.server.State()
		i.server.Stop()
		i.kind, i.more = testserver.Redis72, "TARGET=redis-7.2\n"
		i.wantLedTo(runbook)
		i.follow(firstAid, runbook, intoService)
		wantHeld(t, want, i.server.State())
	}
}

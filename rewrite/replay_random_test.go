package rewrite

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

func TestReplayEqualsServer(t *testing.T) {
	workload.EachSeed(t, 4, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := workload.AOF(t, kind, seed, workload.All)
		want, log := loadedState(t, kind, path), aofAt(t, path)
		requireSameState(t, "in partitions", log, want, replayedState(t, kind, log, Options{}))
		for _, name := range []string{"whole base", "tiny budget"} {
			requireSameState(t, name, log, want, resultState(t, kind, noError(replayAOF(t.Context(), log, &Options{}, strategies[name]))(t)))
		}
	}, workload.Seed{Kind: testserver.Redis88, Number: 910}) // a retried XADD whose first entry was deleted
}

// loadedState returns what a server loads from an AOF that it wrote. With a base of commands, it would add
// some retried XADDs that it had taken for duplicates, so it is not shown those.
func loadedState(t *testing.T, kind testserver.Kind, path string) *testserver.State {
	t.Helper()
	log := aofAt(t, path)
	if log.HasRDB() || kind != testserver.Redis88 {
		return testserver.StateOf(t, kind, path)
	}
	var data []byte
	for reader, part := log.Commands(), 0; ; {
		command, err := reader.Next()
		if _, torn := errors.AsType[*aof.TornError](err); torn || errors.Is(err, io.EOF) {
			return testserver.StateOf(t, kind, scratchFile(t, "first-tries.aof", data))
		}
		if noError(command, err)(t).Part != part {
			part, data = command.Part, aof.AppendCommand(data, "SELECT", "0")
		}
		if !retriedXADD.Match(command.Raw) {
			data = append(data, command.Raw...)
		}
	}
}

// retriedXADD matches an idempotent XADD that still has its "*".
var retriedXADD = regexp.MustCompile(`(?is)^\*\d+\r\n\$4\r\nXADD\r\n.*\r\nIDMP(AUTO)?\r\n.*\$1\r\n\*\r\n`)

// copyUpTo copies an AOF without the bytes from offset on in its last file.
func copyUpTo(t *testing.T, log *aof.Log, offset int64) string {
	t.Helper()
	last := log.Parts[len(log.Parts)-1]
	kept := noError(os.ReadFile(last.Path))(t)[:offset]
	if log.ManifestPath == "" {
		return scratchFile(t, "cut.aof", kept)
	}
	dir := t.TempDir()
	err := os.CopyFS(dir, os.DirFS(filepath.Dir(log.ManifestPath)))
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, last.Name), kept, 0o600)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// The server decides what a cut means: it drops a transaction that lacks its EXEC.
func TestCutEqualsServerThatRanThatFar(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		// An expiry time that has passed would show as a key that replay keeps and the server has swept.
		log := aofAt(t, workload.AOF(t, kind, seed, workload.All&^workload.PastExpiries))
		var commands []aof.Command
		for reader := log.Commands(); ; {
			command, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if noError(command, err)(t).Part == len(log.Parts)-1 {
				commands = append(commands, *command)
			}
		}
		random := rand.New(rand.NewPCG(seed, 1))
		execs := slices.DeleteFunc(slices.Clone(commands), func(c aof.Command) bool { return c.Kind != aof.KindExec })
		for _, cut := range []aof.Command{commands[random.IntN(len(commands))], execs[random.IntN(len(execs))]} {
			want := loadedState(t, kind, copyUpTo(t, log, cut.Offset))
			requireSameState(t, fmt.Sprint("before command ", cut.Number), log, want, replayedState(t, kind, log, Options{Before: cut.Number}))
		}
	})
}

func TestReplayOfSomeKeysEqualsServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := workload.AOF(t, kind, seed, workload.All&^workload.Flushes)
		all, log := loadedState(t, kind, path), aofAt(t, path)
		// Other keys flow into the first, and none into the second.
		for _, name := range []string{"list:0", workload.Untouched} {
			want := &testserver.State{Keys: slices.DeleteFunc(slices.Clone(all.Keys), func(k testserver.Key) bool { return string(k.Name) != name })}
			got := replayedState(t, kind, log, Options{Keys: [][]byte{[]byte(name)}})
			requireSameState(t, name, log, want, &testserver.State{Keys: got.Keys})
		}
	})
}

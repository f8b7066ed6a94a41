package rewrite

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/testserver"
	"github.com/rdbtool/rdbtool/internal/workload"
)

func TestReplayEqualsServer(t *testing.T) {
	workload.EachSeed(t, 4, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := workload.Log(t, kind, seed, workload.All)
		want, log := testserver.StateOf(t, kind, path), logAt(t, path)
		for name, loadWhole := range replayPaths {
			requireSameState(t, name, log, want, replayedState(t, kind, log, Options{}, loadWhole))
			if !log.HasSnapshot() {
				break
			}
		}
	})
}

// copyUpTo copies a log without the bytes from offset on in its last part.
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
		// A deadline that has passed would show as a key that replay keeps and the server has swept.
		log := logAt(t, workload.Log(t, kind, seed, workload.All&^workload.PastDeadlines))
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
			want := testserver.StateOf(t, kind, copyUpTo(t, log, cut.Offset))
			requireSameState(t, fmt.Sprint("before command ", cut.Number), log, want, replayedState(t, kind, log, Options{Before: cut.Number}, -1))
		}
	})
}

func TestReplayOfSomeKeysEqualsServer(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := workload.Log(t, kind, seed, workload.All&^workload.Flushes)
		all, log := testserver.StateOf(t, kind, path), logAt(t, path)
		// Other keys flow into the first, and none into the second.
		for _, name := range []string{"list:0", workload.Untouched} {
			want := &testserver.State{Keys: slices.DeleteFunc(slices.Clone(all.Keys), func(k testserver.Key) bool { return string(k.Name) != name })}
			got := replayedState(t, kind, log, Options{Keys: [][]byte{[]byte(name)}}, smallBase)
			requireSameState(t, name, log, want, &testserver.State{Keys: got.Keys})
		}
	})
}

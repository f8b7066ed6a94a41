package rewrite

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/testserver"
	"github.com/rdbtool/rdbtool/internal/workload"
)

func setting(t *testing.T, name string, otherwise int) int {
	t.Helper()
	if text := os.Getenv(name); text != "" {
		return noError(strconv.Atoi(text))(t)
	}
	return otherwise
}

// The forms of base. Seeds take turns through them.
const (
	snapshotBase = iota
	commandBase
	noBase
	baseForms
)

// eachSeed runs a test on every server with RDBTOOL_SEEDS seeds from RDBTOOL_FIRST_SEED on.
func eachSeed(t *testing.T, usually int, test func(t *testing.T, kind testserver.Kind, seed uint64)) {
	first, count := setting(t, "RDBTOOL_FIRST_SEED", 0), setting(t, "RDBTOOL_SEEDS", usually)
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		for seed := first; seed < first+count; seed++ {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, kind, uint64(seed)) })
		}
	})
}

// randomLog has a server log RDBTOOL_COMMANDS random commands on top of a base, and returns the log's path.
func randomLog(t *testing.T, kind testserver.Kind, seed uint64, groups workload.Group) string {
	t.Helper()
	options, n := testserver.Options{AppendOnly: true, Dir: t.TempDir()}, setting(t, "RDBTOOL_COMMANDS", 2000)
	if seed%baseForms != snapshotBase {
		options.Config = append(options.Config, "aof-use-rdb-preamble no")
	}
	if kind.HasLogDir() && seed%2 == 0 {
		options.Config = append(options.Config, "aof-timestamp-enabled yes")
	}
	groups &= workload.Group(setting(t, "GROUPS_", -1))
	server := testserver.Start(t, kind, options)
	defer server.Stop()
	if seed%baseForms != noBase {
		// No random command names these keys, so only flushes and swaps reach them.
		server.DoAll([][]string{{"SET", "calm", "0"}, {"SELECT", "1"}, {"SADD", "calm", "1"}, {"SELECT", "7"}, {"SET", "calm", "7"}, {"SELECT", "0"}})
		server.Pipeline(workload.Random(kind, ^seed, n/3, groups&^workload.Flushes))
		server.Rewrite()
	}
	server.Pipeline(workload.Random(kind, seed, n, groups))
	if seed%baseForms == noBase && kind.HasLogDir() {
		manifest := filepath.Join(server.LogPath(), "appendonly.aof.manifest")
		if err := os.WriteFile(manifest, []byte("file appendonly.aof.1.incr.aof seq 1 type i\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return server.LogPath()
}

// groupsOf leaves SORT out of half of the seeds, since its patterns make replay load the whole base.
func groupsOf(seed uint64) workload.Group {
	if seed/baseForms%2 == 0 {
		return workload.All &^ workload.Sort
	}
	return workload.All
}

func TestReplayEqualsServer(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := randomLog(t, kind, seed, groupsOf(seed))
		want, log := testserver.StateOf(t, kind, path), logAt(t, path)
		for name, loadWhole := range replayPaths {
			requireSameState(t, name, want, replayedState(t, kind, log, Options{}, loadWhole))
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
	eachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		// A deadline that has passed would show as a key that replay keeps and the server has swept.
		log := logAt(t, randomLog(t, kind, seed, groupsOf(seed)&^workload.PastDeadlines))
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
			requireSameState(t, fmt.Sprint("before command ", cut.Number), want, replayedState(t, kind, log, Options{Before: cut.Number}, -1))
		}
	})
}

func TestReplayOfSomeKeysEqualsServer(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		path := randomLog(t, kind, seed, groupsOf(seed)&^workload.Flushes)
		all, log := testserver.StateOf(t, kind, path), logAt(t, path)
		// Other keys flow into the first, and none into the second.
		for _, name := range []string{"list:0", "calm"} {
			want := &testserver.State{Keys: slices.DeleteFunc(slices.Clone(all.Keys), func(k testserver.Key) bool { return string(k.Name) != name })}
			got := replayedState(t, kind, log, Options{Keys: [][]byte{[]byte(name)}}, smallBase)
			requireSameState(t, name, want, &testserver.State{Keys: got.Keys})
		}
	})
}

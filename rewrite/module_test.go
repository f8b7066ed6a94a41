package rewrite

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

// aofWithModuleWork writes a result as an RDB followed by the commands that only a server can run.
func aofWithModuleWork(t *testing.T, result *Result) string {
	t.Helper()
	var out bytes.Buffer
	work, w := result.ModuleWork, noError(rdb.NewWriter(&out, rdb.WriterOptions{Version: result.Version, InAOF: true}))(t)
	err := errors.Join(visitEntries(noError(work.Rest())(t), w.WriteEntry), visitEntries(work.Start(), w.WriteEntry), w.Close())
	data := out.Bytes()
	err = errors.Join(err, work.Each(t.Context(), func(db int, args [][]byte) error {
		data = aof.AppendCommand(aof.AppendCommand(data, "SELECT", strconv.Itoa(db)), args...)
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return scratchFile(t, "modules.aof", data)
}

func TestModuleCommandsReachTheServersState(t *testing.T) {
	const groups = workload.VectorSets | workload.Strings | workload.Sets | workload.Keys | workload.Databases | workload.Flushes | workload.Transactions
	workload.EachSeed(t, 3, func(t *testing.T, kind testserver.Kind, seed uint64) {
		if !kind.HasVectorSets() {
			return
		}
		// The server cannot write vector sets as a base of commands, so only every third seed serves.
		path := workload.AOF(t, kind, 3*seed, groups)
		want, log := testserver.StateOf(t, kind, path), aofAt(t, path)
		for name, s := range strategies {
			result := noError(replayAOF(t.Context(), log, &Options{}, s))(t)
			if result.ModuleWork == nil {
				t.Skip("the AOF ends with no vector set")
			}
			requireSameState(t, name, log, want, testserver.StateOf(t, kind, aofWithModuleWork(t, result)))
		}
	})
}

func TestModuleKeysAreNamedOrLeftOut(t *testing.T) {
	kind := testserver.Redis88
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
	add := func(key string) []string { return []string{"VADD", key, "VALUES", "2", "1", "2", "element"} }
	server.DoAll([][]string{add("in base"), add("moved"), add("changed")})
	server.Rewrite()
	server.DoAll([][]string{{"RENAME", "moved", "renamed"}, {"VSETATTR", "changed", "element", "{}"}, add("deleted"), {"DEL", "deleted"}, {"SET", "plain", "v"}})
	log := aofAt(t, server.AOFPath())
	result := noError(replayEachWay(t, log, Options{}))(t)

	_, err := result.Source()
	if _, ok := errors.AsType[*ModuleError](err); !ok || !strings.HasSuffix(err.Error(), `VSETATTR, which decide the value of "changed" (db 0)`) {
		t.Errorf("got %v", err)
	}
	want := server.State()
	want.Keys = slices.DeleteFunc(want.Keys, func(key testserver.Key) bool { return key.Name == "changed" })
	requireSameState(t, "the rest", log, want, testserver.StateOf(t, kind, rdbFor(t, kind, noError(result.ModuleWork.Rest())(t))))
}

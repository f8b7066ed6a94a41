package rewrite

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// revertTraffic plays random commands, but none that takes a whole database.
func revertTraffic(server *testserver.Server, seed uint64, n int, without workload.Group) {
	groups := workload.All &^ (workload.Flushes | workload.PastExpiries | workload.Functions | without)
	server.Pipeline(slices.DeleteFunc(workload.Random(server.Kind, seed, n, groups), func(args []string) bool {
		return slices.ContainsFunc(args, func(word string) bool { return strings.Contains(strings.ToUpper(word), "SWAPDB") })
	}))
}

// The traffic is random, so the AOF of the server that never got the chosen commands is made by cutting them out.
// The later ones run in databases of their own.
func TestUndoWritesEqualsAServerThatNeverGotThem(t *testing.T) {
	workload.EachSeed(t, 2, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		revertTraffic(server, seed, 800, 0)
		if seed%2 == 0 {
			server.Rewrite()
		}
		server.Do("SET", "marker", "before")
		parts := aofAt(t, server.AOFPath()).Parts
		last := parts[len(parts)-1].Path
		mark := func() (int64, int) { return nextNumber(t, server), len(noError(os.ReadFile(last))(t)) }
		first, from := mark()
		revertTraffic(server, seed+1000, 800, 0)
		server.Do("SET", "marker", "chosen")
		before, to := mark()
		server.Do("SELECT", "7")
		revertTraffic(server, ^seed, 300, workload.Databases)

		rescue := noError(undoEachWay(t, aofAt(t, server.AOFPath()), UndoOptions{Writes: &Writes{Span: Span{First: first, Before: before}}}))(t)
		got := rescuedState(t, kind, rescue)
		if rescue.Reverted < 200 || len(rescue.Conflicts) < 20 {
			t.Errorf("only %d commands were taken back, on %d keys", rescue.Reverted, len(rescue.Conflicts))
		}
		data := noError(os.ReadFile(last))(t)
		if err := os.WriteFile(last, slices.Concat(data[:from], data[to:]), 0o600); err != nil {
			t.Fatal(err)
		}
		requireData(t, "the result", testserver.StateOf(t, kind, server.AOFPath()), got)
		requireCounts(t, rescue, got, time.Now())
	})
}

// Chosen commands that cancel out give every key a shadow, which must then keep up with the real one through all commands.
func TestUndoWritesKeepsTheEffectOfEveryOtherCommand(t *testing.T) {
	workload.EachSeed(t, 2, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		revertTraffic(server, seed, 1500, 0)
		server.Rewrite()
		first := nextNumber(t, server)
		for _, key := range server.State().Keys {
			name, back := string(key.Name), []string{"PERSIST", string(key.Name)}
			if key.ExpiresAt != 0 {
				back = []string{"PEXPIREAT", name, strconv.FormatInt(key.ExpiresAt, 10)}
			}
			server.DoAll([][]string{{"SELECT", strconv.Itoa(key.DB)}, {"PEXPIREAT", name, strconv.Itoa(workload.Future - 1)}, back, {"SELECT", "0"}})
		}
		writes := &Writes{Span: Span{First: first, Before: nextNumber(t, server)}}
		if seed%2 == 0 {
			revertTraffic(server, ^seed, 1000, workload.Sort)
		} else {
			appendAsTyped(t, server, ^seed)
		}
		rescue := noError(undoEachWay(t, aofAt(t, server.AOFPath()), UndoOptions{Writes: writes, OnConflict: KeepOld, AllowLoss: true}))(t)
		if rescue.Reverted < 40 || len(rescue.Conflicts) > 0 {
			t.Errorf("%d commands were taken back, and changed %v; undecided: %v", rescue.Reverted, rescue.Conflicts, rescue.Undecided)
		}
	})
}

// appendAsTyped adds random commands to an AOF as a client sends them, which is how a logged script runs them.
func appendAsTyped(t *testing.T, server *testserver.Server, seed uint64) {
	const groups = workload.All &^ (workload.Flushes | workload.Functions | workload.Scripts | workload.Restore | workload.Transactions | workload.Sort)
	parts := aofAt(t, server.AOFPath()).Parts
	last := parts[len(parts)-1].Path
	data := noError(os.ReadFile(last))(t)
	unknowable := func(word string) bool {
		return slices.Contains([]string{"SPOP", "~", "XREADGROUP", "XAUTOCLAIM", "DEBUG"}, strings.ToUpper(word))
	}
	for _, args := range workload.Random(server.Kind, seed, 1000, groups) {
		if !slices.ContainsFunc(args, unknowable) {
			data = testserver.AppendCommand(data, args...)
		}
	}
	if err := os.WriteFile(last, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// Where all commands share keys no server has the result. But it must load, and be the server's own wherever it does not say otherwise.
func TestUndoWritesChangesOnlyTheKeysThatItNames(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		revertTraffic(server, seed, 600, 0)
		first := nextNumber(t, server)
		revertTraffic(server, seed+1000, 600, 0)
		span := Span{First: first, Before: nextNumber(t, server)}
		server.Pipeline(workload.Random(kind, ^seed, 600, workload.All&^workload.PastExpiries))
		log, actual := aofAt(t, server.AOFPath()), testserver.StateOf(t, kind, server.AOFPath())
		var fields [][]byte
		for _, key := range actual.Keys {
			if len(key.Hash) > 0 {
				fields = append(fields, []byte(key.Hash[0].Name))
			}
			if len(key.Set) > 0 {
				fields = append(fields, []byte(key.Set[0]))
			}
		}
		for _, options := range []UndoOptions{
			{Writes: &Writes{Span: span}},
			{Writes: &Writes{Span: span, Fields: fields}},
			{Writes: &Writes{Span: span, Commands: strings.Fields("del rename lpush lpop lmove sadd hset zadd xadd expire")}, Select: keysStarting("l")},
		} {
			options.OnConflict = KeepOld
			rescue := noError(undoEachWay(t, log, options))(t)
			others := func(state *testserver.State) *testserver.State {
				return &testserver.State{Keys: slices.DeleteFunc(slices.Clone(state.Keys), func(k testserver.Key) bool {
					return slices.ContainsFunc(rescue.Conflicts, func(c Conflict) bool { return c.DB == k.DB && string(c.Name) == string(k.Name) })
				})}
			}
			requireData(t, "the other keys", others(actual), others(rescuedState(t, kind, rescue)))
		}
	})
}

// A copy of the collection for each command would show in the memory that is allocated.
func TestUndoWritesIsLinear(t *testing.T) {
	for _, round := range [][3]string{
		{"HSET k f# v", "HSET k f# X", "HINCRBY k n# 1"},
		{"RPUSH k #", "LPOP k\nRPUSH k X", "RPOPLPUSH k j\nLSET j 0 #"},
		{"ZADD k # m#", "ZINCRBY k 1 m#", "ZPOPMIN k"},
		{"SADD k #", "SADD k x#\nDEL k", "SADD k y#\nRENAME k j\nRENAME j k"},
		{"XADD k 1-# f v", "XADD k 2-# f v", "XADD k MINID 1-# 3-# f v"},
		{"APPEND k 0123456789", "APPEND k X", "APPEND k #"},
		{"SET k# v", "DEL k#", "FLUSHALL"},
	} {
		allocated := func(n int) uint64 {
			var lines strings.Builder
			for _, line := range round {
				for i := range n {
					fmt.Fprintln(&lines, strings.ReplaceAll(line, "#", strconv.Itoa(i+1)))
				}
			}
			log, span := aofOfLines(t, lines.String()), Span{First: int64(n + 1), Before: int64(n*(2+strings.Count(round[1], "\n")) + 1)}
			var start, end runtime.MemStats
			runtime.ReadMemStats(&start)
			rescue := noError(undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: span}, Select: keysStarting("k"), OnConflict: KeepOld}))(t)
			runtime.ReadMemStats(&end)
			if rescue.Reverted < int64(n) {
				t.Errorf("%q: %d of %d were taken back", round, rescue.Reverted, n)
			}
			return end.TotalAlloc - start.TotalAlloc
		}
		if small, large := allocated(2000), allocated(20000); large > 25*small {
			t.Errorf("%q: ten times the commands take %d times the memory", round, large/small)
		}
	}
}

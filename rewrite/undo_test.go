package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

// undoNow lies between the expiry times that commandsOf calls Soon and Late.
var undoNow = time.UnixMilli(workload.Future + 1000)

// commandsOf splits text at semicolons and spaces. An underscore stands for a space inside a word.
func commandsOf(text string) (commands [][]string) {
	words := strings.NewReplacer("Soon", strconv.Itoa(workload.Future), "Late", strconv.Itoa(workload.Future+2000))
	for line := range strings.SplitSeq(words.Replace(text), ";") {
		args := strings.Fields(line)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "_", " ")
		}
		if len(args) > 0 {
			commands = append(commands, args)
		}
	}
	return commands
}

// eachUndoKind runs a test on a server with one AOF file, and on the newest of each fork.
func eachUndoKind(t *testing.T, test func(t *testing.T, kind testserver.Kind)) {
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88, testserver.Valkey9} {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// stateAfter empties a server whose AOF has been opened already, and returns what commands make of it.
func stateAfter(server *testserver.Server, commands [][]string) *testserver.State {
	server.DoAll(append(commandsOf("FLUSHALL; SELECT 0"), commands...))
	return server.State()
}

func rescuedState(t *testing.T, kind testserver.Kind, rescue *Rescue) *testserver.State {
	t.Helper()
	if rescue.ModuleWork != nil {
		return testserver.StateOf(t, kind, aofWithModuleWork(t, rescue.Result))
	}
	return testserver.StateOf(t, kind, rdbFor(t, kind, noError(rescue.Source())(t)))
}

func requireData(t *testing.T, what string, want, got *testserver.State) {
	t.Helper()
	if diff := testserver.Diff(want.WithoutBookkeeping(), got.WithoutBookkeeping()); diff != "" {
		t.Errorf("%s:\n%s", what, diff)
	}
}

// requireCounts checks the numbers of keys that an operator would compare with DBSIZE.
func requireCounts(t *testing.T, rescue *Rescue, state *testserver.State, now time.Time) {
	t.Helper()
	want, got := map[int]int64{}, map[int]int64{}
	for _, key := range state.Keys {
		if key.ExpiresAt == 0 || key.ExpiresAt >= now.UnixMilli() {
			want[key.DB]++
		}
	}
	for _, db := range rescue.Databases {
		got[db.DB] = db.Keys
	}
	if fmt.Sprint(want) != fmt.Sprint(got) {
		t.Errorf("keys by database: reported %v, the server has %v", got, want)
	}
}

func keysStarting(prefix string) func(*rdb.Entry) (bool, error) {
	return func(e *rdb.Entry) (bool, error) { return strings.HasPrefix(string(e.Key), prefix), nil }
}

// undoScenario is a whole AOF. In history, REWRITE rewrites the AOF and BACKUP takes the RDB for From.
type undoScenario struct {
	name, history, want string
	options             UndoOptions
	// nthFlush, counted from 1, stands for the number of a flush. since is the key whose SET opens the span of deletes.
	nthFlush int
	since    string
	// report is what describe says.
	report string
	config []string
	only   testserver.Kind
}

func describe(r *Rescue) string {
	text := fmt.Sprintf("restored %d", r.Restored())
	for _, loss := range r.Losses {
		text += fmt.Sprintf(", flush of %d undone %v", loss.Keys, loss.Undone)
	}
	for _, c := range r.Conflicts {
		text += fmt.Sprintf(", %d/%s %s", c.DB, c.Name, c.Outcome)
	}
	if r.Expired+r.Unselected > 0 {
		text += fmt.Sprintf(", expired %d, unselected %d", r.Expired, r.Unselected)
	}
	return text
}

const (
	twoFlushes  = "MSET a 1 n 10; REWRITE; flushall async; SET b 2; INCR n; FlushAll SYNC; SET c 3; INCRBY n 100"
	bothSides   = "MSET only 1 n 10 gone 1; RPUSH q a; REWRITE; FLUSHALL; INCR n; RPUSH q b; LPOP q; SET gone 2; DEL gone; SET new 1"
	bothReport  = "restored 1, flush of 4 undone true, 0/gone %s, 0/n %s, 0/q %s"
	addVector   = " VALUES 2 1 2 element; "
	scriptFlush = "EVAL redis.call('INCR','n')_redis.call('FLUSHALL')_redis.call('INCR','n') 0"
)

var undoScenarios = []undoScenario{
	{
		name:    "one database of several",
		history: "SET a 0; SELECT 1; SET a 1; SET b 1; SELECT 2; SET a 2; REWRITE; SELECT 1; flushdb; SET c 1; SELECT 0; DEL a",
		want:    "SELECT 1; MSET a 1 b 1 c 1; SELECT 2; SET a 2", report: "restored 2, flush of 2 undone true",
	},
	{
		name: "inside a transaction", history: "SET n 10; MULTI; INCR n; FLUSHALL; INCR n; EXEC",
		want: "SET n 12", report: "restored 0, flush of 1 undone true, 0/n merged",
	},
	{name: "from a script", history: "SET n 10; " + scriptFlush, want: "SET n 12", report: "restored 0, flush of 1 undone true, 0/n merged"},
	{
		name: "from a script that is logged itself", history: "SET x 1; FLUSHDB; SET n 10; " + scriptFlush, options: UndoOptions{Flush: LastFlush},
		want: "SET n 12", report: "restored 0, flush of 1 undone false, flush of 1 undone true, 0/n merged",
		config: []string{"lua-replicate-commands no"}, only: testserver.Redis62,
	},
	{
		name: "renamed", history: "SET a 1; wipe; SET b 2", config: []string{"rename-command FLUSHDB wipe"},
		options: UndoOptions{Renames: map[string]string{"wipe": "FLUSHDB"}}, want: "MSET a 1 b 2", report: "restored 1, flush of 1 undone true",
	},
	{
		name:    "swaps before and after",
		history: "MSET a 0 n 5; SELECT 1; SET a 1; REWRITE; SWAPDB 0 1; FLUSHDB; SWAPDB 1 2; SELECT 2; INCR n",
		want:    "SET a 1; SELECT 2; MSET a 0 n 6", report: "restored 1, flush of 2 undone true, 2/n merged",
	},
	{
		name: "all flushes", history: twoFlushes, options: UndoOptions{Flush: AllFlushes},
		want: "MSET a 1 b 2 c 3 n 111", report: "restored 2, flush of 2 undone true, flush of 2 undone true, 0/n merged",
	},
	{
		name: "the last flush", history: twoFlushes, options: UndoOptions{Flush: LastFlush},
		want: "MSET b 2 c 3 n 101", report: "restored 1, flush of 2 undone false, flush of 2 undone true, 0/n merged",
	},
	{
		name: "a later flush removes only what it really removed", history: twoFlushes, nthFlush: 1,
		want: "MSET a 1 c 3 n 100", report: "restored 1, flush of 2 undone true, flush of 2 undone false, 0/n replaced",
	},
	{
		name: "keep new", history: bothSides, options: UndoOptions{OnConflict: KeepNew},
		want: "MSET only 1 n 1 new 1", report: fmt.Sprintf(bothReport, Deleted, KeptNew, KeptNew),
	},
	{
		name: "keep old", history: bothSides, options: UndoOptions{OnConflict: KeepOld},
		want: "MSET only 1 n 10 gone 1 new 1; RPUSH q a", report: fmt.Sprintf(bothReport, KeptOld, KeptOld, KeptOld),
	},
	{
		name: "only restored", options: UndoOptions{OnlyRestored: true, AllowLoss: true},
		history: "MSET a 1 n 1; SELECT 1; SET other 1; SELECT 0; REWRITE; SET b 1; FLUSHDB; INCR n; SET new 1",
		want:    "MSET a 1 b 1", report: "restored 2, flush of 3 undone true, 0/n merged",
	},
	{
		name: "selection limits only what comes back", options: UndoOptions{Select: keysStarting("u")},
		history: "MSET u1 1 u2 5 x1 1 x2 5; SELECT 1; SET x 1; SELECT 0; REWRITE; SET x3 1; FLUSHDB; INCR u2; INCR x2; SET x4 1",
		want:    "MSET u1 1 u2 6 x2 1 x4 1; SELECT 1; SET x 1", report: "restored 1, flush of 5 undone true, 0/u2 merged, expired 0, unselected 3",
	},
	{
		name: "expired keys are not counted as restored", history: "SET a 1 PXAT Soon; SET b 1 PXAT Late; REWRITE; SET c 1 PXAT Soon; FLUSHALL",
		want: "SET a 1 PXAT Soon; SET b 1 PXAT Late; SET c 1 PXAT Soon", report: "restored 1, flush of 3 undone true, expired 2, unselected 0",
	},
	{
		name:    "a backup stands in for the flushed database",
		history: "MSET a 1 n 10; SELECT 1; SET o 1; BACKUP; SET o 2; SELECT 0; SET later 1; REWRITE; FLUSHDB; INCR n",
		want:    "MSET a 1 n 11; SELECT 1; SET o 2", report: "restored 1, flush of 3 undone true, 0/n merged", nthFlush: 1,
	},
	{
		name:    "a backup after a rewrite",
		history: "MSET a 1 n 10 m 10; RPUSH l x; BACKUP; FLUSHALL; INCR m; RPUSH l y; SET b 1; REWRITE; INCR n",
		want:    "MSET a 1 b 1 n 11 m 1; RPUSH l x y", report: "restored 1, 0/l merged, 0/m replaced, 0/n merged",
	},
	{
		name: "a backup after a rewrite as commands", config: []string{"aof-use-rdb-preamble no"}, only: testserver.Valkey9,
		history: "RPUSH l x; SET a 1; BACKUP; FLUSHALL; RPUSH l y; REWRITE", want: "SET a 1; RPUSH l x y", report: "restored 1, 0/l merged",
	},
	{
		name: "deletes", since: "start", options: UndoOptions{Select: keysStarting("u")},
		history: "MSET u0 1 u1 1 u2 10 u4 1 x 1; SET u3 1 PXAT Soon; REWRITE; DEL u0; SET start 1; DEL u1 u1 x none; UNLINK u2 u3 u4; " +
			"INCR u2; DEL u2; INCR u2; SET u4 2",
		want: "MSET start 1 u1 1 u2 12 u4 2", report: "restored 1, 0/u2 merged, 0/u4 replaced, expired 1, unselected 1",
	},
	{
		name: "functions are not flushed", only: testserver.Redis88, report: "restored 1, flush of 1 undone true",
		history: "SET a 1; FUNCTION LOAD Library; REWRITE; FLUSHALL", want: "SET a 1",
	},
	{
		name: "module keys", only: testserver.Redis88,
		history: "VADD base" + addVector + "VADD again" + addVector + "REWRITE; VADD logged" + addVector + "VADD both" + addVector + "VADD text" + addVector +
			"FLUSHALL; VADD again VALUES 1 3 other; VADD both VALUES 1 3 other; SET text x; SET y 1; DEL y logged",
		want:   "VADD base" + addVector + "VADD logged" + addVector + "VADD again VALUES 1 3 other; VADD both VALUES 1 3 other; SET text x",
		report: "restored 2, flush of 5 undone true, 0/again replaced, 0/both replaced, 0/text replaced",
	},
	{
		name: "module keys, a later flush and only what is restored", only: testserver.Redis88, nthFlush: 1, options: UndoOptions{OnlyRestored: true},
		history: "VADD old" + addVector + "FLUSHALL; VADD between" + addVector + "FLUSHALL; VADD new" + addVector,
		want:    "VADD old" + addVector, report: "restored 1, flush of 1 undone true, flush of 1 undone false",
	},
	{
		name: "deleted module keys", only: testserver.Redis88, since: "start",
		history: "VADD v" + addVector + "SET start 1; DEL v", want: "SET start 1; VADD v" + addVector, report: "restored 1",
	},
}

func (s undoScenario) play(t *testing.T, server *testserver.Server) UndoOptions {
	options := s.options
	for _, args := range commandsOf(s.history) {
		switch args[0] {
		case "REWRITE":
			server.Rewrite()
		case "BACKUP":
			backup := strings.NewReader(string(noError(os.ReadFile(server.Save()))(t)))
			options.From = noError(rdb.NewReader(backup))(t)
		case "FUNCTION":
			server.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)")
		default:
			server.Do(args...)
		}
	}
	return options
}

func TestUndoScenarios(t *testing.T) {
	eachUndoKind(t, func(t *testing.T, kind testserver.Kind) {
		for _, s := range undoScenarios {
			if s.only != "" && s.only != kind {
				continue
			}
			t.Run(s.name, func(t *testing.T) {
				t.Parallel()
				server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: s.config})
				options := s.play(t, server)
				log := aofAt(t, server.AOFPath())
				options.Now = undoNow
				switch {
				case s.nthFlush > 0:
					options.Flush = FlushChoice(noError(Scan(t.Context(), log, Options{}))(t).Flushes[s.nthFlush-1].Number)
				case s.since != "":
					commands := log.Commands()
					for options.Deletes == nil {
						if c := noError(commands.Next())(t); len(c.Args) > 1 && string(c.Args[1]) == s.since {
							options.Deletes = &Span{First: c.Number}
						}
					}
				case options.Flush == NoFlush:
					options.Flush = OnlyFlush
				}
				rescue := noError(undoEachWay(t, log, options))(t)
				got := rescuedState(t, kind, rescue)
				requireData(t, "the result", stateAfter(server, commandsOf(s.want)), got)
				requireCounts(t, rescue, got, undoNow)
				if report := describe(rescue); report != s.report {
					t.Errorf("report: %s\n  want: %s", report, s.report)
				}
			})
		}
	})
}

// renamedKeys returns commands that give every key of a state a prefix.
func renamedKeys(state *testserver.State, prefix string) (commands [][]string) {
	for _, key := range state.Keys {
		commands = append(commands, []string{"SELECT", strconv.Itoa(key.DB)}, []string{"RENAME", string(key.Name), prefix + string(key.Name)})
	}
	return append(commands, []string{"SELECT", "0"})
}

// The traffic is random, so the AOF of the server that never got the flush is made by cutting it out.
func TestUndoEqualsNoFlushWhenNoLaterCommandNamesAFlushedKey(t *testing.T) {
	const groups = workload.All &^ (workload.Flushes | workload.PastExpiries | workload.Sort)
	workload.EachSeed(t, 2, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Pipeline(workload.Random(kind, seed, 600, groups))
		server.DoAll(renamedKeys(server.State(), "flushed:"))
		if seed%2 == 0 {
			server.Rewrite()
		}
		decoy := string(testserver.AppendCommand(nil, "FLUSHALL"))
		server.DoAll([][]string{{"SET", "decoy", decoy}, {"flushALL"}})
		server.Pipeline(workload.Random(kind, ^seed, 600, groups))
		log := aofAt(t, server.AOFPath())
		rescue := noError(undoEachWay(t, log, UndoOptions{Flush: OnlyFlush}))(t)
		got := rescuedState(t, kind, rescue)

		last := log.Parts[len(log.Parts)-1].Path
		edited := strings.Replace(string(noError(os.ReadFile(last))(t)), "*1\r\n$8\r\nflushALL\r\n", "", 1)
		if err := os.WriteFile(last, []byte(edited), 0o600); err != nil {
			t.Fatal(err)
		}
		want := testserver.StateOf(t, kind, server.AOFPath())
		if len(rescue.Conflicts) > 0 || rescue.Restored() < 10 || !slices.ContainsFunc(got.Keys, func(k testserver.Key) bool { return string(k.String) == decoy }) {
			t.Errorf("report: %s", describe(rescue))
		}
		requireData(t, "the result", want, got)
		requireCounts(t, rescue, got, time.Now())
	})
}

// With the same names on both sides, no server has the merged result. But one has what was written later,
// of which nothing may be missing, and one has the old keys, which must come back or be saved.
func TestUndoLosesNothingOfEitherSide(t *testing.T) {
	const groups = workload.All &^ (workload.Flushes | workload.PastExpiries | workload.Databases | workload.Functions)
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Pipeline(workload.Random(kind, seed, 1500, groups))
		old := testserver.StateOf(t, kind, server.AOFPath())
		server.Do("FLUSHALL")
		server.Pipeline(workload.Random(kind, ^seed, 300, groups))
		newer := testserver.StateOf(t, kind, server.AOFPath())
		rescue := noError(undoEachWay(t, aofAt(t, server.AOFPath()), UndoOptions{Flush: OnlyFlush, AllowLoss: true}))(t)
		got, saved := rescuedState(t, kind, rescue), testserver.StateOf(t, kind, rdbFor(t, kind, rescue.Saved()))
		requireCounts(t, rescue, got, time.Now())

		outcomes := map[string]Outcome{}
		for _, c := range rescue.Conflicts {
			outcomes[string(c.Name)] = c.Outcome
		}
		same := func(what string, key testserver.Key, in *testserver.State) {
			found := &testserver.State{}
			if k := in.Find(key.DB, string(key.Name)); k != nil {
				found.Keys = append(found.Keys, *k)
			}
			requireData(t, what, &testserver.State{Keys: []testserver.Key{key}}, found)
		}
		for _, key := range old.Keys {
			if outcomes[string(key.Name)] == "" {
				same("an untouched key", key, got)
			} else {
				same("a saved key", key, saved)
			}
		}
		for _, key := range newer.Keys {
			if outcomes[string(key.Name)] != Merged {
				same("a newer key", key, got)
			} else if merged := got.Find(key.DB, string(key.Name)); merged == nil || !holdsElements(merged, &key) {
				t.Errorf("%q lacks some of its newer state:\n%+v\n%+v", key.Name, merged, key)
			}
		}
	})
}

func holdsElements(whole, part *testserver.Key) bool {
	names := func(key *testserver.Key) []testserver.Text {
		all := slices.Concat(key.List, key.Set)
		for _, f := range key.Hash {
			all = append(all, f.Name)
		}
		for _, m := range key.ZSet {
			all = append(all, m.Name)
		}
		for i := 0; key.Stream != nil && i < len(key.Stream.Entries); i++ {
			all = append(all, testserver.Text(fmt.Sprint(key.Stream.Entries[i])))
		}
		for i := 0; key.Array != nil && i < len(key.Array.Items); i++ {
			all = append(all, testserver.Text(fmt.Sprint(key.Array.Items[i])))
		}
		return all
	}
	have := names(whole)
	return whole.ExpiresAt == part.ExpiresAt && !slices.ContainsFunc(names(part), func(name testserver.Text) bool { return !slices.Contains(have, name) })
}

func TestUndoSaysWhyItCannot(t *testing.T) {
	const flushes = "#TS:1000\nMSET a 1 b 2\nFLUSHALL\n#TS:2000\nSET a 3\nFLUSHDB\n"
	since := func(seconds int64) *Span { return &Span{Since: time.Unix(seconds, 0)} }
	for _, c := range []struct {
		lines   string
		options UndoOptions
		want    string
		absent  bool
	}{
		{lines: "SET a FLUSHALL\nFLUSHALL NOW", options: UndoOptions{Flush: LastFlush, AllowLoss: true}, want: "rewritten since", absent: true},
		{lines: flushes, options: UndoOptions{Flush: OnlyFlush}, want: "2 flushes, and none was chosen\n" +
			"  command 2: FLUSHALL at 1970-01-01T00:16:40Z, keys destroyed: 2\n  command 4: FLUSHDB of database 0 at 1970-01-01T00:33:20Z, keys destroyed: 1"},
		{lines: flushes, options: UndoOptions{Flush: 3}, want: "command 3 is not a flush"},
		{lines: flushes, options: UndoOptions{Flush: AllFlushes, OnConflict: Fail}, want: "both sides: 1\n  \"a\" (db 0): replaced"},
		{lines: "SET a 1\nDEL a", options: UndoOptions{Deletes: since(5)}, want: "no timestamps"},
		{lines: "SET a 1\nDEL a\n#TS:9\nSET a 1", options: UndoOptions{Deletes: since(5)}, want: "timestamps begin"},
		{lines: "#TS:4\nSET a 1\nDEL a\n#TS:5\nSET a 1", options: UndoOptions{Deletes: since(5)}, want: "no DEL or UNLINK", absent: true},
		{lines: "INCR id\nHSET q:1 a 1\nFLUSHALL\nINCR id\nHSET q:1 a 2\nFLUSHALL", options: UndoOptions{Flush: AllFlushes}, want: `"q:*": the counter "id" (db 0) stood at 1`},
		{lines: "INCR id\nHSET q:1 a 1\nDEL id q:1\nINCR id\nHSET q:1 a 2\nDEL q:1", options: UndoOptions{Deletes: &Span{First: 3}}, want: "IDs used twice: 1"},
		{lines: flushes, options: UndoOptions{Flush: AllFlushes, MapDB: map[int]int{7: 5}}, want: "no lost key"},
		{lines: strings.Repeat("SETRANGE a 600000 x\nFLUSHALL\n", 9), options: UndoOptions{Flush: AllFlushes, MaxData: 1 << 20}, want: "more memory"},
	} {
		_, err := undoEachWay(t, aofOfLines(t, c.lines), c.options)
		refusal, _ := errors.AsType[*UndoError](err)
		if err == nil || !strings.Contains(err.Error(), c.want) || c.absent != (refusal != nil && refusal.Absent) {
			t.Errorf("%q: got %v, want %q", c.lines, err, c.want)
		}
	}
}

func TestUndoTakesDeletesFromASpanOfTime(t *testing.T) {
	log := aofOfLines(t, "#TS:1\nMSET a 1 b 1 c 1 d 1\nDEL a\n#TS:2\nDEL b\n#TS:3\nUNLINK c\n#TS:4\nDEL d")
	rescue := noError(undoEachWay(t, log, UndoOptions{Deletes: &Span{Since: time.Unix(2, 0), Until: time.Unix(3, 0)}}))(t)
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	requireData(t, "the result", stateAfter(server, commandsOf("MSET b 1 c 1")), rescuedState(t, server.Kind, rescue))
}

func TestUndoLoadsOnlyTheKeysThatCommandsName(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{AppendOnly: true})
	server.Do("DEBUG", "POPULATE", "1000")
	server.Rewrite()
	server.DoAll(commandsOf("APPEND key:1 x; FLUSHALL; APPEND key:2 x"))
	rescue := noError(undoAOF(t.Context(), aofAt(t, server.AOFPath()), &UndoOptions{Flush: OnlyFlush}, strategy{loadWhole: -1}))(t)
	if loaded := len(rescue.replay.(*replay).loaded); loaded != 2 || describe(rescue) != "restored 999, flush of 1000 undone true, 0/key:2 merged" {
		t.Errorf("loaded %d keys; %s", loaded, describe(rescue))
	}
}

// A key that is lost again and again must cost no more each time.
func BenchmarkUndoOfRepeatedLosses(b *testing.B) {
	for _, write := range []string{"SADD k m#", "HSET k f# v", "ZADD k # m#", "RPUSH k m#", "APPEND k m#", "SETBIT k #00 1", "XADD k #-1 f v", "ARSET k # v", "SET k# v"} {
		for loss, options := range map[string]UndoOptions{"DEL k": {Deletes: &Span{First: 1}}, "FLUSHALL": {Flush: AllFlushes}} {
			for _, rounds := range []int{2000, 20000} {
				var data []byte
				for i := 1; i <= rounds; i++ {
					data = aof.AppendCommand(data, strings.Fields(strings.ReplaceAll(write, "#", strconv.Itoa(i)))...)
					data = aof.AppendCommand(data, strings.Fields(loss)...)
				}
				b.Run(fmt.Sprint(write, "/", loss, "/", rounds), func(b *testing.B) {
					for b.Loop() {
						log, err := aof.NewLog("x.aof", bytes.NewReader(data), int64(len(data)))
						if err == nil {
							_, err = Undo(b.Context(), log, options)
						}
						if err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rounds), "ns/round")
				})
			}
		}
	}
}

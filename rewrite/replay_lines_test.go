package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

// handWritten holds what no server logs, and yet each loads: reads, failures, and commands that it would rewrite.
const handWritten = `
	SET a 1 PXAT 5
	INCR a
	PERSIST a
	SET past v
	EXPIRE past -1
	APPEND past more
	PERSIST past
	SETEX setex 1000000 v
	PSETEX psetex 2000000000 v
	SET ex v EX 3000000 GET
	SET expire v
	EXPIRE expire 4000000
	GETSET getset v
	GETEX getset PX 5000000000
	SET gone v
	GETDEL gone
	INCRBYFLOAT float 0.1
	INCRBYFLOAT float 1e17
	INCRBYFLOAT third 5.0e-3
	HINCRBYFLOAT hash f 10.5
	HINCRBYFLOAT hash f -0.3
	BITFIELD bits OVERFLOW SAT SET i8 0 -9223372036854775807 SET i8 8 -1000
	GEOADD geo 13.361389 38.115556 Palermo 15.087269 37.502669 Catania
	RPUSH list a b c d ""
	BLPOP missing list 0
	BRPOPLPUSH list other 0
	ZADD zset 1 a 2 b -0 zero
	BZPOPMAX zset 0
	SADD set only
	SPOP set
	GET a
	LRANGE list 0 -1
	PING
	PUBLISH channel message
	LPUSH a wrongtype
	INCR setex
	ZADD zset nan a
	RENAME missing a
	SELECT x
	MULTI
	SET inside 1
	HSET inside f v
	SELECT 3
	SET inside 3
	EXEC
	SET after 3
`

// nearestDay hides the moment from which relative times counted.
func nearestDay(state *testserver.State, from time.Time) *testserver.State {
	const day = 86_400_000
	round := func(expiresAt *int64) {
		if *expiresAt != 0 {
			*expiresAt = (*expiresAt - from.UnixMilli() + day/2) / day
		}
	}
	for i := range state.Keys {
		round(&state.Keys[i].ExpiresAt)
	}
	return state
}

func TestHandWrittenAOFEqualsServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		// Servers differ on negative zero, and a single file is taken for Redis 6.2's.
		lines := handWritten
		if kind != testserver.Redis62 {
			lines = strings.Replace(lines, " -0 zero", "", 1)
		}
		path, now := scratchFile(t, "hand.aof", encodeLines(lines)), time.Now()
		log := aofAt(t, path)
		got := nearestDay(replayedState(t, kind, log, Options{AllowLoss: true}), now)
		requireSameState(t, "the AOF", log, nearestDay(testserver.StateOf(t, kind, path), now), got)
		if a := got.Find(0, "a"); a == nil || a.String != "2" || a.ExpiresAt != 0 {
			t.Errorf("a key whose expiry time had passed ends as %+v, want 2", a)
		}
	})
}

// Clients' commands, unlike logged ones, fail, block and use every form that a server would rewrite.
func TestClientsCommandsAsAAOFEqualServer(t *testing.T) {
	const groups = workload.Basic&^workload.PastExpiries | workload.Bitmaps | workload.HyperLogLogs | workload.Geo | workload.Arrays
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		groups := groups
		if kind == testserver.Redis62 {
			groups &^= workload.Geo // 6.2.6 neither AOFs nor carries out a store from a missing key
		}
		var data []byte
		for _, command := range workload.Random(kind, seed, 3000, groups) {
			if !strings.EqualFold(command[0], "SPOP") {
				data = testserver.AppendCommand(data, command...)
			}
		}
		server := testserver.Start(t, kind, testserver.Options{})
		path := scratchFile(t, "clients.aof", append(noError(os.ReadFile(server.Save()))(t), data...))
		log, now := aofAt(t, path), time.Now()
		want, got := testserver.StateOf(t, kind, path), replayedState(t, kind, log, Options{AllowLoss: true})
		requireSameState(t, "the AOF", log, nearestDay(want, now), nearestDay(got, now))
	})
}

func TestRestoredPayloadsAreRebuiltForAnOlderVersion(t *testing.T) {
	server := testserver.Start(t, testserver.Redis72, testserver.Options{})
	var data []byte
	for _, command := range [][]string{{"HSET", "hash", "f", "v"}, {"SADD", "set", "a"}, {"ZADD", "zset", "1", "a"}, {"RPUSH", "list", "a"}} {
		server.Do(command...)
		data = testserver.AppendCommand(data, "RESTORE", command[1], "0", server.Do("DUMP", command[1]).Text)
	}
	log := aofAt(t, scratchFile(t, "restores.aof", data))
	source := noError(noError(replayEachWay(t, log, Options{}))(t).Source())(t)
	var out bytes.Buffer
	w := noError(rdb.NewWriter(&out, rdb.WriterOptions{Version: source.Version()}))(t)
	if err := errors.Join(visitEntries(source, w.WriteEntry), w.Close()); err != nil {
		t.Fatal(err)
	}
	requireSameState(t, "the AOF", log, server.State(), testserver.StateOf(t, testserver.Redis62, scratchFile(t, "old.rdb", out.Bytes())))
}

// Slots are emptied in no set order, which must not decide the payloads that are rebuilt.
func TestOneAOFGivesOneRDB(t *testing.T) {
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	server.Do("HSET", "hash", "f", "v", "g", "w")
	payload := server.Do("DUMP", "hash").Text
	var data []byte
	for i := range 200 {
		data = testserver.AppendCommand(data, "SET", fmt.Sprint("gone", i), strings.Repeat("x", i%40))
	}
	data = append(data, encodeLines("TRIMSLOTS RANGES 1 0 16383")...)
	for i := range 50 {
		data = testserver.AppendCommand(data, "RESTORE", fmt.Sprint("hash", i), "0", payload)
	}
	log := aofAt(t, scratchFile(t, "slots.aof", append(data, encodeLines("HSET t f v\nHPEXPIREAT t 4102444800000 FIELDS 1 f")...)))
	snapshot := func() []byte {
		source := noError(noError(Replay(t.Context(), log, Options{}))(t).Source())(t)
		return noError(os.ReadFile(rdbFor(t, testserver.Redis88, source)))(t)
	}
	first := snapshot()
	for range 5 {
		if !bytes.Equal(snapshot(), first) {
			t.Fatal("two replays of one AOF differ")
		}
	}
}

func TestRenamedCommandsEqualServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		config := []string{"rename-command FLUSHDB wipe", "rename-command RPUSH put"}
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: config})
		server.DoAll([][]string{{"SET", "old", "v"}, {"wipe"}, {"PUT", "list", "a", "b"}})
		log := aofAt(t, server.AOFPath())
		got := replayedState(t, kind, log, Options{Renames: map[string]string{"wipe": "FLUSHDB", "put": "rpush"}})
		requireSameState(t, "the AOF", log, server.State(), got)

		_, err := replayEachWay(t, log, Options{})
		if stop, ok := errors.AsType[*CommandError](err); !ok || stop.Name != "WIPE" || stop.Number != 3 {
			t.Errorf("without the names: %v", err)
		}
	})
}

// stringsOf lists the keys of a result, which are all strings, as "db:key=value" and "@expiry time".
func stringsOf(t *testing.T, result *Result) string {
	t.Helper()
	var keys []string
	err := visitEntries(noError(result.Source())(t), func(e *rdb.Entry) error {
		text, err := e.Value.AppendString(fmt.Appendf(nil, "%d:%s=", e.DB, e.Key))
		if e.HasExpiry {
			text = fmt.Appendf(text, "@%d", e.ExpiresAt)
		}
		keys = append(keys, string(text))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.Sorted(slices.Values(keys)), " ")
}

func TestRelativeTimesCountFromTheAOFsTimestamp(t *testing.T) {
	log := aofOfLines(t, "SETEX undated 10 v\n#TS:2000\nSETEX dated 10 v")
	result := noError(replayEachWay(t, log, Options{Now: time.Unix(1000, 0)}))(t)
	if got, want := stringsOf(t, result), "0:dated=v@2010000 0:undated=v@1010000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCuts(t *testing.T) {
	const (
		dated   = "#TS:100\nSET a 1\n#TS:200\nMULTI\nINCR a\n#TS:201\nINCR a\nEXEC\n#TS:300\nFLUSHALL\nSET b 1"
		undated = "SET a 1\nFLUSHDB\nFLUSHALL"
	)
	for _, c := range []struct {
		lines         string
		options       Options
		want, refusal string
		reached       int64
	}{
		{lines: dated, want: "0:b=1", reached: 300},
		{lines: dated, options: Options{Until: time.Unix(199, 0)}, want: "0:a=1", reached: 100},
		{lines: dated, options: Options{Until: time.Unix(200, 0)}, want: "0:a=1", reached: 100},
		{lines: dated, options: Options{Until: time.Unix(201, 0)}, want: "0:a=3", reached: 201},
		{lines: dated, options: Options{Before: 5}, want: "0:a=1", reached: 100},
		{lines: dated, options: Options{Before: 8}, want: "0:b=1", reached: 300},
		{lines: dated, options: Options{BeforeFlush: true}, want: "0:a=3", reached: 201},
		{lines: dated, options: Options{Before: 9}, refusal: "there is no command 9"},
		{lines: dated, options: Options{Until: time.Unix(99, 0)}, refusal: "timestamps begin at"},
		{lines: undated, options: Options{Until: time.Unix(99, 0)}, refusal: "no timestamps"},
		{lines: undated, options: Options{BeforeFlush: true}, refusal: "command 3: FLUSHALL"},
		{lines: "SET a FLUSHALL", options: Options{BeforeFlush: true}, refusal: "no flush"},
	} {
		result, err := replayEachWay(t, aofOfLines(t, c.lines), c.options)
		if _, refused := errors.AsType[*CutError](err); err != nil || c.refusal != "" {
			if !refused || c.refusal == "" || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%+v: got error %v, want %q", c.options, err, c.refusal)
			}
		} else if got := stringsOf(t, result); got != c.want || result.Reached.Unix() != c.reached {
			t.Errorf("%+v: got %s at %d, want %s at %d", c.options, got, result.Reached.Unix(), c.want, c.reached)
		}
	}
}

func TestReplayStopsAtWhatItCannotKnow(t *testing.T) {
	// The commands after the fault keep the reader busy while the replay fails.
	rest := strings.Repeat("\nSET x y", 5*runCommands)
	for lines, name := range map[string]string{
		"NOSUCH k":              "NOSUCH",
		"XGROUP NOSUCH k":       "XGROUP NOSUCH",
		"GRAPH.QUERY g CREATE":  "GRAPH.QUERY",
		"SADD s a b\nSPOP s":    "SPOP",
		"DEBUG POPULATE 100000": "DEBUG",
	} {
		_, err := replayEachWay(t, aofOfLines(t, lines+rest), Options{})
		if stop, ok := errors.AsType[*CommandError](err); !ok || stop.Name != name {
			t.Errorf("%q: got %v", lines, err)
		}
	}
}

// The slots are the answers of CLUSTER KEYSLOT.
func TestSlotCommandsDeleteTheirKeys(t *testing.T) {
	const lines = "MSET foo 12182 bar 5061 {foo}x 12182 hello 866\nCLUSTER FLUSHSLOT 12182\nSET foo again\nTRIMSLOTS RANGES 1 900 6000"
	if got, want := stringsOf(t, noError(replayEachWay(t, aofOfLines(t, lines), Options{}))(t)), "0:foo=again 0:hello=866"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

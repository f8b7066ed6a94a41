package rewrite

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// keepReply runs a command and stores its reply, so that replies are compared too.
const keepReply = `local function text(r)
  if type(r) ~= 'table' then return tostring(r) end
  if r.err or r.ok then return r.ok or 'error' end
  for i, item in ipairs(r) do r[i] = text(item) end
  return '[' .. table.concat(r, ' ') .. ']'
end
redis.replicate_commands()
redis.call('RPUSH', 'replies', table.concat(ARGV, ' ') .. ' => ' .. text(redis.pcall(unpack(ARGV))))`

// appendedAOF returns an AOF whose base a server wrote, with commands added as a person would add them.
func appendedAOF(t *testing.T, kind testserver.Kind, commands [][]string) string {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Dir: t.TempDir()})
	server.Rewrite()
	server.Stop()
	parts := aofAt(t, server.AOFPath()).Parts
	last := parts[len(parts)-1].Path
	data := noError(os.ReadFile(last))(t)
	for _, command := range commands {
		data = testserver.AppendCommand(data, command...)
	}
	if err := os.WriteFile(last, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return server.AOFPath()
}

// readsFor returns reads of the key that a command wrote.
func readsFor(command []string, i int) [][]string {
	key, from, to := command[1], fmt.Sprint(i%7-3), fmt.Sprint(i%11-5)
	switch strings.ToUpper(command[0]) {
	case "SETBIT":
		return [][]string{{"BITCOUNT", key, from, to}, {"BITPOS", key, fmt.Sprint(i % 2), from}, {"GETBIT", key, "9"}}
	case "GEOADD":
		return [][]string{{"GEODIST", key, "a", "b", "km"}, {"GEORADIUSBYMEMBER", key, "a", "50", "km", "WITHDIST", "WITHHASH", "ASC"}}
	case "XDEL":
		return [][]string{{"XLEN", key}, {"XRANGE", key, "(" + command[2], "+", "COUNT", "2"}, {"XREVRANGE", key, command[2], "-", "COUNT", "2"}}
	}
	return nil
}

// A server logs deliveries as XCLAIM and leaves failures out, so its AOFs try only part of each command.
func TestTypesAsClientsSendThemEqualServer(t *testing.T) {
	const groups = workload.Streams | workload.Arrays | workload.Bitmaps | workload.HyperLogLogs | workload.Geo
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		commands := [][]string{{"RPUSH", "replies", "first"}}
		for i, command := range workload.Random(kind, seed, 2000, groups) {
			switch name := strings.ToUpper(command[0]); {
			case slices.Contains(command, "~"), name == "XADD" && slices.Contains(command, "*"), name == "SELECT":
			case kind == testserver.Redis62 && slices.Contains(command, "KM"): // Replay takes it, as later servers do.
			case kind != testserver.Redis62, name == "PFDEBUG", slices.ContainsFunc(command, func(word string) bool { return strings.EqualFold(word, "CLAIM") }):
				commands = append(commands, command)
			default:
				for _, next := range append([][]string{command}, readsFor(command, i)...) {
					commands = append(commands, append([]string{"EVAL", keepReply, "0"}, next...))
				}
			}
		}
		path := appendedAOF(t, kind, commands)
		log := aofAt(t, path)
		want, got := testserver.StateOf(t, kind, path), replayedState(t, kind, log, Options{AllowLoss: true})
		wantReplies, gotReplies := want.Find(0, "replies").List, got.Find(0, "replies").List
		for i := range min(len(wantReplies), len(gotReplies)) {
			if wantReplies[i] != gotReplies[i] {
				t.Fatalf("reply %d:\n got %.900q\nwant %.900q", i, gotReplies[i], wantReplies[i])
			}
		}
		requireSameState(t, "clients' commands", log, withoutDeliveryTimes(want), withoutDeliveryTimes(got))
	}, workload.Seed{Kind: testserver.Redis88, Number: 913}) // claims of entries that were delivered in one millisecond
}

func withoutDeliveryTimes(state *testserver.State) *testserver.State {
	for _, key := range state.Keys {
		for i := 0; key.Stream != nil && i < len(key.Stream.Groups); i++ {
			for j := range key.Stream.Groups[i].Pending {
				key.Stream.Groups[i].Pending[j].DeliveredAt = 0
			}
		}
	}
	return state
}

func TestLoggedScriptsEqualServer(t *testing.T) {
	const kind = testserver.Redis62
	const groups = workload.Strings | workload.Lists | workload.Hashes | workload.SortedSets | workload.Bitmaps |
		workload.Sort | workload.Databases | workload.Transactions | workload.Scripts
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: []string{"lua-replicate-commands no"}})
	for _, command := range workload.Random(kind, 1, 3000, groups) {
		// A logged script counts relative times from whenever it is run.
		if !slices.ContainsFunc(command, func(word string) bool {
			return slices.Contains([]string{"EX", "PX", "SETEX", "PSETEX"}, strings.ToUpper(word))
		}) {
			server.Pipeline([][]string{command})
		}
	}
	server.Pipeline([][]string{
		{"SADD", "members", "pear", "apple", "fig", "10", "9"},
		{"EVAL", `redis.call('RPUSH', 'sorted members', unpack(redis.call('SMEMBERS', 'members')))`, "0"},
		{"EVAL", `redis.call('SET', 'random', math.random(1e6) / 7 .. cjson.encode({a = 1, b = 2, name = ARGV[1]}))`, "0", "ann"},
		{"EVAL", `redis.call('SET', 'before', 0.1) redis.call('INCR', 'members') redis.call('SET', 'after', 1)`, "0"},
		{"EVAL", `redis.call('SET', 'late', 1) redis.call('SET', 'late', tostring(redis.replicate_commands()))`, "0"},
	})
	log := aofAt(t, server.AOFPath())
	if summary := noError(Scan(t.Context(), log, Options{}))(t); summary.ByName["EVAL"] < 20 {
		t.Fatalf("the server logged only %d scripts", summary.ByName["EVAL"])
	}
	requireSameState(t, "scripts", log, server.State(), replayedState(t, kind, log, Options{}))
}

func TestScriptThatWritesAfterHGETALLIsRefused(t *testing.T) {
	server := testserver.Start(t, testserver.Redis62, testserver.Options{AppendOnly: true, Config: []string{"lua-replicate-commands no"}})
	server.Rewrite()
	server.Pipeline([][]string{{"EVAL", `redis.call('SET', 'a', 1) redis.call('HGETALL', 'h') redis.call('SET', 'b', 1)`, "0"}})
	if state := server.State(); state.Find(0, "a") == nil || state.Find(0, "b") != nil {
		t.Fatal("the server did not stop the script at its second write")
	}
	if _, err := Replay(t.Context(), aofAt(t, server.AOFPath()), Options{}); err == nil || !strings.Contains(err.Error(), "writes after HGETALL") {
		t.Errorf("replay gave %v", err)
	}
}

func TestDigestsEqualServer(t *testing.T) {
	const source, digest = "return redis.call('INCR', KEYS[1])", "61636018f4e6b5817b89791bbed242f93fa089e3"
	path := appendedAOF(t, testserver.Redis62, [][]string{{"SCRIPT", "LOAD", source}, {"EVALSHA", digest, "1", "n"}})
	want, log := testserver.StateOf(t, testserver.Redis62, path), aofAt(t, path)
	if n := want.Find(0, "n"); n == nil || n.String != "1" {
		t.Fatalf("the server did not run the script: %v", n)
	}
	requireSameState(t, "digests", log, want, replayedState(t, testserver.Redis62, log, Options{}))
}

// A follower adds timestamps, which the server that sent the script never writes.
func TestScriptAfterATimestampRunsAsOnAnOldServer(t *testing.T) {
	const lines = "ZADD z 0.1 a\nEVAL redis.call('SET','s',redis.call('ZSCORE','z','a')) 0"
	want := testserver.StateOf(t, testserver.Redis62, scratchFile(t, "old.aof", encodeLines(lines)))
	log := aofOfLines(t, "#TS:1700000000\n"+lines)
	requireSameState(t, "the score", log, want, replayedState(t, testserver.Redis62, log, Options{}))
}

func TestScriptsAddedToALaterServersAOFStopReplay(t *testing.T) {
	for _, script := range [][]string{{"EVAL", "redis.call('SET', 'k', 1)", "0"}, {"FCALL", "f", "0"}} {
		_, err := replayEachWay(t, aofAt(t, appendedAOF(t, testserver.Redis72, [][]string{script})), Options{})
		if stop, ok := errors.AsType[*CommandError](err); !ok || stop.Name != script[0] || errors.Is(err, ErrRejected) {
			t.Errorf("%s: got %v", script[0], err)
		}
	}
}

func TestReplayStopsAtScriptsAndTrimsItCannotFollow(t *testing.T) {
	for lines, want := range map[string]string{
		`EVAL repeat(redis.call)('RPUSH','k','v')until(false) 0`:                      "limit of 1000000 steps",
		`EVAL repeat(redis.call)('SETRANGE',math.random(),1e6,'v')until(false) 0`:     "limit of 1000000 steps",
		"SETRANGE k 1000000 v\nEVAL repeat(redis.call)('BITCOUNT','k')until(false) 0": "limit of 1000000 steps",
		`EVAL redis.call('SET','k',redis.call('TIME')[1]) 0`:                          `"TIME"`,
		`EVAL redis.call('XADD','s',1,'f','v')redis.call('DEL','s') 0`:                "after XADD",
		`EVALSHA 0123456789012345678901234567890123456789 0`:                          "digest",
		"XADD s 1 f v\nXADD s MAXLEN ~ 1 2 f v":                                       `"~"`,
	} {
		_, err := replayEachWay(t, aofOfLines(t, lines), Options{ScriptLimit: 1e6})
		if _, stopped := errors.AsType[*CommandError](err); !stopped || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a stop that mentions %s", lines, err, want)
		}
	}
}

func TestScriptThatCallsALaterCommandStopsReplay(t *testing.T) {
	_, err := replayEachWay(t, aofOfLines(t, "RPUSH q a\nEVAL redis.call('LMPOP',1,'q','LEFT') 0"), Options{})
	if stop, ok := errors.AsType[*CommandError](err); !ok || stop.Name != "EVAL" || !strings.Contains(err.Error(), "LMPOP") {
		t.Errorf("got %v", err)
	}
}

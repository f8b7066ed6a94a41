package rewrite

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/keyspace"
)

// conflictNames returns the keys that an undo changes.
func conflictNames(rescue *Rescue) (names []string) {
	for _, c := range rescue.Conflicts {
		names = append(names, string(c.Name))
	}
	return names
}

// Each command works on a key K of its own. It is typed in small letters, so only a server makes capitals of it.
func TestUndoWritesFindsWhatAServerLogs(t *testing.T) {
	const text, list, hash, zset, set = "SET K 1", "RPUSH K a b c", "HSET K f 1 g 2", "ZADD K 1 a 2 b", "SADD K a b c"
	const group = "XADD K 1-1 f v; XGROUP CREATE K g 0"
	rows := [][2]string{
		{text, "expire K 9000"}, {text, "pexpire K 9000000"}, {text, "expireat K 9000000000"}, {text, "setex K 9000 v"}, {text, "psetex K 9000000 v"},
		{text, "set K v ex 9000"}, {text, "getset K v"}, {text, "getdel K"}, {text, "getex K ex 9000"}, {"SET K 1 EX 9000", "getex K persist"},
		{text, "incrbyfloat K 0.5"}, {text, "increx K"}, {text, "increx K ex 9000"}, {text, "delex K ifeq 1"}, {text, "delifeq K 1"},
		{text, "msetex 1 K v ex 9000"}, {text, "del K"}, {text, "unlink K"},
		{list, "blpop K 0"}, {list, "brpop K 0"}, {list, "lmpop 1 K left"}, {list, "blmpop 0 1 K right count 2"},
		{list, "brpoplpush K K 0"}, {list, "blmove K K left right 0"},
		{set, "spop K"}, {set, "spop K 2"}, {set, "spop K 9"},
		{zset, "bzpopmin K 0"}, {zset, "bzpopmax K 0"}, {zset, "zmpop 1 K min"}, {zset, "bzmpop 0 1 K max"}, {zset, "geoadd K 13 38 p"},
		{hash, "hincrbyfloat K f 0.5"}, {hash, "hexpire K 9000 fields 1 f"}, {hash, "hgetex K ex 9000 fields 1 f"}, {hash, "hgetdel K fields 1 f"},
		{hash, "hsetex K ex 9000 fields 1 f v"},
		{hash + "; HEXPIRE K 9000 FIELDS 1 f", "hincrbyfloat K f 0.5"}, {hash + "; HEXPIRE K 9000 FIELDS 1 f", "hincrby K f 1"},
		{group, "xreadgroup group g c streams K >"}, {group, "xreadgroup group g c noack streams K >"}, {group, "xgroup destroy K g"},
		{group + "; XREADGROUP GROUP g c STREAMS K >", "xautoclaim K g d 0 0"}, {group + "; XREADGROUP GROUP g c STREAMS K >", "xclaim K g d 0 1-1"},
	}
	// These are logged under the same names as some of the rows, in forms that can be told from theirs.
	others := [][2]string{
		{text, "SET K word KEEPTTL"}, {list, "lpop K"}, {list, "DEL K"}, {hash, "HSET K f word"}, {hash, "HSET K f 3 g 4"},
		{zset, "ZADD K 1.5 c"}, {set, "srem K a"}, {list, "EXPIRE K 9000"}, {group, "XGROUP SETID K g $"},
	}
	takesOthers := []string{"set", "expire", "pexpire", "expireat", "del", "unlink", "xgroup"}
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		send := func(prefix string, i int, text string) bool {
			replies := server.Pipeline(commandsOf(strings.NewReplacer(" K K", fmt.Sprintf(" %s%d %[1]s%[2]d", prefix, i), " K ", fmt.Sprintf(" %s%d ", prefix, i)).Replace(text + " ")))
			return !slices.ContainsFunc(replies, func(r testserver.Reply) bool { return r.Err != "" })
		}
		for i, row := range rows {
			send("row", i, row[0])
		}
		for i, row := range others {
			send("other", i, row[0])
		}
		before, first := server.State(), nextNumber(t, server)
		byName := map[string][]string{}
		for i, row := range rows {
			if name, _, _ := strings.Cut(row[1], " "); send("row", i, row[1]) {
				byName[name] = append(byName[name], fmt.Sprint("row", i))
			}
		}
		for i, row := range others {
			send("other", i, row[1])
		}
		log := aofAt(t, server.AOFPath())
		undo := func(names ...string) *Rescue {
			return noError(undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: Span{First: first}, Commands: names}}))(t)
		}
		var all []string
		for name, keys := range byName {
			all = append(all, name)
			found := conflictNames(undo(name))
			if slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(found, key) }) ||
				!slices.Contains(takesOthers, name) && slices.ContainsFunc(found, func(key string) bool { return strings.HasPrefix(key, "other") }) {
				t.Errorf("%s wrote %v, and finds %v", name, keys, found)
			}
		}
		if len(all) < 20 {
			t.Fatalf("the server took only %v", all)
		}
		got := rescuedState(t, kind, undo(all...))
		for _, state := range []*testserver.State{before, got} {
			state.Keys = slices.DeleteFunc(state.Keys, func(k testserver.Key) bool { return strings.HasPrefix(string(k.Name), "other") })
		}
		requireData(t, "with all of them taken back", before, got)
	})
}

func TestUndoWritesRefuses(t *testing.T) {
	log := aofOfLines(t, "SET a 1\nSET a 2")
	for name, want := range map[string]string{
		"nosuch": "no supported server", "": "no supported server", "set k": "no supported server", "get": "changes no data", "multi": "changes no data",
		"flushall": "as a flush", "eval": "writes of a script", "swapdb": "cannot be taken back", "function": "cannot be taken back", "vadd": "cannot be taken back",
	} {
		if _, err := undoEachWay(t, log, UndoOptions{Writes: &Writes{Commands: []string{name}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, line := range []string{"FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "FUNCTION FLUSH", "TRIMSLOTS RANGES 1 0 5", "EVAL redis.call('FLUSHDB') 0"} {
		log := aofOfLines(t, "SET a 1\n"+line+"\nSET b 2")
		for _, allowLoss := range []bool{false, true} {
			_, err := undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: Span{First: 2}}, AllowLoss: allowLoss})
			if !errors.As(err, new(keyspace.Unsupported)) || !strings.Contains(err.Error(), "narrow the choice") {
				t.Errorf("%s: %v", line, err)
			}
		}
		rescue, err := undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: Span{First: 2}, Commands: []string{"set"}}})
		if err != nil || !slices.Equal(conflictNames(rescue), []string{"b"}) {
			t.Errorf("%s, with only SET chosen: %v", line, err)
		}
	}
}

// A bad TTL ends one key, a client logs another out, and a third is left.
func TestUndoWritesTellsAnExpiryFromALogout(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		options := testserver.Options{AppendOnly: true}
		if kind.HasAOFDir() {
			options.Config = []string{"aof-timestamp-enabled yes"}
		}
		server := testserver.Start(t, kind, options)
		old, bad := "SET s v PXAT Late; SET left v PXAT Late", "EXPIRE s 1; EXPIRE logout 9000; EXPIRE left 9000"
		if kind.HasFieldTTLs() {
			old, bad = old+"; HSET h f v", bad+"; HEXPIRE h 1 FIELDS 1 f"
		}
		server.DoAll(commandsOf("DEBUG SET-ACTIVE-EXPIRE 0; SET logout v PXAT Late;" + old))
		first := nextNumber(t, server)
		server.DoAll(commandsOf(bad + "; DEL logout"))
		time.Sleep(2100 * time.Millisecond)
		server.Do("DEBUG", "SET-ACTIVE-EXPIRE", "1")
		testserver.Eventually(t, "the keys expire", func() bool { return server.Do("DBSIZE").Text == "1" })

		undo := UndoOptions{Writes: &Writes{Span: Span{First: first}, Commands: []string{"expire", "hexpire"}}}
		rescue, err := undoEachWay(t, aofAt(t, server.AOFPath()), undo)
		if undecided, _ := errors.AsType[*UndecidedError](err); !kind.HasAOFDir() {
			if undecided == nil || len(undecided.Keys) != 2 {
				t.Fatalf("with no timestamps: %v", err)
			}
			undo.OnConflict, old = KeepOld, old+"; SET logout v PXAT Late"
			rescue, err = undoEachWay(t, aofAt(t, server.AOFPath()), undo)
		}
		requireData(t, "the result", stateAfter(server, commandsOf(old)), rescuedState(t, kind, noError(rescue, err)(t)))
	})
}

// The third command is chosen, and the last runs at the given second.
func TestUndoWritesJudgesTTLsByTimestamps(t *testing.T) {
	for _, c := range []struct{ old, bad, second, last, want string }{
		{"PERSIST k", "PEXPIREAT k 2000500", "1999", "DEL k", ""},
		{"PERSIST k", "PEXPIREAT k 2000500", "2000", "DEL k", "undecided"},
		{"PERSIST k", "PEXPIREAT k 2000500", "2001", "DEL k", "SET k 5"},
		{"PERSIST k", "PEXPIREAT k 2000500", "2000", "DEL k other", ""},
		{"PERSIST k", "PEXPIREAT k 2000500", "2001", "UNLINK k\nINCR k", "SET k 6"},
		{"PEXPIREAT k 2000500", "DEL k", "1999", "INCR k\nPEXPIREAT k 4102444800000", "SET k 6 PXAT Soon"},
		{"PEXPIREAT k 2000500", "DEL k", "2000", "INCR k", "undecided"},
		{"PEXPIREAT k 2000500", "DEL k", "2001", "INCR k", "SET k 1"},
		{"PEXPIREAT k 500", "DEL k", "1000", "INCR k", "no write"}, // The DEL was its expiry.,
	} {
		log := aofOfLines(t, fmt.Sprintf("#TS:1000\nSET k 5\n%s\n%s\n#TS:%s\n%s", c.old, c.bad, c.second, c.last))
		rescue, err := undoEachWay(t, log, UndoOptions{Writes: &Writes{Span: Span{First: 3, Before: 4}}})
		if c.want == "undecided" || c.want == "no write" {
			if errors.As(err, new(*UndecidedError)) != (c.want == "undecided") || err == nil {
				t.Errorf("%v: %v", c, err)
			}
			continue
		}
		got := rescuedState(t, testserver.Redis88, noError(rescue, err)(t))
		requireData(t, fmt.Sprint(c), stateAfter(testserver.Start(t, testserver.Redis88, testserver.Options{}), commandsOf(c.want)), got)
	}
}

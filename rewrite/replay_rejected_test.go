package rewrite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// A server logs a retry as it came, with its "*". Only the live server can judge these: one that loads the AOF adds some.
func TestRetriedXADDEqualsLiveServer(t *testing.T) {
	const kind = testserver.Redis88
	for _, preamble := range []string{"no", "yes"} {
		server := testserver.Start(t, kind, testserver.Options{
			AppendOnly: true, Config: []string{"aof-use-rdb-preamble " + preamble, "stream-idmp-maxsize 500"},
		})
		send := func(key, producer string, message int) string {
			if key == "auto" {
				return server.Do("XADD", key, "IDMPAUTO", producer, "*", "n", fmt.Sprint(message)).Text
			}
			return server.Do("XADD", key, "IDMP", producer, fmt.Sprint(message), "*", "n", fmt.Sprint(message)).Text
		}
		keys := []string{"deleted", "auto", "shared", "trimmed", "cleared"}
		for _, key := range keys[:3] {
			server.Do("XDEL", key, send(key, "p", 0))
		}
		send("shared", "q", 0)
		send("trimmed", "p", 0)
		server.Do("XTRIM", "trimmed", "MAXLEN", "0")
		server.Rewrite()
		send("cleared", "p", 0)
		server.Do("XCFGSET", "cleared", "IDMP-MAXSIZE", "500") // no change on this server
		for _, key := range keys {
			for message := range 101 {
				send(key, "p", message)
			}
			send(key, "p", 0)
		}
		want, got := server.State(), replayedState(t, kind, aofAt(t, server.AOFPath()), Options{Now: time.Now().Add(time.Hour)})
		if n := len(want.Find(0, "deleted").Stream.Entries); n != 100 {
			t.Fatalf("the server holds %d entries", n)
		}
		for _, key := range keys {
			want.Find(0, key).Stream.Idempotency = got.Find(0, key).Stream.Idempotency // The AOF lacks the server's settings.
		}
		if diff := testserver.Diff(want.WithoutBookkeeping(), got.WithoutBookkeeping()); diff != "" {
			t.Errorf("with aof-use-rdb-preamble %s: %s", preamble, diff)
		}
	}
}

func TestHandWrittenIdempotentXADDEqualsServer(t *testing.T) {
	const kind = testserver.Redis88
	// The IDs lie ahead, so that "*" does not depend on the clock.
	const start = "XADD s 4102444800000-1 f v\nXADD s 4102444800000-2 f v\nXDEL s 4102444800000-1\n"
	const sends = "XADD s IDMP p 1 * f a\nXADD s IDMP p 1 * f b\nXADD s IDMP q 1 * f c\nXCFGSET s IDMP-MAXSIZE 5\nXADD s IDMP p 1 * f d"
	path := scratchFile(t, "hand.aof", encodeLines(start+sends))
	log := aofAt(t, path)
	requireSameState(t, "the AOF", log, testserver.StateOf(t, kind, path), replayedState(t, kind, log, Options{}))
}

func TestRecordThatAgedOutMayBeGivenAgain(t *testing.T) {
	const kind = testserver.Redis88
	server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
	server.DoAll([][]string{
		{"XADD", "s", "1-1", "f", "v"}, {"XADD", "s", "1-2", "f", "v"}, {"XCFGSET", "s", "IDMP-DURATION", "1"}, {"XIDMPRECORD", "s", "p", "m", "1-1"},
	})
	for start := time.Now(); server.Pipeline([][]string{{"XIDMPRECORD", "s", "p", "m", "1-2"}})[0].Err != ""; time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the record does not age out")
		}
	}
	noError(replayEachWay(t, aofAt(t, server.AOFPath()), Options{}))(t)
}

func TestServersLogNoCommandThatFailed(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Pipeline([][]string{
			{"SET", "s", "text"}, {"INCR", "s"}, {"SELECT", "x"},
			{"MULTI"}, {"SET", "a", "1"}, {"LPUSH", "s", "x"}, {"RENAME", "missing", "b"}, {"INCR", "a"}, {"EXEC"},
			{"EVAL", "redis.call('INCR', 's')", "0"}, {"EVAL", "redis.call('SET', 'c', 1) redis.call('INCR', 's')", "0"},
		})
		log := aofAt(t, server.AOFPath())
		requireSameState(t, "the AOF", log, server.State(), replayedState(t, kind, log, Options{}))
	})
}

// A BITFIELD whose writes all fail creates its key, and is not logged.
func TestWriteThatTheServerLeftOutStopsReplay(t *testing.T) {
	server := testserver.Start(t, testserver.Valkey9, testserver.Options{AppendOnly: true})
	server.DoAll([][]string{{"BITFIELD", "a", "OVERFLOW", "FAIL", "INCRBY", "u8", "0", "999"}, {"RENAME", "a", "b"}})
	if _, err := replayEachWay(t, aofAt(t, server.AOFPath()), Options{}); !errors.Is(err, ErrRejected) {
		t.Errorf("got %v", err)
	}
}

func TestCommandThatFailsStopsReplay(t *testing.T) {
	for line, name := range map[string]string{
		"LPUSH s x":                         "LPUSH",
		"INCR s":                            "INCR",
		"MULTI\nRENAME missing b\nEXEC":     "RENAME",
		"XADD x 2 f v\nXADD x 1 f v":        "XADD",
		"XCLAIM x g c 0 1":                  "XCLAIM",
		"RESTORE k 0 0123456789abcdef":      "RESTORE",
		"SET k":                             "SET",
		"SELECT x":                          "SELECT",
		"SELECT -1":                         "SELECT",
		"EVAL redis.call('INCR','s') 0":     "EVAL",
		"EVAL redis.call('GET','s')x() 0":   "EVAL",
		"EVAL redis.pcall('INCR','s')x() 0": "EVAL",
		// A server would have logged the SET in its place.
		"EVAL redis.replicate_commands()redis.call('SET','k',1)x() 0": "EVAL",
	} {
		_, err := replayEachWay(t, aofOfLines(t, "SET s text\n"+line+"\nSET after 1"), Options{})
		if stop, ok := errors.AsType[*CommandError](err); !ok || stop.Name != name || !errors.Is(err, ErrRejected) {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestAllowLossCountsWhatItSkips(t *testing.T) {
	const lines = `SET a 1
		NOSUCH a
		SADD s x y
		SPOP s
		DEL s
		nosuch b
		GRAPH.QUERY g CREATE
		LPUSH a x
		SETRANGE a 9223372036854775807 x
		EVAL redis.call('INCR','a')repeat(tostring)(1)until(false) 0
		EVAL redis.call('SET','b',redis.call('TIME')[1]) 0
		EVAL redis.call('INCR','a') 0
		SET z 1`
	result := noError(replayEachWay(t, aofOfLines(t, lines), Options{AllowLoss: true, ScriptLimit: 1e6}))(t)
	var skipped []string
	for _, skip := range result.Skipped {
		skipped = append(skipped, fmt.Sprint(skip.Count, " ", skip.Name, " from ", skip.Cause.Number))
	}
	want := []string{"2 NOSUCH from 2", "1 SPOP from 4", "1 GRAPH.QUERY from 7", "1 LPUSH from 8", "1 SETRANGE from 9", "2 EVAL from 10"}
	if got := stringsOf(t, result); got != "0:a=3 0:z=1" || !slices.Equal(skipped, want) {
		t.Errorf("got %s, and skipped %s", got, strings.Join(skipped, ", "))
	}
}

func TestPayloadWithBytesAfterTheValueEqualsServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.DoAll([][]string{{"SET", "string", "v"}, {"HSET", "hash", "f", "v"}, {"XADD", "stream", "1", "f", "v"}})
		for _, key := range []string{"string", "hash", "stream"} {
			dump := server.Do("DUMP", key).Text
			end := len(dump) - 10
			payload := []byte(dump[:end] + "\xfa\x04more\x00" + dump[end:end+2])
			server.Do("RESTORE", key+":copy", "0", string(binary.LittleEndian.AppendUint64(payload, checksum.Update(0, payload))))
		}
		log := aofAt(t, server.AOFPath())
		requireSameState(t, "the AOF", log, server.State(), replayedState(t, kind, log, Options{}))
	})
}

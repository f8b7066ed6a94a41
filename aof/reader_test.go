package aof_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
)

// encoded formats commands, given as words, as an AOF holds them.
func encoded(commands ...string) string {
	var log []byte
	for _, command := range commands {
		log = testserver.AppendCommand(log, strings.Split(command, " ")...)
	}
	return string(log)
}

// drain returns copies of the commands of r, and the error that ended them.
func drain(r *aof.Reader) ([]aof.Command, error) {
	var commands []aof.Command
	for {
		c, err := r.Next()
		if err != nil {
			if _, again := r.Next(); !errors.Is(again, err) {
				return nil, fmt.Errorf("the error %w did not repeat", err)
			}
			return commands, err
		}
		kept := *c
		kept.Raw, kept.Args = bytes.Clone(c.Raw), nil
		for _, arg := range c.Args {
			kept.Args = append(kept.Args, bytes.Clone(arg))
		}
		commands = append(commands, kept)
	}
}

// readEveryWay reads an AOF as a file, a stream and a trickle, which must agree.
func readEveryWay(t testing.TB, data string) ([]aof.Command, error) {
	t.Helper()
	log, err := aof.NewLog("", strings.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	commands, err := drain(log.Commands())
	for _, stream := range []io.Reader{strings.NewReader(data), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(data)))} {
		again, streamErr := drain(aof.NewReader(stream))
		if fmt.Sprint(again, streamErr) != fmt.Sprint(commands, err) {
			t.Fatalf("%.200q: a file gives %d commands and %v; a stream gives %d and %v", data, len(commands), err, len(again), streamErr)
		}
	}
	return commands, err
}

func openAOF(t *testing.T, path string) *aof.Log {
	t.Helper()
	log, err := aof.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return log
}

// The commands that the reader finds after the base must take a server from
// the state at the rewrite to the state at the end.
func TestReadsWhatServersLog(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		var config []string
		if kind.HasAOFDir() {
			config = []string{"aof-timestamp-enabled yes"}
		}
		const groups = workload.Basic &^ workload.PastExpiries &^ workload.Flushes
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true, Config: config})
		server.Pipeline(workload.Random(kind, 1, 200, groups))
		server.Rewrite()
		atRewrite := server.State()
		follower := testserver.Start(t, kind, testserver.Options{Load: server.Save()})
		// A new server dates its first command, although the second may be the same.
		server = testserver.Start(t, kind, testserver.Options{Load: server.AOFPath(), Config: config})
		server.Pipeline(workload.Random(kind, 2, 1000, groups))
		server.Do("SET", "large", strings.Repeat(encoded("FLUSHALL"), 40000))

		log := openAOF(t, server.AOFPath())
		if parts := len(log.Parts); !log.HasRDB() || kind.HasAOFDir() != (parts == 2) {
			t.Fatalf("%d files, RDB %v", parts, log.HasRDB())
		}
		snapshot, err := log.RDB()
		for err == nil {
			_, err = snapshot.Next()
		}
		if !errors.Is(err, io.EOF) || !snapshot.Header().InAOF || len(atRewrite.Keys) == 0 {
			t.Fatalf("the base: %v", err)
		}

		commands, err := drain(log.Commands())
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		last, err := os.ReadFile(log.Parts[len(log.Parts)-1].Path)
		if err != nil {
			t.Fatal(err)
		}
		var replay [][]string
		transactions := 0
		for i, c := range commands {
			if c.Number != int64(i+1) || !bytes.HasPrefix(last[c.Offset:], c.Raw) || c.Time != lastStamp(last[:c.Offset]) {
				t.Fatalf("command %d: %+v", i+1, c)
			}
			if c.Kind == aof.KindExec && c.InTransaction {
				transactions++
			}
			if c.Kind == aof.KindPlain { // so the reader's idea of the database is what counts
				replay = append(replay, []string{"SELECT", fmt.Sprint(c.DB)}, wordsOf(c))
			}
		}
		follower.Pipeline(replay)
		if diff := testserver.Diff(server.State(), follower.State()); diff != "" || transactions == 0 || kind.HasAOFDir() && commands[0].Time == 0 {
			t.Errorf("%d transactions; %s", transactions, diff)
		}
	})
}

func lastStamp(log []byte) (seconds int64) {
	if i := bytes.LastIndex(log, []byte("#TS:")); i >= 0 {
		_, _ = fmt.Sscanf(string(log[i:i+len("#TS:1700000000")]), "#TS:%d", &seconds)
	}
	return seconds
}

func wordsOf(c aof.Command) []string {
	var words []string
	for _, arg := range c.Args {
		words = append(words, string(arg))
	}
	return words
}

func TestEachPartStartsInDatabaseZero(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.manifest":   "file a.1.base.aof seq 1 type b\nfile a.1.incr.aof seq 1 type i\nfile a.2.incr.aof seq 2 type i\n",
		"a.1.base.aof": encoded("SELECT 3", "SET a 1", "SELECT x", "SET b 1"),
		"a.1.incr.aof": "",
		"a.2.incr.aof": "#a remark\r\n" + encoded("SET c 1"),
	})
	want := testserver.StateOf(t, testserver.Redis88, dir)
	commands, err := drain(openAOF(t, dir).Commands())
	if !errors.Is(err, io.EOF) || len(commands) != 5 || commands[4].Part != 2 {
		t.Fatal(commands, err)
	}
	for _, c := range commands {
		if c.Kind == aof.KindPlain && want.Find(c.DB, string(c.Args[1])) == nil {
			t.Errorf("the server has no %q in database %d", c.Args[1], c.DB)
		}
	}
}

func TestCutAtAnyByte(t *testing.T) {
	units := []string{
		encoded("SELECT 0"), "#TS:1700000000\r\n", encoded("SET a line\r\nend"),
		encoded("MULTI", "INCR n", "INCR n", "EXEC"), encoded("SET b " + strings.Repeat("x", 120)), encoded("multi", "DEL a", "exec"),
	}
	whole := strings.Join(units, "")
	for size := range len(whole) + 1 {
		good := ""
		for _, unit := range units {
			if len(good+unit) > size {
				break
			}
			good += unit
		}
		want, _ := readEveryWay(t, good)
		got, err := readEveryWay(t, whole[:size])
		torn, isTorn := errors.AsType[*aof.TornError](err)
		switch {
		case len(got) != len(want):
			t.Errorf("cut at %d: %d commands, want %d", size, len(got), len(want))
		case size == len(good) && !errors.Is(err, io.EOF):
			t.Errorf("cut at %d: got %v, want a clean end", size, err)
		case size > len(good) && (!isTorn || torn.Offset != int64(len(good)) || torn.Size != int64(size-len(good))):
			t.Errorf("cut at %d: got %v, want a tail from %d", size, err, len(good))
		}
	}
}

// A server that starts on an AOF torn inside a transaction leaves the MULTI and writes on.
func TestRestartInsideATransactionIsDamage(t *testing.T) {
	good := encoded("SELECT 0", "SET a 1")
	dir := writeFiles(t, map[string]string{"appendonly.aof": good + encoded("MULTI", "SET b 2") + "*3\r\n$3\r\nSE"})
	server := testserver.Start(t, testserver.Redis62, testserver.Options{Dir: dir, AppendOnly: true})
	server.Do("SET", "acknowledged", "1")
	commands, err := drain(openAOF(t, server.AOFPath()).Commands())
	damage, ok := errors.AsType[*aof.FormatError](err)
	if !ok || !errors.Is(err, resp.ErrOpenTransaction) || damage.Offset != int64(len(good)) || len(commands) != 2 {
		t.Errorf("got %d commands and %v", len(commands), err)
	}
}

func TestDamageIsNamed(t *testing.T) {
	good, set := encoded("SET a 1"), encoded("SET b 2")
	for _, test := range []struct {
		name, rest string
		cause      error
	}{
		{"two MULTIs", encoded("MULTI", "SET b 2", "MULTI", "SET c 3", "EXEC"), resp.ErrOpenTransaction},
		{"a longer length", strings.Replace(set, "$1\r\n2", "$900\r\n2", 1) + set, resp.ErrSwallowed},
		{"a longer length before a timestamp", strings.Replace(set, "$1\r\n2", "$900\r\n2", 1) + set + "#TS:5\r\n", resp.ErrSwallowed},
		{"a longer length before two timestamps", strings.Replace(set, "$1\r\n2", "$900\r\n2", 1) + set + "#TS:5\r\n#TS:6\r\n", resp.ErrSwallowed},
		{"a longer length before NULs", strings.Replace(set, "$1\r\n2", "$90000\r\n2", 1) + set + strings.Repeat("\x00", 9000), resp.ErrSwallowed},
		{"a longer length before a torn command and NULs", strings.Replace(set, "$1\r\n2", "$900\r\n2", 1) + set + "*3\r\n$\x00\x00", resp.ErrSwallowed},
		{"a huge length", "*2\r\n$999999999999999999\r\n" + set, resp.ErrSwallowed},
		{"a shorter length", strings.Replace(set, "$3", "$2", 1), resp.ErrArgumentEnd},
		{"a higher count", "*4" + set[2:] + set, resp.ErrNoArgument},
		{"a negative length", "*1\r\n$-1\r\n", resp.ErrNumber},
		{"an endless length", "*1\r\n$" + strings.Repeat("9", 30) + "\r\n", resp.ErrNumber},
		{"no name", "*0\r\n", resp.ErrNoArguments},
		{"NULs", "\x00\x00\x00", resp.ErrNUL},
		{"NULs in a timestamp", "#TS:17\x00\x00\x00\r\n" + set, resp.ErrNUL},
		{"LF", strings.ReplaceAll(set, "\r", ""), resp.ErrLineFeed},
		{"a blank line", "\r\n" + set, resp.ErrBlankLine},
		{"a byte-order mark", resp.ByteOrderMark + set, resp.ErrByteOrderMark},
		{"inline", "SET b 2\r\n", resp.ErrInline},
		{"an RDB", "REDIS0011", resp.ErrRDB},
		{"a long remark", "#" + strings.Repeat("x", 2000) + "\r\n", resp.ErrLongAnnotation},
	} {
		commands, err := readEveryWay(t, good+test.rest)
		damage, ok := errors.AsType[*aof.FormatError](err)
		if !ok || !errors.Is(err, test.cause) || damage.Offset != int64(len(good)) || damage.Number != 2 || len(commands) != 1 {
			t.Errorf("%s: got %d commands and %v", test.name, len(commands), err)
		}
	}
}

func TestTornEarlierPartIsDamage(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.manifest":   "file a.1.incr.aof seq 1 type i\nfile a.2.incr.aof seq 2 type i\n",
		"a.1.incr.aof": encoded("SET a 1") + "*3\r\n",
		"a.2.incr.aof": "",
	})
	_, err := drain(openAOF(t, dir).Commands())
	_, refused := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: dir})
	if damage, ok := errors.AsType[*aof.FormatError](err); !ok || filepath.Base(damage.File) != "a.1.incr.aof" || refused == nil {
		t.Errorf("got %v, and from the server %v", err, refused)
	}
}

func TestFailureToReadIsNeitherTornNorDamage(t *testing.T) {
	errDisk := errors.New("input/output error")
	log := encoded("MULTI", "SET a 1", "EXEC")
	for size := range len(log) {
		_, err := drain(aof.NewReader(io.MultiReader(strings.NewReader(log[:size]), iotest.ErrReader(errDisk))))
		if _, damage := errors.AsType[*aof.FormatError](err); damage || !errors.Is(err, errDisk) {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}

func TestOpenAOFDoesNotChange(t *testing.T) {
	path := filepath.Join(writeFiles(t, map[string]string{"a.aof": encoded("SET a 1", "SET b 2")}), "a.aof")
	log := openAOF(t, path)
	if err := os.WriteFile(path, []byte(encoded("SET a 1", "SET b 2", "SET c 3")), 0o600); err != nil {
		t.Fatal(err)
	}
	if commands, err := drain(log.Commands()); len(commands) != 2 || !errors.Is(err, io.EOF) {
		t.Errorf("after growing: %d commands, %v", len(commands), err)
	}
	if err := os.Truncate(path, 30); err != nil {
		t.Fatal(err)
	}
	_, err := drain(log.Commands())
	if _, torn := errors.AsType[*aof.TornError](err); torn || errors.Is(err, io.EOF) {
		t.Errorf("after shrinking: %v", err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(encoded("SELECT 1", "MULTI", "SET a 1", "EXEC") + "#TS:1\r\n" + encoded("DEL a"))
	f.Add(encoded("MULTI", "SELECT 0", "SET a 1"))
	f.Add("*2\r\n$99\r\n" + encoded("PING"))
	f.Fuzz(func(t *testing.T, data string) {
		if resp.IsRDB([]byte(data)) {
			t.Skip("a stream cannot start with an RDB")
		}
		commands, _ := readEveryWay(t, data)
		var again []byte
		for _, c := range commands {
			if !strings.HasPrefix(data[c.Offset:], string(c.Raw)) {
				t.Fatalf("command %d is not at offset %d", c.Number, c.Offset)
			}
			again = aof.AppendCommand(again, c.Args...)
		}
		reread, err := readEveryWay(t, string(again))
		same := func(a, b aof.Command) bool { return slices.Equal(wordsOf(a), wordsOf(b)) && a.DB == b.DB }
		if !errors.Is(err, io.EOF) || !slices.EqualFunc(commands, reread, same) {
			t.Errorf("what was read is no whole AOF: %v", err)
		}
	})
}

func BenchmarkReader(b *testing.B) {
	data := strings.Repeat(encoded("SET user:123456 "+strings.Repeat("v", 180), "INCRBY count:12345 17", "HSET hash:1234 field:12 some-value"), 20000)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		for r := aof.NewReader(strings.NewReader(data)); ; {
			if _, err := r.Next(); err != nil {
				break
			}
		}
	}
}

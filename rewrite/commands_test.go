package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

// written is a file of commands.
type written struct {
	path     string
	data     []byte
	commands [][]string
	largest  int
}

func readCommands(t *testing.T, path string) *written {
	t.Helper()
	file := &written{path: path, data: noError(os.ReadFile(path))(t)}
	for r := aof.NewReader(bytes.NewReader(file.data)); ; {
		command, err := r.Next()
		if errors.Is(err, io.EOF) {
			return file
		}
		var args []string
		for _, arg := range noError(command, err)(t).Args {
			args = append(args, string(arg))
		}
		file.commands, file.largest = append(file.commands, args), max(file.largest, len(command.Raw))
	}
}

// writeSource leaves out what the target cannot hold.
func writeSource(t *testing.T, src rdb.Source, target rdb.Target) *written {
	t.Helper()
	var out bytes.Buffer
	speller := NewSpeller(&out, SpellOptions{Target: target, NoSelect: true})
	adapter := rdb.NewAdapter(rdb.AdaptOptions{Target: target, Commands: true})
	db, selects := rdb.NoDB, int64(0)
	err := visitEntries(src, func(e *rdb.Entry) error {
		if keep, err := adapter.Adapt(e); !keep {
			return err
		}
		if e.Kind == rdb.KindKey && e.DB != db {
			if err := speller.Flush(); err != nil {
				return err
			}
			db, selects = e.DB, selects+1
			out.Write(aof.AppendCommand(nil, "SELECT", strconv.Itoa(db)))
		}
		return speller.Encode(e)
	})
	if err := errors.Join(err, speller.Flush()); err != nil {
		t.Fatal(err)
	}
	file := readCommands(t, scratchFile(t, "spelled.aof", out.Bytes()))
	if counted := speller.Commands() + selects; counted != int64(len(file.commands)) {
		t.Errorf("counted %d commands of %d", counted, len(file.commands))
	}
	return file
}

func commandsOfRDB(t *testing.T, path string, target rdb.Target) *written {
	t.Helper()
	return writeSource(t, noError(rdb.NewReader(bytes.NewReader(noError(os.ReadFile(path))(t))))(t), target)
}

func checkCommandsAgain(t *testing.T, first *written, target rdb.Target) {
	t.Helper()
	result := noError(Replay(t.Context(), aofAt(t, first.path), Options{}))(t)
	second := writeSource(t, noError(result.Source())(t), target)
	for i := range min(len(first.commands), len(second.commands)) {
		a, b := slices.Clone(first.commands[i]), second.commands[i]
		if a[0] == "SADD" && b[0] == "SADD" { // replay sorts a set's integers, as a server does
			slices.Sort(a[2:])
			slices.Sort(b[2:])
		}
		if !slices.Equal(a, b) {
			t.Fatalf("written again, command %d changes from\n%.400s to\n%.400s", i, fmt.Sprintf("%q", a), fmt.Sprintf("%q", b))
		}
	}
	if len(first.data) != len(second.data) {
		t.Errorf("written again, %d commands become %d", len(first.commands), len(second.commands))
	}
}

// checkCommands has a server load the commands as its AOF, and then receive them.
func checkCommands(t *testing.T, file *written, kind testserver.Kind, want *testserver.State, compared func(*testserver.State) *testserver.State) {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Load: file.path})
	defer server.Stop()
	if diff := testserver.Diff(compared(want), compared(server.State())); diff != "" {
		t.Errorf("loaded as an AOF: %s", diff)
	}
	server.Do("FLUSHALL")
	server.Pipeline([][]string{{"FUNCTION", "FLUSH"}})
	server.DoAll(file.commands)
	if diff := testserver.Diff(compared(want), compared(server.State())); diff != "" {
		t.Errorf("sent by a client: %s", diff)
	}
}

// exactly leaves out only the clocks of the one stream that is unsafe to RESTORE.
func exactly(s *testserver.State) *testserver.State {
	s.Find(0, "disputed:consumed").Stream.Groups[0].Consumers[0] = testserver.Consumer{Name: "ann"}
	return s
}

func fillForCommands(t *testing.T, kind testserver.Kind, seed uint64, groups workload.Group) *testserver.Server {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Config: []string{"aof-use-rdb-preamble no"}})
	server.Pipeline(workload.Random(kind, seed, 2000, groups&^workload.Flushes&^workload.Functions&^workload.PastExpiries))
	server.DoAll(workload.Populate(kind, groups))
	server.DoAll(workload.Disputed(kind))
	return server
}

// groupsAheadOfTheirStreams give a group more entries read than its stream has had.
var groupsAheadOfTheirStreams = []workload.Seed{{Kind: testserver.Valkey9, Number: 900}, {Kind: testserver.Valkey9, Number: 906}}

func TestSpellBetweenEveryPairOfServers(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, from testserver.Kind, seed uint64) {
		source := fillForCommands(t, from, seed, workload.All|workload.VectorSets)
		saved := source.Save()
		state := testserver.StateOf(t, from, saved)
		testserver.Each(t, func(t *testing.T, to testserver.Kind) {
			file := commandsOfRDB(t, saved, targetOfKind(t, to))
			want, _ := state.HeldBy(to)
			if from == to {
				checkCommands(t, file, to, want, exactly)
			} else {
				checkCommands(t, file, to, want, (*testserver.State).WithoutBookkeeping)
			}
			checkCommandsAgain(t, file, targetOfKind(t, to))
		})
	}, groupsAheadOfTheirStreams...)
}

// ownRewrite has the server write its own data.
func ownRewrite(t *testing.T, server *testserver.Server) *written {
	t.Helper()
	server.Rewrite()
	if !server.Kind.HasAOFDir() {
		return readCommands(t, server.AOFPath())
	}
	return readCommands(t, noError(filepath.Glob(filepath.Join(server.AOFPath(), "*.base.aof")))(t)[0])
}

// costByKey sums commands and bytes by the name of the key.
func (s *written) costByKey() map[string][2]int {
	costs := map[string][2]int{}
	for _, args := range s.commands {
		key := args[1]
		if args[0] == "XGROUP" {
			key = args[2]
		}
		costs[key] = [2]int{costs[key][0] + 1, costs[key][1] + len(aof.AppendCommand(nil, args...))}
	}
	return costs
}

func TestSpellIsNoLongerThanTheServersRewrite(t *testing.T) {
	workload.EachSeed(t, 1, func(t *testing.T, kind testserver.Kind, seed uint64) {
		server := fillForCommands(t, kind, seed, workload.All)
		ours, theirs := commandsOfRDB(t, server.Save(), targetOfKind(t, kind)).costByKey(), ownRewrite(t, server).costByKey()
		for key, cost := range ours {
			if limit := theirs[key]; cost[0] > limit[0] || cost[1] > limit[1] {
				t.Errorf("%q takes %v commands and bytes, and the server's %v", key, cost, limit)
			}
		}
		for _, key := range []string{"last", "list:nodes", "set:large"} {
			if ours[key][0] >= theirs[key][0] {
				t.Errorf("%q takes %d commands, and the server's %d", key, ours[key][0], theirs[key][0])
			}
		}
	})
}

// largeKeys makes keys that need several commands, and a stream that is too
// large for RESTORE and has every kind of state.
func largeKeys(kind testserver.Kind) [][]string {
	filler := strings.Repeat("x", 50_000)
	var commands [][]string
	add := func(line string, args ...string) { commands = append(commands, append(strings.Fields(line), args...)) }
	for i := range 50 {
		n := strconv.Itoa(i + 1)
		add("RPUSH list", n+filler)
		add("ZADD zset", n+".5", n+filler)
		add("HSET hash", n+filler, n)
		add("XADD stream", n+"-0", "f", filler)
		if kind.HasFieldTTLs() && i != 7 {
			add("HPEXPIREAT hash", strconv.Itoa(workload.Future+i%2), "FIELDS", "1", n+filler)
		}
	}
	add("SET string", strings.Repeat(filler, 41))
	add("XGROUP CREATE stream g 0")
	add("XGROUP CREATE stream h $")
	add("XGROUP CREATECONSUMER stream h idle")
	add("XREADGROUP GROUP g ann COUNT 50 STREAMS stream >")
	add("XACK stream g 2-0 30-0")
	add("XCLAIM stream g bob 0 4-0 9-0 TIME 1700000000000 RETRYCOUNT 5")
	if kind.HasArrays() {
		add("XNACK stream g FAIL IDS 2 12-0 11-0")
		add("XNACK stream g FATAL IDS 1 10-0")
		add("XCFGSET stream IDMP-DURATION 86400")
		for i, producer := range []string{"kept", "gone"} {
			id := strconv.Itoa(workload.Future+i) + "-0"
			add("XADD stream", id, "f", "v")
			add("XIDMPRECORD stream", producer, "message", id)
		}
		add("XDEL stream " + strconv.Itoa(workload.Future+1) + "-0")
	}
	add("XTRIM stream MINID 4")
	add("XDEL stream 9-0 11-0 50-0")
	add("PEXPIREAT stream", strconv.Itoa(workload.Future))
	return commands
}

// withoutClocks leaves out what only RESTORE can say of a stream.
func withoutClocks(s *testserver.State) *testserver.State {
	bare := s.WithoutBookkeeping()
	for i, key := range s.Keys {
		if stream := bare.Keys[i].Stream; stream != nil {
			stream.Counters.EntriesAdded, stream.Counters.MaxDeletedID = key.Stream.Counters.EntriesAdded, key.Stream.Counters.MaxDeletedID
			for j, group := range key.Stream.Groups {
				stream.Groups[j].EntriesRead = group.EntriesRead
			}
		}
	}
	return bare
}

func TestSpellSplitsLargeKeys(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.DoAll(largeKeys(kind))
		saved, want := server.Save(), server.State()
		file := commandsOfRDB(t, saved, targetOfKind(t, kind))
		if costs := file.costByKey(); file.largest > 2<<20 || costs["list"][0] != 2 || costs["zset"][0] != 2 {
			t.Errorf("the largest command has %d bytes, and the keys take %v", file.largest, costs)
		}
		checkCommands(t, file, kind, want, withoutClocks)
		checkCommandsAgain(t, file, targetOfKind(t, kind))
		if kind == testserver.Redis62 {
			checkCommands(t, commandsOfRDB(t, saved, rdb.Target{}), kind, want, withoutClocks)
		}
	})
}

func TestSpellRefusesWhatTheTargetLacks(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll(workload.Populate(testserver.Redis88, workload.All))
	var out bytes.Buffer
	speller := NewSpeller(&out, SpellOptions{Target: targetOfKind(t, testserver.Redis62)})
	var refused int64
	r := noError(rdb.NewReader(bytes.NewReader(noError(os.ReadFile(server.Save()))(t))))(t)
	err := visitEntries(r, func(e *rdb.Entry) error {
		err := speller.Encode(e)
		if _, ok := errors.AsType[*rdb.UnsupportedError](err); ok {
			refused++
			return nil
		}
		return err
	})
	_, lacks := server.State().HeldBy(testserver.Redis62)
	if want := lacks.FieldTTLs + lacks.Arrays + lacks.Functions + lacks.Released + lacks.Idempotency; err != nil || refused != want {
		t.Errorf("refused %d entries, want %d; the error is %v", refused, want, err)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestSpellReportsAFailedWrite(t *testing.T) {
	for _, size := range []int{1, 3 << 20} {
		speller := NewSpeller(fullDisk{}, SpellOptions{})
		_ = speller.Encode(&rdb.Entry{Value: rdb.StringValue(make([]byte, size))}) // the error must stick
		if err := speller.Flush(); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("with %d bytes the error is %v", size, err)
		}
	}
}

// ordinaryEntries returns a key of each classic type.
func ordinaryEntries(t testing.TB) (entries []rdb.Entry) {
	for _, typ := range []rdb.Type{rdb.TypeList, rdb.TypeSet, rdb.TypeSortedSet, rdb.TypeHash} {
		var b rdb.Builder
		b.Begin(typ, rdb.Targets()[0])
		for i := range 20 {
			text := fmt.Appendf(nil, "element:%d", i)
			b.Add(&rdb.Element{Field: text, Data: text, Score: float64(i) * 1.25})
		}
		entries = append(entries, rdb.Entry{Key: []byte("collection"), Value: noError(b.Value())(t)})
	}
	return append(entries, rdb.Entry{Key: []byte("string"), Value: rdb.StringValue(make([]byte, 300)), HasExpiry: true, ExpiresAt: workload.Future})
}

func BenchmarkSpell(b *testing.B) {
	entries := ordinaryEntries(b)
	speller := NewSpeller(io.Discard, SpellOptions{Target: targetOfKind(b, testserver.Redis88)})
	b.ReportAllocs()
	for b.Loop() {
		for i := range entries {
			if err := speller.Encode(&entries[i]); err != nil {
				b.Fatal(err)
			}
		}
	}
}

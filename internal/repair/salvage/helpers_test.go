package salvage_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/repair/salvage"
	"github.com/rdbtool/rdbtool/rdb"
)

var servers = []testserver.Kind{testserver.Redis62, testserver.Redis88, testserver.Valkey9}

// trials scales the property tests. RDBTOOL_LONG makes them 15 times as long.
func trials(n int) int {
	if os.Getenv("RDBTOOL_LONG") != "" {
		return 15 * n
	}
	return n
}

type name struct {
	db  int
	key string
}

// A record is a key as an RDB has it, and the bytes that it takes there.
type record struct {
	start, end int
	encoding   rdb.Encoding
	value      string
	expiresAt  int64
}

func recordsOf(t testing.TB, src rdb.Source, size int) map[name]record {
	t.Helper()
	records := map[name]record{}
	var batch rdb.Batch
	for {
		if err := src.ReadBatch(&batch); errors.Is(err, io.EOF) {
			return records
		} else if err != nil {
			t.Fatal(err)
		}
		for _, e := range batch.Entries {
			var value strings.Builder
			if _, err := e.Value.WriteTo(&value); err != nil {
				t.Fatal(err)
			}
			if _, twice := records[name{e.DB, string(e.Key)}]; twice && e.Kind == rdb.KindKey {
				t.Fatalf("%q comes twice", e.Key)
			} else if e.Kind == rdb.KindKey {
				records[name{e.DB, string(e.Key)}] = record{int(e.Offset), size, e.Value.Encoding(), value.String(), e.ExpiresAt}
			}
		}
	}
}

// An RDB is a whole file that a server wrote.
type snapshot struct {
	data    []byte
	records map[name]record
}

func parse(t testing.TB, data []byte) snapshot {
	t.Helper()
	r, err := rdb.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	s := snapshot{data, recordsOf(t, r, len(data))}
	for n, rec := range s.records {
		// A name that is stored as a number or compressed leaves the end of the file as the bound.
		if i := bytes.Index(data[rec.start:], []byte(n.key+rec.value)); i >= 0 {
			rec.end = rec.start + i + len(n.key) + len(rec.value)
		}
		s.records[n] = rec
	}
	return s
}

func saved(t testing.TB, server *testserver.Server) snapshot {
	t.Helper()
	data, err := os.ReadFile(server.Save())
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, data)
}

func write(t testing.TB, kind testserver.Kind, commands [][]string, config ...string) snapshot {
	t.Helper()
	server := testserver.Start(t, kind, testserver.Options{Config: config})
	defer server.Stop()
	server.DoAll(commands)
	return saved(t, server)
}

// shuffled puts the keys of an RDB of one database in a fixed random order.
// The server's own differs from run to run, and so would the trials.
func (s snapshot) shuffled(t testing.TB) snapshot {
	t.Helper()
	names := slices.SortedFunc(maps.Keys(s.records), func(a, b name) int { return strings.Compare(a.key, b.key) })
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var keys []byte
	for _, n := range names {
		keys = append(keys, s.data[s.records[n].start:s.records[n].end]...)
	}
	body := len(s.data) - 8
	data := overwrite(s.data, body-1-len(keys), keys)
	if binary.LittleEndian.Uint64(data[body:]) != 0 {
		binary.LittleEndian.PutUint64(data[body:], checksum.Update(0, data[:body]))
	}
	return parse(t, data)
}

// smallKeys returns commands for n keys of every classic type and encoding.
func smallKeys(n int) [][]string {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	var commands [][]string
	for i := range n {
		id, number := strconv.Itoa(i), strconv.Itoa(random.IntN(70000))
		long := fmt.Sprintf("%x%x%x%x%x", random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())
		command := [][]string{
			{"SET", "user:" + id, "name-" + number},
			{"SET", "user:" + id, strings.Repeat(`{"id":`+number+"}", 8)},
			{"SET", "count:" + id, strconv.Itoa(i % 3)},
			{"SET", "blob:" + id, string(noise(random, 1+random.IntN(90)))},
			{"HSET", "hash:" + id, "name", "n" + number, "age", id},
			{"HSET", "hash:" + id, "name", long, "city", "c" + number},
			{"RPUSH", "list:" + id, "a", number, "ccc"},
			{"SADD", "set:" + id, "1", "2", number},
			{"SADD", "set:" + id, "x", long},
			{"ZADD", "zset:" + id, "0", long, "1.5", "m"},
			{"XADD", "stream:" + id, "1-1", "f", number},
		}[random.IntN(11)]
		commands = append(commands, command)
		if i%4 == 0 {
			commands = append(commands, []string{"PEXPIREAT", command[1], strconv.Itoa(4102444800000 + i)})
		}
	}
	return commands
}

func noise(random *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return b
}

func open(data []byte, databases ...int) (*salvage.Salvage, error) {
	return salvage.Open(context.Background(), bytes.NewReader(data), int64(len(data)), databases)
}

func overwrite(data []byte, at int, with []byte) []byte {
	data = slices.Clone(data)
	copy(data[at:], with)
	return data
}

// judge salvages a copy of s that is damaged from start to end. It returns the
// keys that came out wrong, and those that lay clear and did not come out.
func (s snapshot) judge(t testing.TB, damaged []byte, start, end int, databases ...int) (result *salvage.Salvage, wrong, lost []string) {
	t.Helper()
	got := map[name]record{}
	result, err := open(damaged, databases...)
	if unplaced, ok := errors.AsType[*salvage.DatabaseError](err); ok && len(databases) == 0 {
		if db, likely := unplaced.Likely(); likely {
			result, err = open(damaged, db) // as the operator is advised to
		}
	}
	if err == nil {
		got = recordsOf(t, result.Entries(), 0)
	} else if !errors.Is(err, salvage.ErrNothing) {
		t.Fatalf("damage from %d to %d: %v", start, end, err)
	}
	for n, rec := range got {
		want, ok := s.records[n]
		if slices.ContainsFunc(result.Suspect, func(k salvage.Key) bool { return string(k.Name) == n.key && k.Problem == salvage.LostExpiry }) {
			want.expiresAt = 0
		}
		if !ok || want.encoding != rec.encoding || want.value != rec.value || want.expiresAt != rec.expiresAt {
			wrong = append(wrong, fmt.Sprintf("%.40q at %d (exists: %v)", n.key, rec.start, ok))
		}
	}
	for n, rec := range s.records {
		if _, ok := got[n]; !ok && (rec.end <= start || rec.start >= end) {
			lost = append(lost, fmt.Sprintf("%.40q at %d to %d", n.key, rec.start, rec.end))
		}
	}
	return result, wrong, lost
}

func (s snapshot) expect(t testing.TB, damaged []byte, start, end int, databases ...int) *salvage.Salvage {
	t.Helper()
	result, wrong, lost := s.judge(t, damaged, start, end, databases...)
	if len(wrong)+len(lost) > 0 {
		t.Errorf("damage from %d to %d of %d: wrong %v, lost %d: %v", start, end, len(s.data), wrong[:min(len(wrong), 5)], len(lost), lost[:min(len(lost), 5)])
	}
	return result
}

func eachServer(t *testing.T, test func(*testing.T, testserver.Kind)) {
	for _, kind := range servers {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

// load returns what a server holds after starting on the salvage of data.
func load(t *testing.T, kind testserver.Kind, data []byte) *testserver.State {
	t.Helper()
	s, err := open(data, 0)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	w, err := rdb.NewWriter(&out, rdb.WriterOptions{Version: s.Header.Version})
	for entries, batch := s.Entries(), new(rdb.Batch); err == nil; {
		err = entries.ReadBatch(batch)
		for i := range batch.Entries {
			err = errors.Join(err, w.WriteEntry(&batch.Entries[i]))
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "salvaged.rdb")
	if err := errors.Join(w.Close(), os.WriteFile(path, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return testserver.StateOf(t, kind, path)
}

package rewrite

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

type writeFunc func(context.Context, io.Writer, rdb.Source, WriteOptions) (*Written, error)

var writeFuncs = map[string]writeFunc{"out.rdb": WriteRDB, "out.aof": WriteAOF}

// writeToFile writes a file of that name, in the form that the name asks for.
func writeToFile(t *testing.T, name string, src rdb.Source, options WriteOptions) (string, *Written, error) {
	t.Helper()
	file := noError(os.Create(filepath.Join(t.TempDir(), name)))(t)
	written, err := writeFuncs[name](t.Context(), file, src, options)
	return file.Name(), written, errors.Join(err, file.Close())
}

func readerOfBytes(t *testing.T, data []byte) *rdb.Reader {
	t.Helper()
	return noError(rdb.NewReader(bytes.NewReader(data)))(t)
}

func TestWriteAReplayOfEveryType(t *testing.T) {
	t.Parallel()
	for _, kind := range []testserver.Kind{testserver.Redis62, testserver.Redis88, testserver.Valkey9} {
		server := testserver.Start(t, kind, testserver.Options{AppendOnly: true})
		server.Rewrite()
		server.DoAll(workload.Populate(kind, workload.All))
		want := server.State()
		result := noError(Replay(t.Context(), aofAt(t, server.AOFPath()), Options{}))(t)
		for name := range writeFuncs {
			path, written, err := writeToFile(t, name, noError(result.Source())(t), WriteOptions{})
			if err != nil || written.Keys != int64(len(want.Keys)) {
				t.Fatalf("%s, %s: got %+v, %v; want %d keys", kind, name, written, err, len(want.Keys))
			}
			if diff := testserver.Diff(withoutClocks(want), withoutClocks(testserver.StateOf(t, kind, path))); diff != "" {
				t.Errorf("%s, %s: %s", kind, name, diff)
			}
		}
	}
}

func TestWriteWithTargetFilterAndExpiry(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll([][]string{
		{"SET", "late", "1", "EX", "90000"}, {"SET", "soon", "1", "EX", "3000"}, {"SET", "filtered", "1"},
		{"SELECT", "2"}, {"SADD", "set", "a", "b"}, {"HSET", "hash", "f", "v"}, {"HEXPIRE", "hash", "90000", "FIELDS", "1", "f"},
	})
	saved := noError(os.ReadFile(server.Save()))(t)
	server.DoAll([][]string{{"SELECT", "2"}, {"HPERSIST", "hash", "FIELDS", "1", "f"}, {"SELECT", "0"}, {"DEL", "soon", "filtered"}})
	for name := range writeFuncs {
		options := WriteOptions{
			Target: targetOfKind(t, testserver.Redis62), DropExpiredAt: time.Now().Add(time.Hour),
			Filter: func(e *rdb.Entry) bool { return string(e.Key) != "filtered" },
		}
		path, _, err := writeToFile(t, name, readerOfBytes(t, saved), options)
		if _, ok := errors.AsType[*rdb.LossError](err); !ok {
			t.Errorf("%s: Redis 6.2 has no field TTLs, yet: %v", name, err)
		}
		if _, refused := testserver.TryStart(t, testserver.Redis62, testserver.Options{Load: path}); refused == nil {
			t.Errorf("%s: a server loads the output of a write that failed", name)
		}
		options.AllowLoss = true
		path, written, err := writeToFile(t, name, readerOfBytes(t, saved), options)
		if err != nil || written.Keys != 3 || written.Expired != 1 || !slices.ContainsFunc(written.Losses, func(l rdb.Loss) bool { return l.Kind == rdb.LossFieldTTLs }) {
			t.Fatalf("%s: got %+v, %v", name, written, err)
		}
		if diff := testserver.Diff(server.State(), testserver.StateOf(t, testserver.Redis62, path)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWriteRefusesWhatAServerWouldGetWrong(t *testing.T) {
	t.Parallel()
	rdbOf := func(records string) *rdb.Reader {
		return readerOfBytes(t, []byte("REDIS0009"+records+"\xff"+strings.Repeat("\x00", 8)))
	}
	const key = "\x00\x01k\x01v"
	for name := range writeFuncs {
		if _, _, err := writeToFile(t, name, rdbOf("\xfe\x00"+key+key), WriteOptions{}); err == nil || !strings.Contains(err.Error(), "same key twice") {
			t.Errorf("%s: a key twice: %v", name, err)
		}
	}
	if _, _, err := writeToFile(t, "out.aof", rdbOf("\xfe\x10"+key), WriteOptions{}); err == nil || !strings.Contains(err.Error(), "database 16") {
		t.Errorf("database 16: %v", err)
	}
	path, _, err := writeToFile(t, "out.aof", rdbOf("\xfe\x10"+key), WriteOptions{Databases: 17})
	if err != nil || testserver.StateOf(t, testserver.Redis74, path, "databases 17").Find(16, "k") == nil {
		t.Errorf("the key is not in database 16: %v", err)
	}
}

func TestWriteRDBToAFileInAppendMode(t *testing.T) {
	t.Parallel()
	path := scratchFile(t, "out.rdb", nil)
	file := noError(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))(t)
	result := noError(Replay(t.Context(), aofOfLines(t, "SET k v"), Options{}))(t)
	_, err := WriteRDB(t.Context(), file, noError(result.Source())(t), WriteOptions{})
	if err := errors.Join(err, file.Close()); err != nil || testserver.StateOf(t, testserver.Redis74, path).Find(0, "k") == nil {
		t.Errorf("the key is missing: %v", err)
	}
}

func TestSalvageAsksForAHiddenDatabase(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Redis74, testserver.Options{})
	for i := range 1000 {
		if i == 950 {
			server.Do("SELECT", "5")
		}
		server.Do("SET", "key:"+strconv.Itoa(i), "value-"+strconv.Itoa(i))
	}
	// Our own RDB must have the key counts too, or the missing keys could not be counted.
	path, _, err := writeToFile(t, "out.rdb", readerOfBytes(t, noError(os.ReadFile(server.Save()))(t)), WriteOptions{})
	data, want := noError(os.ReadFile(path))(t), server.State()
	at := bytes.Index(data, []byte{0xfe, 5, 0xfb})
	if err != nil || at < 0 {
		t.Fatal("no key counts", err)
	}
	clear(data[at-2000 : at+100])
	_, err = Salvage(t.Context(), bytes.NewReader(data), int64(len(data)), SalvageOptions{})
	if unplaced, ok := errors.AsType[*DatabaseError](err); !ok || len(unplaced.Places) != 1 || unplaced.Places[0].LastDB != 0 {
		t.Fatalf("got %v", err)
	}
	found := noError(Salvage(t.Context(), bytes.NewReader(data), int64(len(data)), SalvageOptions{AssumeDB: []int{5}}))(t)
	if path, _, err = writeToFile(t, "out.rdb", found.Source(), WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	got := testserver.StateOf(t, testserver.Redis74, path)
	if found.OK() || found.Verified || len(found.Damage) != 1 || found.Keys != int64(len(got.Keys)) || found.Keys < 850 {
		t.Errorf("the server has %d keys of %+v", len(got.Keys), found)
	}
	for _, key := range got.Keys {
		if original := want.Find(key.DB, string(key.Name)); original == nil || original.String != key.String {
			t.Fatalf("the server never had %q in database %d with that value", key.Name, key.DB)
		}
	}
}

func TestEntriesEndsWithTheError(t *testing.T) {
	t.Parallel()
	data := noError(os.ReadFile("../testdata/redis-7.4.7/snapshot.rdb"))(t)
	last := func(ctx context.Context) (last error) {
		for _, err := range rdb.Entries(ctx, readerOfBytes(t, data)) {
			last = err
		}
		return last
	}
	for range rdb.Entries(t.Context(), readerOfBytes(t, data)) {
		break // the runtime panics if the iterator goes on
	}
	if err := last(t.Context()); err != nil {
		t.Error(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := last(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	data[len(data)-1]++
	if _, ok := errors.AsType[*rdb.FormatError](last(t.Context())); !ok {
		t.Error("a wrong checksum passes")
	}
}

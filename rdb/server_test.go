package rdb_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/dev/decoded"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/rdb"
)

func populated(t *testing.T, kind testserver.Kind) *testserver.Server {
	server := testserver.Start(t, kind, testserver.Options{})
	server.Pipeline(workload.Random(kind, 1, 1500, workload.All&^workload.Flushes))
	server.Do("FLUSHDB")
	if kind.HasFunctions() {
		server.Do("FUNCTION", "FLUSH")
	}
	server.Pipeline(workload.Populate(kind, workload.All))
	// The length at which servers disagree on a listpack's back-length.
	server.Do("XADD", "disputed", "1-1", "f", strings.Repeat("x", 16378))
	return server
}

func TestServersAgreeWithReaderWriterAndBuilder(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		path := populated(t, kind).Save()
		snapshot, want := must(os.ReadFile(path)), testserver.StateOf(t, kind, path)
		header := must(rdb.NewReader(bytes.NewReader(snapshot))).Header()
		if got := header.Fork.String() + "-" + header.Release; got != string(kind) || !strings.HasPrefix(got, header.Target().String()) {
			t.Errorf("the header names %s, target %v", got, header.Target())
		}

		read, loaded := decoded.State(t, bytes.NewReader(snapshot)), want
		if kind == testserver.Redis62 {
			read, loaded = read.WithoutBookkeeping(), want.WithoutBookkeeping()
		}
		if diff := testserver.Diff(loaded, read); diff != "" {
			t.Errorf("decoded: %s", diff)
		}

		var builder rdb.Builder
		plain := copyRDB(t, snapshot, rdb.WriterOptions{NoCompression: true, NoChecksum: true}, unchanged)
		copies := map[string]string{
			"copied":       copyRDB(t, snapshot, rdb.WriterOptions{}, unchanged),
			"plain":        plain,
			"recompressed": copyRDB(t, must(os.ReadFile(plain)), rdb.WriterOptions{}, unchanged),
			"rebuilt": copyRDB(t, snapshot, rdb.WriterOptions{}, func(e *rdb.Entry) (err error) {
				e.Value, err = rebuild(&builder, &e.Value, header.Target())
				return err
			}),
		}
		for name, path := range copies {
			if diff := testserver.Diff(want, testserver.StateOf(t, kind, path)); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
			written := must(os.ReadFile(path))
			if uncompressed := bytes.Contains(written, bytes.Repeat([]byte("x"), 16378)); uncompressed != (name == "plain") {
				t.Errorf("%s: uncompressed is %v", name, uncompressed)
			}
			if unsummed := bytes.HasSuffix(written, make([]byte, 8)); unsummed != (name == "plain") {
				t.Errorf("%s: zero checksum is %v", name, unsummed)
			}
		}
	})
}

func TestDumpPayloadsGoBothWays(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		source, restored := populated(t, kind), testserver.Start(t, kind, testserver.Options{})
		snapshot := must(os.ReadFile(source.Save()))
		version := must(rdb.NewReader(bytes.NewReader(snapshot))).Version()
		err := eachEntry(bytes.NewReader(snapshot), func(e *rdb.Entry) error {
			if e.Kind != rdb.KindKey || e.DB != 0 {
				return nil
			}
			key := string(e.Key)
			restored.Do("RESTORE", key, fmt.Sprint(e.ExpiresAt), string(must(rdb.AppendDump(nil, e, version))), "ABSTTL")
			payload := []byte(source.Do("DUMP", key).Text)
			parsed, parsedVersion, err := rdb.ParseDump(payload)
			if err != nil || parsedVersion != version || must(parsed.Value.Len()) != must(e.Value.Len()) ||
				!bytes.Equal(must(rdb.AppendDump(nil, &parsed, version)), payload) {
				t.Errorf("key %q: the server's payload read as %v %v: %v", key, parsedVersion, parsed.Value.Type(), err)
			}
			payload[0] ^= 1
			if _, _, err := rdb.ParseDump(payload); !errors.Is(err, rdb.ErrChecksum) {
				t.Errorf("key %q: a changed payload gives %v", key, err)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		want := source.State()
		want.Functions, want.Keys = nil, slices.DeleteFunc(want.Keys, func(k testserver.Key) bool { return k.DB != 0 })
		if diff := testserver.Diff(want.WithoutBookkeeping(), restored.State().WithoutBookkeeping()); diff != "" {
			t.Errorf("restored: %s", diff)
		}
	})
}

func repack(e *rdb.Entry) error {
	const before = "other bytes"
	values := private.Take[private.Values[rdb.Value]]()
	packed, err := values.Pack(&e.Value, []byte(before))
	e.Value = values.Unpack(packed[len(before):])
	return err
}

func TestValuesLargerThanTheWindow(t *testing.T) {
	kind := testserver.Redis88
	server := testserver.Start(t, kind, testserver.Options{Config: []string{"rdbcompression no"}})
	server.Do("EVAL", `
		for i = 1, 1100 do
			local text = string.rep(tostring(i) .. "-", 4000)
			redis.call("HSET", "hash", i, text)
			if i % 3 == 0 then redis.call("RPUSH", "list", text); redis.call("XADD", "stream", i, "f", text) end
			if i % 100 == 99 then redis.call("HPEXPIREAT", "hash", 4102444800000 + i, "FIELDS", 1, i) end
		end
		redis.call("SET", "string", string.rep("ab", 2500000))
		redis.call("SET", string.rep("k", 5000000), "a long key")
		redis.call("SET", "small", 1)`, "0")
	want, snapshot := server.State(), must(os.ReadFile(server.Save()))
	if diff := testserver.Diff(want, decoded.State(t, bytes.NewReader(snapshot))); diff != "" {
		t.Errorf("decoded: %s", diff)
	}
	var builder rdb.Builder
	path := copyRDB(t, snapshot, rdb.WriterOptions{}, func(e *rdb.Entry) (err error) {
		if e.Value.Type() != rdb.TypeList {
			e.Value, err = rebuild(&builder, &e.Value, must(rdb.ParseTarget("redis-8.8")))
		}
		return err
	})
	if diff := testserver.Diff(want, testserver.StateOf(t, kind, path)); diff != "" {
		t.Errorf("rebuilt: %s", diff)
	}
	path = copyRDB(t, snapshot, rdb.WriterOptions{}, func(e *rdb.Entry) (err error) {
		if e.Value.Type() == rdb.TypeString {
			e.Value, err = e.Value.Clone()
			return err
		}
		return repack(e)
	})
	if diff := testserver.Diff(want, testserver.StateOf(t, kind, path)); diff != "" {
		t.Errorf("cloned and packed: %s", diff)
	}
	for _, size := range []int{len(snapshot) / 3, len(snapshot) - 4} {
		if err := eachEntry(bytes.NewReader(snapshot[:size]), unchanged); !errors.Is(err, rdb.ErrTruncated) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
}

func TestCorpusReadsAsRedisLoadsIt(t *testing.T) {
	for _, path := range must(filepath.Glob(filepath.Join(testserver.Corpus(t), "*", "*.rdb"))) {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			snapshot, kind := must(os.ReadFile(path)), testserver.Redis88
			switch {
			case name == "invalid_chksum_v8.rdb":
				if err := eachEntry(bytes.NewReader(snapshot), checkValue); !errors.Is(err, rdb.ErrChecksum) {
					t.Errorf("got %v, want a checksum error", err)
				}
				return
			case strings.Contains(name, "module") || name == "misc_with_stream.rdb":
				checkModuleDataIsKept(t, snapshot)
				return
			case name == "future_v19.rdb":
				path = filepath.Join(t.TempDir(), name)
				known := append([]byte("REDIS0011"), snapshot[9:len(snapshot)-8]...)
				if err := os.WriteFile(path, append(known, make([]byte, 8)...), 0o600); err != nil {
					t.Fatal(err)
				}
			case name == "redis_ent_opcode_ram_lru.rdb":
				path = copyRDB(t, snapshot, rdb.WriterOptions{}, unchanged)
			case name == "stream_listpacks_1.rdb":
				kind = testserver.Redis74
			}
			if diff := testserver.Diff(testserver.StateOf(t, kind, path), decoded.State(t, bytes.NewReader(snapshot))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func checkModuleDataIsKept(t *testing.T, snapshot []byte) {
	copied, found := must(os.ReadFile(copyRDB(t, snapshot, rdb.WriterOptions{NoCompression: true}, checkValue))), 0
	err := eachEntry(bytes.NewReader(snapshot), func(e *rdb.Entry) error {
		if e.Value.Type() != rdb.TypeModule {
			return nil
		}
		found++
		var data bytes.Buffer
		must(e.Value.WriteTo(&data))
		name, _, err := e.Value.Module()
		if !bytes.Contains(snapshot, data.Bytes()) || !bytes.Contains(copied, data.Bytes()) {
			t.Errorf("the data of module %s changed", name)
		}
		return err
	})
	if err != nil || found == 0 {
		t.Errorf("%d module values, %v", found, err)
	}
}

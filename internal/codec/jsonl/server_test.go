package jsonl

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dump(t testing.TB, src rdb.Source) ([]byte, error) {
	var out bytes.Buffer
	err := pipeline.Run(t.Context(), src, pipeline.EncodeTo(&out, func(w io.Writer) *Encoder { return NewEncoder(w, Options{}) }))
	return out.Bytes(), err
}

func dumpFile(t testing.TB, path string) ([]byte, error) {
	return dump(t, must(rdb.NewReader(bytes.NewReader(must(os.ReadFile(path))))))
}

// convert writes lines as an RDB for target, or for the oldest server that holds them.
func convert(t *testing.T, lines []byte, target ...rdb.Target) string {
	t.Helper()
	oldest, err := Survey(bytes.NewReader(lines))
	if err != nil {
		t.Fatal(err)
	}
	src := NewReader(bytes.NewReader(lines), append(target, oldest)[0])
	var out bytes.Buffer
	w := must(rdb.NewWriter(&out, rdb.WriterOptions{Version: src.Version()}))
	path := filepath.Join(t.TempDir(), "back.rdb")
	if err := errors.Join(pipeline.Run(t.Context(), src, pipeline.Serial(w.WriteEntry)), w.Close(), os.WriteFile(path, out.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestServerStatesSurvive(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.Pipeline(workload.Random(kind, 1, 1500, workload.All&^(workload.Flushes|workload.PastExpiries)))
		server.Pipeline(workload.Populate(kind, workload.All|workload.VectorSets))
		saved := server.Save()
		want, lines := testserver.StateOf(t, kind, saved), must(dumpFile(t, saved))
		checkAgainstAnswers(t, lines, want)

		var target []rdb.Target
		if kind.IsValkey() { // the oldest version with field TTLs is one of Redis
			target = append(target, must(rdb.ParseTarget("valkey-9.1")))
		}
		if diff := testserver.Diff(want, testserver.StateOf(t, kind, convert(t, lines, target...))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestDisputedStreamValueReturnsToItsServer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		server.Do("XADD", "s", "1-1", "f", strings.Repeat("x", 16378), "g", "after")
		back := convert(t, must(dumpFile(t, server.Save())))
		if diff := testserver.Diff(server.State(), testserver.StateOf(t, kind, back)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestCorpusSurvives(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(testserver.Corpus(t), "*", "*.rdb")))
	if len(paths) == 0 {
		t.Fatal("the corpus is empty")
	}
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	load := func(path string) *testserver.State {
		if err := os.WriteFile(filepath.Join(server.Dir, "dump.rdb"), must(os.ReadFile(path)), 0o600); err != nil {
			t.Fatal(err)
		}
		server.Do("DEBUG", "RELOAD", "NOSAVE")
		return server.State()
	}
	for _, path := range paths {
		name := filepath.Base(path)
		lines, err := dumpFile(t, path)
		if name == "invalid_chksum_v8.rdb" && errors.Is(err, rdb.ErrChecksum) {
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		back := convert(t, lines)
		switch {
		case name == "stream_listpacks_1.rdb": // only older servers forgive its wrong length, which is recounted
			want := testserver.StateOf(t, testserver.Redis74, path).WithoutBookkeeping()
			if diff := testserver.Diff(want, load(back).WithoutBookkeeping()); diff != "" {
				t.Errorf("%s: %s", path, diff)
			}
		case strings.Contains(name, "module") || slices.Contains([]string{"misc_with_stream.rdb", "redis_ent_opcode_ram_lru.rdb", "future_v19.rdb"}, name):
			// No server here loads these, so compare what is stored.
			if before, after := moduleData(path), moduleData(back); !slices.Equal(before, after) {
				t.Errorf("%s: module data %q became %q", path, before, after)
			}
			if before, after := bytes.Count(lines, []byte("\n")), bytes.Count(must(dumpFile(t, back)), []byte("\n")); before != after {
				t.Errorf("%s: %d lines became %d", path, before, after)
			}
		default:
			if diff := testserver.Diff(load(path), load(back)); diff != "" {
				t.Errorf("%s: %s", path, diff)
			}
		}
	}
}

func moduleData(path string) (stored []string) {
	r := must(rdb.NewReader(bytes.NewReader(must(os.ReadFile(path)))))
	for e, err := r.Next(); err == nil; e, err = r.Next() {
		data := bytes.NewBuffer(slices.Concat(e.Key, e.Meta))
		must(e.Value.WriteTo(data))
		if e.Value.Type() == rdb.TypeModule {
			stored = append(stored, data.String())
		}
	}
	return stored
}

type text = testserver.Text

// decodeText reads a string as docs/formats.md tells other programs to.
func decodeText(s string) text {
	if encoded, ok := strings.CutPrefix(s, "base64:"); ok {
		return text(must(base64.StdEncoding.DecodeString(encoded)))
	}
	return text(s)
}

func decodeTexts(all []string) (texts []text) {
	for _, s := range all {
		texts = append(texts, decodeText(s))
	}
	return texts
}

func unmarshal[T any](raw []byte) (v T) {
	err := json.Unmarshal(raw, &v)
	return must(v, err)
}

// checkAgainstAnswers reads lines with the standard library alone, so that a
// mistake which the encoder shares with the reader still shows.
func checkAgainstAnswers(t *testing.T, lines []byte, want *testserver.State) {
	t.Helper()
	var got testserver.State
	for raw := range bytes.Lines(lines) {
		var line struct {
			DB        int
			Key, Type string
			Value     json.RawMessage
			ExpiresAt int64            `json:"expires_at_ms"`
			Expiries  map[string]int64 `json:"field_expires_at_ms"`
		}
		if err := json.Unmarshal(raw, &line); err != nil {
			t.Fatalf("%.200s: %v", raw, err)
		}
		key := testserver.Key{DB: line.DB, Name: decodeText(line.Key), Type: line.Type, ExpiresAt: line.ExpiresAt}
		answer := cmp.Or(want.Find(key.DB, string(key.Name)), &testserver.Key{})
		switch line.Type {
		case "function":
			got.Functions = append(got.Functions, decodeText(unmarshal[string](line.Value)))
			continue
		case "module": // opaque
			key.Type, key.Vectors = unmarshal[struct{ Module string }](line.Value).Module, answer.Vectors
		case "stream":
			key.Stream = decodeStream(line.Value, answer.Stream)
		case "array":
			key.Array = &testserver.Array{Next: answer.Array.Next}
			for _, item := range unmarshal[struct {
				Items []struct{ Index, Value string }
			}](line.Value).Items {
				key.Array.Items = append(key.Array.Items, testserver.ArrayItem{Index: must(strconv.ParseUint(item.Index, 10, 64)), Value: decodeText(item.Value)})
			}
		default:
			decodeClassic(&key, line.Value, line.Expiries)
		}
		got.Keys = append(got.Keys, key)
	}
	slices.Sort(got.Functions)
	if diff := testserver.Diff(want, &got); diff != "" {
		t.Error(diff)
	}
}

func decodeClassic(key *testserver.Key, value []byte, expiries map[string]int64) {
	switch key.Type {
	case "string":
		key.String = decodeText(unmarshal[string](value))
	case "list":
		key.List = decodeTexts(unmarshal[[]string](value))
	case "set":
		key.Set = slices.Sorted(slices.Values(decodeTexts(unmarshal[[]string](value))))
	case "hash":
		for name, value := range unmarshal[map[string]string](value) {
			key.Hash = append(key.Hash, testserver.Field{Name: decodeText(name), Value: decodeText(value), ExpiresAt: expiries[name]})
		}
		slices.SortFunc(key.Hash, func(a, b testserver.Field) int { return cmp.Compare(a.Name, b.Name) })
	case "zset":
		for _, m := range unmarshal[[]map[string]json.RawMessage](value) {
			score := must(strconv.ParseFloat(strings.Trim(string(m["score"]), `"`), 64))
			key.ZSet = append(key.ZSet, testserver.Member{Name: decodeText(unmarshal[string](m["member"])), Score: testserver.Score(score)})
		}
		slices.SortFunc(key.ZSet, func(a, b testserver.Member) int {
			return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Name, b.Name))
		})
	}
}

// decodeStream leaves the counters to the round trip, and takes them from the answer.
func decodeStream(value []byte, answer *testserver.Stream) *testserver.Stream {
	in := unmarshal[struct {
		Entries []struct {
			ID     string
			Fields []string
		}
		LastID string `json:"last_id"`
		Groups []struct {
			Name    string
			LastID  string `json:"last_id"`
			Pending []struct {
				ID          string
				DeliveredAt int64 `json:"delivered_at_ms"`
				Deliveries  int64
			}
			Consumers []struct {
				Name     string
				SeenAt   int64 `json:"seen_at_ms"`
				ActiveAt int64 `json:"active_at_ms"`
				Pending  []string
			}
		}
	}](value)
	out := &testserver.Stream{LastID: in.LastID, Idempotency: answer.Idempotency, Counters: answer.Counters}
	for _, e := range in.Entries {
		out.Entries = append(out.Entries, testserver.StreamEntry{ID: e.ID, Fields: decodeTexts(e.Fields)})
	}
	for i, g := range in.Groups {
		group := testserver.Group{Name: decodeText(g.Name), LastID: g.LastID, EntriesRead: answer.Groups[i].EntriesRead}
		owners := map[string]text{}
		for _, c := range g.Consumers {
			group.Consumers = append(group.Consumers, testserver.Consumer{Name: decodeText(c.Name), SeenAt: c.SeenAt, ActiveAt: c.ActiveAt})
			for _, id := range c.Pending {
				owners[id] = decodeText(c.Name)
			}
		}
		for _, p := range g.Pending {
			group.Pending = append(group.Pending, testserver.Pending{ID: p.ID, Consumer: owners[p.ID], DeliveredAt: p.DeliveredAt, Deliveries: p.Deliveries})
		}
		out.Groups = append(out.Groups, group)
	}
	return out
}

func TestWrittenLinesLoadAsTheirCommands(t *testing.T) {
	const lines = byteOrderMark + `{"key":"plain","type":"string","value":"caf\u00e9 \ud83d\ude00\/"}` + "\r\n\r\n" + `
{"value":1.50,"type":"STRING","key":12345678901234567890123,"db":"3","expires_at_ms":4.1024448e12}
{"value":[1e3,true,"base64:/w==",-0],"key":"list","type":"list","expires_at_ms":null}
{"key":"set","type":"set","value":["a","b","a",1,"1"],"expires_at_ms":-1},
{"key":"scores","type":"zset","value":[{"score":"-inf","member":"a"},{"member":2,"score":"1.5"},{"member":"c","score":Infinity},{"member":2,"score":1.50}]}
{"key":"short","type":"zset","value":{"a":1,"b":2}}
{
  "field_expires_at_ms": {"b": 4102444800000},
  "value": {"a": 1, "b": "", "a": "1"},
  "key": "hash",
  "type": "hash"
}
{"key":"events","type":"stream","value":{"entries":[{"fields":{"a":1,"b":2},"id":5},{"id":"6-1","fields":["a",3]}],"groups":[{"name":"g"}]}}
{"key":"array","type":"array","value":{"items":[{"index":7,"value":"b"},{"index":"2","value":"a"},{"index":7,"value":"b"}]}}`
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.Do("HSET", "hash", "a", "1", "b", "")
	server.Do("SET", "plain", "café 😀/")
	for command := range strings.Lines(`RPUSH list 1e3 true ` + "\xff" + ` -0
SADD set a b 1
ZADD scores -inf a 1.5 2 inf c
ZADD short 1 a 2 b
HPEXPIREAT hash 4102444800000 FIELDS 1 b
XADD events 5-0 a 1 b 2
XADD events 6-1 a 3
XGROUP CREATE events g 0
ARMSET array 2 a 7 b
SELECT 3
SET 12345678901234567890123 1.50 PXAT 4102444800000`) {
		server.Do(strings.Fields(command)...)
	}
	if diff := testserver.Diff(server.State(), testserver.StateOf(t, testserver.Redis88, convert(t, []byte(lines)))); diff != "" {
		t.Error(diff)
	}
}

package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/internal/dev/workload"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

func save(t *testing.T, server *testserver.Server) Source {
	data, err := os.ReadFile(server.Save())
	if err != nil {
		t.Fatal(err)
	}
	return Source{Run: func(ctx context.Context, sink pipeline.Sink) error {
		src, err := rdb.NewReader(bytes.NewReader(data))
		if err != nil {
			return err
		}
		return pipeline.Run(ctx, src, sink)
	}}
}

func changes(t *testing.T, a, b Source, options Options) (all []*Change, totals Totals) {
	t.Helper()
	totals, err := Compare(t.Context(), a, b, options, func(c *Change) error {
		all = append(all, c)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all, totals
}

func describe(all []*Change) string {
	var words []string
	for _, c := range all {
		words = append(words, fmt.Sprintf("%v %s %d/%s", c.Verb, c.Type, c.DB, c.Name))
		for _, d := range c.Details {
			words = append(words, fmt.Sprintf("%v %v %s(%s>%s)", d.Verb, d.Part, d.Name, d.Before, d.After))
		}
	}
	return strings.Join(words, "; ")
}

func TestEncodingAndVersionMakeNoDifference(t *testing.T) {
	old := testserver.Start(t, testserver.Redis62, testserver.Options{})
	old.DoAll(workload.Populate(testserver.Redis62, workload.All))
	old.Do("ZADD", "zero", "-0", "m")
	before := save(t, old)
	for _, kind := range []testserver.Kind{testserver.Redis88, testserver.Valkey9} {
		server := testserver.Start(t, kind, testserver.Options{Load: old.Save(), Config: []string{
			"hash-max-listpack-entries 0", "set-max-intset-entries 0", "list-max-listpack-size 2", "rdbcompression no", "maxmemory-policy allkeys-lfu",
		}})
		if all, totals := changes(t, before, save(t, server), Options{}); totals != (Totals{Same: int64(len(old.State().Keys))}) {
			t.Errorf("%s: %+v: %.2000s", kind, totals, describe(all))
		}
	}
}

func TestFindsTheKeysThatTheServerSaysDiffer(t *testing.T) {
	testserver.Each(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Start(t, kind, testserver.Options{})
		traffic := func(seed uint64, n int) (Source, *testserver.State) {
			server.Pipeline(workload.Random(kind, seed, n, workload.All&^(workload.Flushes|workload.PastExpiries|workload.Functions|workload.Databases)))
			return save(t, server), server.State().WithoutBookkeeping()
		}
		a, before := traffic(0, 1500)
		for seed := range uint64(5) {
			b, after := traffic(seed+1, 60)
			var got, want []string
			all, _ := changes(t, a, b, Options{})
			for _, c := range all {
				got = append(got, fmt.Sprintf("%v %q", c.Verb, c.Name))
			}
			for _, key := range before.Keys {
				other := after.Find(0, string(key.Name))
				if other == nil {
					want = append(want, fmt.Sprintf("removed %q", key.Name))
					continue
				}
				key.Encoding = other.Encoding
				if !reflect.DeepEqual(&key, other) {
					want = append(want, fmt.Sprintf("changed %q", key.Name))
				}
			}
			for _, key := range after.Keys {
				if before.Find(0, string(key.Name)) == nil {
					want = append(want, fmt.Sprintf("added %q", key.Name))
				}
			}
			slices.Sort(got)
			if len(want) == 0 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("seed %d: got %s\nwant %s", seed, got, want)
			}
			a, before = b, after
		}
	})
}

func TestDetails(t *testing.T) {
	const (
		library = "#!lua name=lib\nredis.register_function('f',function()return(%d)end)"
		group   = "XADD k 1-1 f v; XGROUP CREATE k g 0; XREADGROUP GROUP g ann STREAMS k >; XCLAIM k g ann 0 1-1 TIME 5 RETRYCOUNT 1"
	)
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	run := func(commands string) Source {
		for command := range strings.SplitSeq(commands, "; ") {
			server.Do(strings.Fields(command)...)
		}
		return save(t, server)
	}
	for _, c := range [][3]string{
		{"SET k a", "SET k b", "changed string 0/k; changed value (a>b)"},
		{"SET k a", "MOVE k 2", "removed string 0/k; added string 2/k"},
		{"SET k a", "DEL k; SADD k a", "changed set 0/k; changed type (string>set)"},
		{"SET k a PXAT 4102444800000", "PEXPIREAT k 4102444800001", "changed string 0/k; changed expires_at_ms (4102444800000>4102444800001)"},
		{"RPUSH k a b a c", "LPOP k; RPUSH k d", "changed list 0/k; removed item 0(a>); added item 3(>d)"},
		{"RPUSH k a b c", "RPOPLPUSH k k", "changed list 0/k; changed order (>)"},
		{"SADD k 1 2", "SREM k 1; SADD k x", "changed set 0/k; removed member 1(>); added member x(>)"},
		{"ZADD k 1 a 2 b", "ZADD k 1.5 a", "changed zset 0/k; changed member a(1>1.5)"},
		{"HSET k a 1 b 2", "HSET k a 2 b 1", "changed hash 0/k; changed field a(1>2); changed field b(2>1)"},
		{"HSET k a 1", "HPEXPIREAT k 4102444800000 FIELDS 1 a", "changed hash 0/k; added field_expires_at_ms a(>4102444800000)"},
		{"XADD k 1-1 f v", "XADD k 2-1 g w", "changed stream 0/k; changed last_id (1-1>2-1); added entry 2-1(>g w)"},
		{group, "XGROUP SETID k g 0", "changed stream 0/k; changed group g(last delivered 1-1>last delivered 0-0)"},
		{group, "XCLAIM k g bob 0 1-1 TIME 5 RETRYCOUNT 1", "changed stream 0/k; " +
			"changed pending g 1-1(consumer ann, deliveries 1, last at 5>consumer bob, deliveries 1, last at 5); added consumer g bob(>)"},
		{"XADD k 1-1 f v", "XCFGSET k IDMP-MAXSIZE 7", "changed stream 0/k; added idempotency (>duration 100, size 7)"},
		{"ARINSERT k a", "ARINSERT k b", "changed array 0/k; changed cursor (0>1); added item 1(>b)"},
		{"VADD k VALUES 2 1 0 a; VADD k VALUES 2 0 1 b", "DEL k; VADD k VALUES 2 0 1 b; VADD k VALUES 2 1 0 a", ""},
	} {
		server.Do("FLUSHALL")
		if all, _ := changes(t, run(c[0]), run(c[1]), Options{}); describe(all) != c[2] {
			t.Errorf("%s, then %s:\n got %s\nwant %s", c[0], c[1], describe(all), c[2])
		}
	}
	var versions []Source
	for n := range 2 {
		server.Do("FUNCTION", "LOAD", "REPLACE", fmt.Sprintf(library, n))
		versions = append(versions, run(fmt.Sprintf("VADD k VALUES 2 1 1 new%d", n)))
	}
	all, _ := changes(t, versions[0], versions[1], Options{})
	if got := describe(all); !strings.Contains(got, "changed module 0/k; added member new1(") || !strings.Contains(got, "changed function 0/lib; changed value") {
		t.Errorf("got %s", got)
	}
}

func lines(text string) Source {
	return Source{Name: "lines", Now: 6, Run: func(ctx context.Context, sink pipeline.Sink) error {
		return pipeline.Run(ctx, jsonl.NewReader(strings.NewReader(text), rdb.Targets()[0]), sink)
	}}
}

func TestDetailsAreLimitedAndCounted(t *testing.T) {
	all, _ := changes(t, lines(`{"key":1,"type":"set","value":[1,2,3]}`), lines(`{"key":1,"type":"set","value":[4,5]}`), Options{MostDetails: 2})
	if len(all) != 1 || len(all[0].Details) != 2 || all[0].Unlisted != 3 {
		t.Errorf("got %s", describe(all))
	}
}

func TestRepeatedKeyIsAnError(t *testing.T) {
	twice := lines(strings.Repeat(`{"key":1,"type":"string","value":1}`, 2))
	_, err := Compare(t.Context(), twice, twice, Options{}, nil)
	if _, ok := errors.AsType[*RepeatError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestPrinting(t *testing.T) {
	long := strings.Repeat("é", 100)
	all, _ := changes(t,
		lines(`{"key":"\u001b","type":"hash","value":{"n":1,"gone":"","long":"`+long+`a"},"expires_at_ms":5}`),
		lines(`{"key":"\u001b","type":"hash","value":{"n":"base64:/w==","long":"`+long+`b","new":1},"expires_at_ms":5}`),
		Options{MostDetails: 3})
	wantText := `~ db 0 hash "\x1b" (expired)
    ~ field "n": 1 -> "\xff"
    - field "gone": ""
    ~ field "long": "ééééééééééa" (bytes 180 to 201 of 201) -> "ééééééééééb" (bytes 180 to 201 of 201)
    and 1 more
`
	if got := string(all[0].AppendText(nil)); got != wantText {
		t.Errorf("got %s", got)
	}
	wantJSON := `{"change":"changed","db":0,"key":"\u001b","type":"hash","expired":true,"details":[` +
		`{"change":"changed","part":"field","name":"n","before":"1","after":"base64:/w=="},` +
		`{"change":"removed","part":"field","name":"gone","before":""},` +
		`{"change":"changed","part":"field","name":"long","before":"` + long + `a","after":"` + long + `b"}],"unlisted":1}` + "\n"
	if got := string(all[0].AppendJSON(nil)); got != wantJSON {
		t.Errorf("got %s", got)
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/internal/dev/modulevalue"
	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

type moduleKeys = map[string]*rdb.Value

// moduleRDB returns an RDB as a server such as "redis-8.8" would write it.
func moduleRDB(t *testing.T, server string, keys moduleKeys, aux ...*rdb.Value) []byte {
	t.Helper()
	target, err := rdb.ParseTarget(server)
	succeed(t, err)
	var file bytes.Buffer
	w, err := rdb.NewWriter(&file, rdb.WriterOptions{Version: target.Version(), Fork: target.Fork(), Release: target.Release() + ".0"})
	succeed(t, err)
	for _, v := range aux {
		succeed(t, w.WriteEntry(&rdb.Entry{Kind: rdb.KindModuleAux, Value: *v}))
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		succeed(t, w.WriteEntry(&rdb.Entry{Key: []byte(key), Value: *keys[key]}))
	}
	succeed(t, w.Close())
	return file.Bytes()
}

func moduleFile(t *testing.T, keys moduleKeys, aux ...*rdb.Value) string {
	t.Helper()
	return writeFile(t, scratch(t, "dump.rdb"), moduleRDB(t, "redis-8.8", keys, aux...))
}

// cborDocument is {"b":1,"a":[-1,2]} as RedisJSON 8.8 stores it.
var cborDocument = modulevalue.New("ReJSON-RL", 4, "\xa2\x61b\x01\x61a\xd8\x48\x42\xff\x02")

func TestModuleValuesAreShown(t *testing.T) {
	t.Parallel()
	file := moduleFile(t, moduleKeys{
		"doc": cborDocument, "text": modulevalue.JSON("[\n\"\u009b2J\u202e\"]"), "seen": modulevalue.BloomOfA(),
		"ts": modulevalue.Series("ts", "", "avg"), "zzz": modulevalue.New("ReJSON-RL", 5, "newer"),
	})
	rdbtool(t, "get", file, "doc").exits(0).prints("{\n  \"b\": 1,\n  \"a\": [\n    -1,")
	rdbtool(t, "get", file, "text").exits(0).prints(`"\u009b2J\u202e"`)
	rdbtool(t, "get", file, "seen").exits(0).prints("Bloom filter", "capacity            100", "fill                0.01", "error rate          5.41e-18")
	rdbtool(t, "get", file, "ts").exits(0).prints(`"avg"  "avg"  1000  0`, "samples (time, value)\n  100  3\n  120  5\n")
	rdbtool(t, "get", file, "zzz").exits(0).prints("Only the module")
	rdbtool(t, "get", file, "doc", "--decode").exits(0).prints(`{"db":0,"key":"doc","type":"module","decoded":"json","value":{"b":1,"a":[-1,2]}}` + "\n")

	view := rdbtool(t, "dump", file, "--decode").exits(0).prints(
		`"value":["\u009b2J\u202e"]}`, `"samples":[{"time":100,"value":3},{"time":120,"value":5}]}}`, `"value":{"module":"ReJSON-RL","version":5,`).stdout
	for line := range strings.Lines(view) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	rdbtoolWith(t, strings.NewReader(view), "convert", "-", "-o", scratch(t, "x.rdb")).exits(1).says("without --decode")
	rdbtool(t, "dump", file, "--decode", "--format", "csv").exits(2)

	lines := rdbtool(t, "dump", file).exits(0).prints(`"key":"doc","type":"module","value":{"module":"ReJSON-RL","version":4,"data":"base64:`).stdout
	if again := rdbtool(t, "dump", converted(t, "x.rdb", writeFile(t, scratch(t, "x.jsonl"), []byte(lines)))).exits(0).stdout; again != lines {
		t.Errorf("the values have changed:\n%s", again)
	}
}

func TestGetHas(t *testing.T) {
	t.Parallel()
	filters := moduleFile(t, moduleKeys{"seen": modulevalue.BloomOfA(), "doc": cborDocument})
	rdbtool(t, "get", filters, "seen", "--has", "a").exits(0).prints("probably")
	rdbtool(t, "get", filters, "seen", "--has", "b").exits(1).prints("no")
	rdbtool(t, "get", filters, "doc", "--has", "b").exits(2).says("none of those")
	rdbtool(t, "get", filters, "missing", "--has", "b").exits(1).says("has no key")

	log := writeAOF(t, "SADD s 7 \xff ", "HSET h f v old v", "HPEXPIREAT h 5 FIELDS 1 old", "SELECT 1", "SADD s 8")
	for _, item := range []string{"7", "base64:/w==", "", "8"} {
		rdbtool(t, "get", log, "s", "--has", item).exits(0).prints("db 0: ", "db 1: ", "yes")
	}
	rdbtool(t, "get", log, "s", "--has", "8", "--db", "0").exits(1)
	rdbtool(t, "get", log, "h", "--has", "f").exits(0)
	rdbtool(t, "get", log, "h", "--has", "v").exits(1)
	rdbtool(t, "get", log, "h", "--has", "old").exits(0).prints("yes, but expired")
	rdbtool(t, "get", log, "h", "--has", "old", "--skip-expired").exits(1)
}

func TestDiffComparesModuleValuesByContent(t *testing.T) {
	t.Parallel()
	series := func(value float64) *rdb.Value {
		return modulevalue.New("TSDB-TYPE", 1, "ts", 0, 9, 1, 0, 0, 2, 100, 3.0, 120, value)
	}
	before := moduleFile(t, moduleKeys{"doc": cborDocument, "ts": modulevalue.Series("ts", "", "")}, modulevalue.NoSearchIndex()...)
	rdbtool(t, "diff", before, moduleFile(t, moduleKeys{"doc": modulevalue.JSON(`{"a":[-1,2.0],"b":1}`), "ts": series(5)})).exits(0)
	rdbtool(t, "diff", before, moduleFile(t, moduleKeys{"doc": modulevalue.JSON(`{"a":[-1,3],"c d":1}`), "ts": series(6)})).exits(1).
		prints(`~ path "$.a[1]": 2 -> 3`, `- path "$.b": 1`, `+ path "$[\"c d\"]": 1`, "~ sample 120: 5 -> 6")
}

func TestInspectListsIndexesAndOverfullFilters(t *testing.T) {
	t.Parallel()
	allocate := func(size float64) ([]byte, error) { return make([]byte, int(size)), nil }
	filter, err := module.NewBloom(0.01, 10, 2, allocate)
	for i := 0; i < 1000 && err == nil; i++ {
		err = filter.Add(fmt.Append(nil, i), allocate)
	}
	succeed(t, err)
	grown, err := filter.Encode()
	succeed(t, err)
	saturated := modulevalue.New("MBbloom--", 4, 5, 1, 13, 2, 5, 0.01, 7, 9.6, 64, 0, strings.Repeat("\xff", 8), 5)

	file := moduleFile(t, moduleKeys{"grown": &grown, "saturated": saturated, "sound": modulevalue.BloomOfA()}, modulevalue.SearchIndex())
	page := scratch(t, "report.html")
	rdbtool(t, "inspect", file, "--fail-on", "filter-overfull").exits(1).prints(
		"Search index idx", `on every JSON key with a prefix in ["user:"], also called ["people"]`, "$.name AS name TEXT WEIGHT 2 SORTABLE",
		"2 filters", "grow 6 times", "100 times", "Keys: grown, saturated")
	rdbtool(t, "inspect", file, "--json", "--html", page).exits(0).prints(`"search_indexes"`, `"$.face"`)
	if !bytes.Contains(readFile(t, page), []byte("TEXT WEIGHT 2 SORTABLE")) {
		t.Error("the page lacks the schema")
	}
	rdbtool(t, "inspect", file, "--match", "sound", "--fail-on", "filter-overfull").exits(0)
}

func TestJSONIsConvertedForTheTargetsModule(t *testing.T) {
	t.Parallel()
	file := moduleFile(t, moduleKeys{"doc": cborDocument})
	for target, version := range map[string]string{"valkey-9.1": "3", "redis-8.6": "3", "redis-8.8": "4"} {
		for _, name := range []string{"x.rdb", "x.aof"} {
			out := converted(t, name, file, "--target", target, "--keep-modules")
			rdbtool(t, "dump", out).exits(0).prints(`"version":` + version)
			rdbtool(t, "get", out, "doc", "--decode").exits(0).prints(`{"b":1,"a":[-1,2]}`)
		}
	}
	odd := moduleFile(t, moduleKeys{"odd": modulevalue.New("ReJSON-RL", 4, "\xf7")})
	rdbtool(t, "convert", odd, "--target", "valkey-9.1", "--keep-modules", "-o", scratch(t, "x.rdb")).exits(1).says(`"odd"`)
}

func TestEmptySearchDataNeedsNoFlag(t *testing.T) {
	t.Parallel()
	keys := moduleKeys{"k": new(rdb.StringValue([]byte("v")))}
	file, out := moduleFile(t, keys, modulevalue.NoSearchIndex()...), scratch(t, "x.rdb")
	if _, refusal := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: file}); refusal == nil {
		t.Error("a plain server loads the aux data")
	}
	rdbtool(t, "convert", file, "--target", "redis-8.8", "-o", out).exits(0).says("Dropped bookkeeping, search aux data with no index: 3 records")
	if _, refusal := testserver.TryStart(t, testserver.Redis88, testserver.Options{Load: out}); refusal != nil {
		t.Error(refusal)
	}
	converted(t, "x.aof", file)
	rdbtool(t, "convert", moduleFile(t, keys, modulevalue.SearchIndex()), "--target", "redis-8.8", "-o", scratch(t, "x.rdb")).exits(1).says("ft_index0")
}

func TestRenamingKeepsTheRulesOfASeries(t *testing.T) {
	t.Parallel()
	keys := func(prefix string) moduleKeys {
		return moduleKeys{prefix + "raw": modulevalue.Series(prefix+"raw", "", prefix+"avg"), prefix + "avg": modulevalue.Series(prefix+"avg", prefix+"raw", "")}
	}
	got := rdbtool(t, "dump", converted(t, "x.rdb", moduleFile(t, keys("a:")), "--rename-prefix", "a:=b:")).exits(0).stdout
	if want := rdbtool(t, "dump", moduleFile(t, keys("b:"))).exits(0).stdout; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

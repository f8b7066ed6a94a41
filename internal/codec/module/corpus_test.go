package module

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
	"github.com/rdbtool/rdbtool/rdb"
)

func corpusBytes(t *testing.T, name string) []byte {
	t.Helper()
	data := must(os.ReadFile(filepath.Join(testserver.ModuleCorpus(t), name)))
	if strings.HasSuffix(name, ".gz") {
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
	}
	return data
}

// corpusFile returns the module values of a file by key, and its aux data.
func corpusFile(t *testing.T, name string) (keys map[string]*rdb.Value, aux []*rdb.Entry) {
	t.Helper()
	keys = map[string]*rdb.Value{}
	reader := must(rdb.NewReader(bytes.NewReader(corpusBytes(t, name))))
	var batch rdb.Batch
	for err := reader.ReadBatch(&batch); !errors.Is(err, io.EOF); err = reader.ReadBatch(&batch) {
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range batch.Entries {
			e.Value = must(e.Value.Clone())
			if e.Kind == rdb.KindModuleAux {
				aux = append(aux, &e)
			} else if e.Value.Type() == rdb.TypeModule {
				keys[string(e.Key)] = &e.Value
			}
		}
	}
	return keys, aux
}

func answers[T any](t *testing.T, folder string) (byKey map[string]T, keys map[string]*rdb.Value) {
	t.Helper()
	if err := json.Unmarshal(corpusBytes(t, folder+"/expected.json"), &byKey); err != nil {
		t.Fatal(err)
	}
	if keys, _ = corpusFile(t, folder+"/dump.rdb"); len(keys) != len(byKey) {
		t.Fatalf("%d keys, and answers for %d", len(keys), len(byKey))
	}
	return byKey, keys
}

// wantSameItems requires that content is written as the module wrote it.
func wantSameItems(t *testing.T, key string, v *rdb.Value, content Editable) {
	t.Helper()
	ours := must(content.Encode())
	if got, want := must(newReader(&ours, 0)).items, must(newReader(v, 0)).items; !reflect.DeepEqual(got, want) {
		t.Errorf("%s is written otherwise (-module +ours):\n%.1500s", key, cmp.Diff(want, got))
	}
}

func TestCorpusJSON(t *testing.T) {
	documents, keys := answers[string](t, "made-valkey-json")
	for key, want := range documents {
		content := must(Decode(keys[key]))
		must(content.(*Document).Root())
		if got := string(content.View().Document); got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
		wantSameItems(t, key, keys[key], content.(Editable))
	}
	store := string(corpusBytes(t, "valkey-json/store.json"))
	stated := map[string]map[string]string{
		"redisjson/backward.rdb":   {"complex": `{"a":{"b":[{"c":{"d":[1,"2"],"e":null}},true],"a":"a"},"b":1,"c":true,"d":null}`},
		"dragonfly/redis_json.rdb": {"json-str": `"hello"`, "json-arr": `[1,true,"hello",3.14]`},
	}
	for _, release := range []string{"1.0.8", "2.0.6", "2.0.11", "2.2.0", "2.6.12"} {
		stated["valkey-json/rejson-"+release+".rdb"] = map[string]string{"store": store}
	}
	for file, documents := range stated {
		keys, aux := corpusFile(t, file)
		for key, v := range keys {
			content, err := Decode(v)
			if err != nil {
				t.Fatalf("%s: %s: %v", file, key, err)
			}
			if want := documents[key]; want != "" && !must(Same(v, valueOf(jsonName, jsonAsText, want))) {
				t.Errorf("%s: %s is %s, want %s", file, key, content.View().Document, want)
			}
			delete(documents, key)
		}
		for _, e := range aux {
			if name, _, _ := e.Value.Module(); !IsEmptySearchData(e) {
				t.Errorf("%s: the aux data of %s is not taken for empty", file, name)
			}
		}
		if len(documents) > 0 {
			t.Errorf("%s lacks %v", file, documents)
		}
	}
}

// infoFacts has our names for the fields of the modules' INFO replies.
var infoFacts = map[string]string{
	"Capacity": "capacity", "Number of filters": "sub_filters", "Number of items inserted": "items", "Expansion rate": "expansion",
	"Number of buckets": "buckets", "Number of items deleted": "deletes", "Bucket size": "bucket_size", "Max iterations": "max_iterations",
	"width": "width", "depth": "depth", "count": "count", "k": "k", "decay": "decay", "Compression": "compression", "Observations": "observations",
}

func TestCorpusRedisBloom(t *testing.T) {
	type answer struct {
		Info      []any
		Exists    string   `json:"exists item:0..999"`
		Counts    []uint32 `json:"query item:0..99"`
		List      []any
		Quantiles []string `json:"quantile .1 .5 .9"`
	}
	all, keys := answers[answer](t, "made-redisbloom")
	extremes, _ := answers[map[string]any](t, "made-redisbloom")
	for key, want := range all {
		content := must(Decode(keys[key]))
		facts, tables := shown(content)
		for i := 0; i < len(want.Info); i += 2 {
			name, value := infoFacts[want.Info[i].(string)], strings.Replace(fmt.Sprint(want.Info[i+1]), "<nil>", "0", 1)
			if _, isDigest := content.(*tDigest); name != "" && facts[name] != value && (!isDigest || name != "capacity") {
				t.Errorf("%s: %s is %s, want %s", key, name, facts[name], value)
			}
		}
		for i, digit := range want.Exists {
			if content.(Filter).Has(fmt.Append(nil, "item:", i)) != (digit == '1') {
				t.Errorf("%s: item:%d: want %c", key, i, digit)
			}
		}
		for i, count := range want.Counts {
			if got := countOf(content.(*CountMin), fmt.Append(nil, "item:", i)); got != count {
				t.Errorf("%s: item:%d counts %d, want %d", key, i, got, count)
			}
		}
		var list []string
		for i := 0; i < len(want.List); i += 2 {
			list = append(list, fmt.Sprintf("%v %v", want.List[i], want.List[i+1]))
		}
		if d := cmp.Diff(list, tables["items"], cmpopts.SortSlices(strings.Compare)); d != "" {
			t.Errorf("%s: %s", key, d)
		}
		if ends, ok := extremes[key]["min,max"].([]any); ok {
			for i, text := range append(want.Quantiles, ends[0].(string), ends[1].(string)) {
				name := []string{"p10", "p50", "p90", "min", "max"}[i]
				got := must(strconv.ParseFloat(strings.Replace(facts[name], "null", "nan", 1), 64))
				if !cmp.Equal(got, must(strconv.ParseFloat(text, 64)), cmpopts.EquateApprox(1e-12, 0), cmpopts.EquateNaNs()) {
					t.Errorf("%s: %s is %v, want %s", key, name, got, text)
				}
			}
		}
		if editable, ok := content.(Editable); ok {
			wantSameItems(t, key, keys[key], editable)
		}
	}
}

func countOf(s *CountMin, item []byte) uint32 {
	count := uint32(math.MaxUint32)
	for row := range s.depth {
		count = min(count, binary.LittleEndian.Uint32(s.counter(item, row)))
	}
	return count
}

func TestCorpusCuckooFiltersAreRebuilt(t *testing.T) {
	keys, _ := corpusFile(t, "redisbloom/appendonly.aof")
	for key, expansion := range map[string]uint64{"smallCF": 1, "smallCF2": 2} {
		filter := must(NewCuckoo(4, CuckooSettings{2, 20, expansion}, unlimited))
		for i := range 100 {
			if err := filter.Add(fmt.Append(nil, i), unlimited); err != nil {
				t.Fatal(err)
			}
		}
		wantSameItems(t, key, keys[key], filter)
	}
}

func TestCorpusTimeSeries(t *testing.T) {
	type answer struct {
		Info struct {
			RetentionTime, ChunkSize, IgnoreMaxTimeDiff  json.Number
			ChunkType, DuplicatePolicy, IgnoreMaxValDiff string
			SourceKey                                    *string
			Labels                                       [][]string
			Rules                                        [][]any
		}
		Range [][2]json.RawMessage
	}
	all, keys := answers[answer](t, "made-redistimeseries")
	for key, a := range all {
		series := must(Decode(keys[key])).(*Series)
		facts, tables := shown(series)
		facts["duplicate_policy"] = strings.Replace(facts["duplicate_policy"], "default", "block", 1)
		wantFacts := map[string]string{
			"retention_ms": a.Info.RetentionTime.String(), "chunk_size": a.Info.ChunkSize.String(), "encoding": a.Info.ChunkType, "source_key": "null",
			"duplicate_policy": a.Info.DuplicatePolicy, "ignore_time_ms": a.Info.IgnoreMaxTimeDiff.String(), "ignore_value": a.Info.IgnoreMaxValDiff,
		}
		if a.Info.SourceKey != nil {
			wantFacts["source_key"] = *a.Info.SourceKey
		}
		want := map[string][]string{}
		for _, label := range a.Info.Labels {
			want["labels"] = append(want["labels"], strings.Join(label, " "))
		}
		for _, r := range a.Info.Rules {
			want["rules"] = append(want["rules"], fmt.Sprintf("%v %s %v %v", r[0], strings.ToLower(r[2].(string)), r[1], r[3]))
		}
		for _, sample := range a.Range {
			value := must(strconv.ParseFloat(strings.Trim(string(sample[1]), `"`), 64))
			want["samples"] = append(want["samples"], fmt.Sprintf("%s %s", sample[0], floatCell(value).Bytes))
		}
		if d := cmp.Diff(wantFacts, facts) + cmp.Diff(want, tables); d != "" {
			t.Errorf("%s (-module +ours):\n%s", key, d)
		}
		// Where samples were only ever appended, the module's chunks must be ours.
		if !series.HasRules() && !series.Trimmed && !strings.HasPrefix(key, "dup:") && key != "del" && key != "counter" {
			wantSameItems(t, key, keys[key], series)
		}
	}
}

func TestCorpusTimeSeriesOfEveryVersion(t *testing.T) {
	var first map[string][]string
	for _, release := range []string{"1.0.3", "1.2.7", "1.4.9", "1.8.13"} {
		keys, _ := corpusFile(t, "redistimeseries/"+release+".rdb.gz")
		samples, count := map[string][]string{}, 0
		for key, v := range keys {
			series := must(Decode(v)).(*Series)
			_, tables := shown(series)
			samples[key], count = tables["samples"], count+len(tables["samples"])
			if series.IsCurrent() && !series.HasRules() && !must(Same(v, new(must(series.Encode())))) {
				t.Errorf("%s: %s changes when it is written", release, key)
			}
		}
		toronto := samples["AverageTemperature:Toronto"]
		if len(keys) != 200 || count != 104814 || len(toronto) != 525 || !strings.HasPrefix(toronto[0], "0 -11.26") || !strings.HasPrefix(toronto[524], "1377993600000 14.59") {
			t.Fatalf("%s: %d keys, %d samples, Toronto %.60v", release, len(keys), count, fmt.Sprint(toronto))
		}
		if first == nil {
			first = samples
		} else if !reflect.DeepEqual(first, samples) {
			t.Errorf("%s has other samples", release)
		}
	}
	keys, _ := corpusFile(t, "redistimeseries/1.4.9_with_avg_ctx.rdb")
	_, tables := shown(must(Decode(keys["ts1"])))
	if got := fmt.Sprint(tables); got != "map[rules:[ts2 avg 1000 0] samples:[100 3 120 5]]" {
		t.Errorf("ts1 has %s", got)
	}
}

func TestCorpusSearchIndexes(t *testing.T) {
	const vectors = "idx HASH []: hnsw_vec VECTOR HNSW TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2 M 16 EF_CONSTRUCTION 200 EF_RUNTIME 10;" +
		" flat_vec VECTOR FLAT TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2;"
	for file, want := range map[string][]string{
		"2.0.9.rdb":              {"idx HASH [tt]:", "genres TEXT", "originalTitle TEXT", "primaryTitle TEXT", "tconst TAG", "titleType TAG", "startYear NUMERIC"},
		"2.4.14_with_vecsim.rdb": {vectors}, "2.6.9_with_vecsim.rdb": {vectors}, "8.0_with_vecsim.rdb": {vectors},
		"2.10.7_empty_dict.rdb": {"scdtype00 is data"},
	} {
		_, aux := corpusFile(t, "redisearch/redisearch_"+file)
		var got string
		for _, e := range aux {
			got += describe(must(Indexes(e)))
			if name, _, _ := e.Value.Module(); !IsEmptySearchData(e) {
				got += name + " is data"
			}
		}
		for _, text := range want {
			if !strings.Contains(got, text) {
				t.Errorf("%s has %s\nwant %s", file, got, text)
			}
		}
	}
	keys, _ := corpusFile(t, "redisearch/redisearch_1.6.13.rdb.gz")
	for key, v := range keys {
		if _, err := Decode(v); !errors.Is(err, ErrOpaque) {
			t.Fatalf("%s of RediSearch 1: %v", key, err)
		}
	}
}

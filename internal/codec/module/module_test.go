package module

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/dev/modulevalue"
	"github.com/rdbtool/rdbtool/rdb"
)

var valueOf = modulevalue.New

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unlimited(size float64) ([]byte, error) { return make([]byte, int(size)), nil }

// shown returns the facts of a view, and each table's rows with spaces between their cells.
func shown(content Content) (facts map[string]string, tables map[string][]string) {
	view := content.View()
	facts, tables = map[string]string{}, map[string][]string{}
	if view.Document != nil {
		facts["document"] = string(view.Document)
	}
	for _, fact := range view.Facts {
		facts[fact.Name] = string(fact.Value.Bytes)
	}
	for _, table := range view.Tables {
		must(0, table.Rows(func(row ...Cell) error {
			var cells []string
			for _, cell := range row {
				cells = append(cells, string(cell.Bytes))
			}
			tables[table.Name] = append(tables[table.Name], strings.Join(cells, " "))
			return nil
		}))
	}
	return facts, tables
}

func describe(indexes []Index) (text string) {
	for _, index := range indexes {
		text += fmt.Sprintf("%s %s %s:", index.Name, index.On, index.Prefixes)
		for _, field := range index.Fields {
			text += fmt.Sprintf(" %s %s;", field.Name, field.Definition)
		}
	}
	return text
}

func littleEndian(values ...any) (data []byte) {
	for _, value := range values {
		data = must(binary.Append(data, binary.LittleEndian, value))
	}
	return data
}

// cuckooOfA has "a" in the first of its two buckets among four.
func cuckooOfA() []byte {
	const hash = 0x071717D2D36B6B11
	table := make([]byte, 8)
	table[hash%4*2] = hash%255 + 1
	return table
}

func topKOf(address uint64) *rdb.Value {
	entry := func(count uint32) []byte { return littleEndian(uint32(9), uint32(1), address, count, uint32(0)) }
	return valueOf("TopK-TYPE", 0, 3, 1, 1, 0.9, make([]byte, 8), slices.Concat(entry(0), entry(3), entry(7)), "\x00", "a\x00", "b\x00")
}

// samples has a value of each type and version, laid out by the modules' descriptions, and what its view must hold.
var samples = []struct {
	value *rdb.Value
	shows []string
}{
	{valueOf(jsonName, 0, 32, 2, 128, "a\"", 64, 5, 1, 2, "x\n", 4, 2.0, 8, -7, 16, "1", 128, "b", 32, 0), []string{`{"a\"":[null,"x\n",2.0,-7,true],"b":{}}`}},
	{valueOf(jsonName, 2, `[1]`, 0), []string{"document:[1]"}},
	{valueOf(jsonName, 2, `[2]`, 1, "index", "path"), []string{"document:[2]"}},
	{modulevalue.JSON(`{"b":1.50,"a":1e2}`), []string{`{"b":1.50,"a":1e2}`}},
	{valueOf(jsonName, 4, "\xa2\x61b\x01\x61a\xd8\x48\x42\xff\x02"), []string{`{"b":1,"a":[-1,2]}`}},
	{modulevalue.BloomOfA(), []string{"capacity:100 ", "items:1 ", "fill:0.01 ", "planned_error_rate:0.01 ", "expansion:2 ", "sub_filters:1"}},
	{valueOf(bloomName, 0, 3, 1, 4, 0.1, 2, 4.0, "\xff\x00", 3), []string{"capacity:4 ", " error_rate:0.25 ", "planned_error_rate:0.1 "}},
	{valueOf(bloomName, 2, 3, 1, 0, 4, 0.1, 1, 4.0, 16, 4, "\x0f\x00", 3), []string{" error_rate:0.25 "}},
	{valueOf(cuckooName, 4, 1, 4, 1, 0, 2, 20, 1, 4, cuckooOfA()), []string{"capacity:8 ", "items:1 ", "buckets:4 ", "error_rate:0.00196 "}},
	{valueOf(cuckooName, 3, 2, 4, 1, cuckooOfA(), make([]byte, 8)), []string{"capacity:16 ", "sub_filters:2", "max_iterations:20"}},
	{valueOf(countMinName, 0, 2, 1, 7, littleEndian(uint32(7), uint32(0))), []string{"count:7 depth:1 width:2"}},
	{topKOf(1), []string{"decay:0.9", "k:3", "items:[b 7 a 3]"}},
	{valueOf("TDIS-TYPE", 0, 100.0, 1.0, 3.0, 610, 3, 0, 1, 3.0, 0.0, 1.0, 2.0, 3.0, 1.0, 1.0, 1.0), []string{"max:3 min:1 observations:3 p10:1 p50:2 p90:3", "[1 1 2 1 3 1]"}},
	{valueOf("TDIS-TYPE", 0, 100.0, 4.5, 4.5, 610, 0, 1, 0, 0.0, 1.0), []string{"observations:1 ", "p50:4.5", "centroids:[4.5 1]"}},
	{valueOf("TDIS-TYPE", 0, 100.0, math.MaxFloat64, -math.MaxFloat64, 610, 0, 0, 0, 0.0, 0.0), []string{"max:null min:null"}},
	{modulevalue.Series("k", "", ""), []string{"samples:[100 3 120 5]", "source_key:null", "encoding:compressed"}},
	{modulevalue.Series("k", "from", "to"), []string{"rules:[to avg 1000 0]", "source_key:from"}},
	{valueOf(seriesName, 0, "k", 15, 360, 1, "a", "b", 0, 3, 10, 1.0, 20, NaN, 30, 3.0), []string{"labels:[a b] samples:[20 nan 30 3]", "chunk_size:5760"}},
	{valueOf(seriesName, 5, "k", 0, 32, 1, 7, 0.5, 1, 6, 0, 0, 2, "lo", 10, 1, 0, 1.0, 1.0, "\x00", "n", 10, 5, 0, 1.0, 0, 1, 7, 1, 32, littleEndian(uint64(7), 0.5, [16]byte{})),
		[]string{"duplicate_policy:sum", "rules:[lo min 10 0 n count 10 0] samples:[7 0.5]"}},
	{valueOf("vectorset", 0, 2, 1, 16<<8, 2, "x", `{"a":1}`, make([]byte, 8), 2, 0, 0), []string{"dimensions:2 vectors:1", `elements:[x {"a":1}]`}},
}

func TestViews(t *testing.T) {
	for _, sample := range samples {
		name, version, _ := sample.value.Module()
		content, err := Decode(sample.value)
		if err != nil {
			t.Errorf("%s %d: %v", name, version, err)
			continue
		}
		got := strings.ReplaceAll(fmt.Sprint(shown(content)), "map[", " ")
		for _, want := range sample.shows {
			if !strings.Contains(got, want) {
				t.Errorf("%s %d lacks %s: %s", name, version, want, got)
			}
		}
	}
}

func TestWhatIsNotAsKnownStaysOpaque(t *testing.T) {
	for _, sample := range samples {
		name, version, _ := sample.value.Module()
		items := must(newReader(sample.value, 0)).items
		retagged := slices.Clone(items)
		retagged[0] = rdb.ModuleItem{IsText: !items[0].IsText}
		for how, v := range map[string]rdb.Value{
			"a newer version": must(rdb.NewModuleValue(name, 99, items)),
			"an item more":    must(rdb.NewModuleValue(name, version, append(items, rdb.ModuleItem{}))),
			"an item less":    must(rdb.NewModuleValue(name, version, items[:len(items)-1])),
			"another tag":     must(rdb.NewModuleValue(name, version, retagged)),
		} {
			if _, err := Decode(&v); !errors.Is(err, ErrOpaque) {
				t.Errorf("%s %d with %s: %v", name, version, how, err)
			}
			if !must(Same(&v, &v)) || must(Same(&v, sample.value)) {
				t.Errorf("%s %d with %s is not compared as it is stored", name, version, how)
			}
		}
	}
}

func TestFiltersFindWhatTheModuleAdded(t *testing.T) {
	for _, v := range []*rdb.Value{modulevalue.BloomOfA(), valueOf(cuckooName, 4, 1, 4, 1, 0, 2, 20, 1, 4, cuckooOfA())} {
		if filter := must(DecodeFilter(v)); !filter.Has([]byte("a")) || filter.Has([]byte("b")) {
			t.Errorf("%T answers wrongly", filter)
		}
	}
}

func TestErrorRateIsTheMeasuredOne(t *testing.T) {
	const probes = 50_000
	for _, filter := range []interface {
		Filter
		Add([]byte, Allocator) error
	}{must(NewBloom(0.1, 200, 2, unlimited)), must(NewCuckoo(512, StandardCuckoo, unlimited))} {
		for i := range 3000 {
			must(0, filter.Add(fmt.Append(nil, i), unlimited))
		}
		wrong := 0.0
		for i := range probes {
			if filter.Has(fmt.Append(nil, "x", i)) {
				wrong++
			}
		}
		if rate := filter.Load().ErrorRate; math.Abs(wrong/probes/rate-1) > 0.15 {
			t.Errorf("%T gives a rate of %v, and errs at %v", filter, rate, wrong/probes)
		}
	}
}

func TestSameComparesContent(t *testing.T) {
	document := modulevalue.JSON(`{"a":[-1,2],"b":1}`)
	for _, c := range []struct {
		a, b *rdb.Value
		same bool
	}{
		{document, valueOf(jsonName, 4, "\xa2\x61b\x01\x61a\xd8\x48\x42\xff\x02"), true},
		{document, modulevalue.JSON(`{"b":1.0, "a":[-1,20e-1]}`), true},
		{document, modulevalue.JSON(`{"a":[2,-1],"b":1}`), false},
		{document, modulevalue.JSON(`{"a":[-1,2],"b":"1"}`), false},
		{modulevalue.JSON(`0.20000000000000001`), modulevalue.JSON(`0.2`), true},
		{modulevalue.JSON(`9007199254740993`), modulevalue.JSON(`9007199254740992`), false},
		{modulevalue.JSON(`{"a":{}}`), modulevalue.JSON(`{"a":[]}`), false},
		{modulevalue.JSON(`{"a.b":1}`), modulevalue.JSON(`{"a":{"b":1}}`), false},
		{topKOf(1), topKOf(2), true},
		{modulevalue.Series("k", "", ""), valueOf(seriesName, 1, "other", 0, 9, 1, 0, 0, 2, 100, 3.0, 120, 5.0), true},
		{modulevalue.Series("k", "", ""), valueOf(seriesName, 1, "k", 0, 9, 1, 0, 0, 2, 100, 3.0, 120, 5.5), false},
		{modulevalue.Series("k", "", ""), modulevalue.Series("k", "", "to"), false},
	} {
		if must(Same(c.a, c.b)) != c.same {
			t.Errorf("%v and %v: want same to be %t", fmt.Sprint(shown(must(Decode(c.a)))), fmt.Sprint(shown(must(Decode(c.b)))), c.same)
		}
	}
}

func storedBytes(v rdb.Value) []byte {
	var stored bytes.Buffer
	must(v.WriteTo(&stored))
	return stored.Bytes()
}

func TestValuesAreWrittenAsTheModulesDo(t *testing.T) {
	bloom := must(NewBloom(0.01, 100, 2, unlimited))
	must(0, bloom.Add([]byte("a"), unlimited))
	wantSameItems(t, "the Bloom filter", modulevalue.BloomOfA(), bloom)
	series := modulevalue.Series("k", "", "")
	wantSameItems(t, "the series", series, must(Decode(series)).(Editable))
	if got := fmt.Sprintf("%x", storedBytes(*modulevalue.JSON(`"hello"`))); got != "8145e25238df912c0305072268656c6c6f2200" {
		t.Errorf("a document is stored as %s", got)
	}
}

func TestSeriesSurviveTheirChunks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		series := NewSeries([]byte("k"), SeriesSettings{ChunkSize: 48 + 8*uint64(round), Uncompressed: round%4 == 0})
		for time := uint64(0); series.Samples.Len() < 10*round; time += 1 + random.Uint64N(1<<random.UintN(50)) {
			series.Samples.Set(time, []float64{0, 1.5, NaN, random.NormFloat64(), math.Float64frombits(random.Uint64() >> random.UintN(64))}[random.IntN(5)])
		}
		if got := must(Decode(new(must(series.Encode())))); fmt.Sprint(shown(got)) != fmt.Sprint(shown(series)) {
			t.Fatalf("round %d: the samples have changed", round)
		}
	}
}

func TestSearchData(t *testing.T) {
	aux := func(v *rdb.Value) *rdb.Entry { return &rdb.Entry{Kind: rdb.KindModuleAux, Value: *v} }
	const want = `idx JSON [user:]: name TEXT WEIGHT 2 SORTABLE; tags TAG SEPARATOR "|" CASESENSITIVE;` +
		" face VECTOR HNSW TYPE FLOAT32 DIM 128 DISTANCE_METRIC COSINE M 16 EF_CONSTRUCTION 200 EF_RUNTIME 10;"
	if got := describe(must(Indexes(aux(modulevalue.SearchIndex())))); got != want {
		t.Errorf("got %s", got)
	}
	for _, v := range modulevalue.NoSearchIndex() {
		if !IsEmptySearchData(aux(v)) {
			t.Errorf("%x is taken for data", storedBytes(*v))
		}
	}
	for _, v := range []*rdb.Value{modulevalue.SearchIndex(), valueOf(indexesName, 99, 1, 0), valueOf(dictionariesName, 1, 2, 1, "d\x00", 0), valueOf("something", 1, 1, 0)} {
		if IsEmptySearchData(aux(v)) {
			t.Errorf("%x is taken for empty", storedBytes(*v))
		}
	}
}

// fuzzType decodes anything at all as a value of one type, and uses whatever comes out.
func fuzzType(f *testing.F, name string) {
	const idSize = 9
	for _, sample := range samples {
		if own, version, _ := sample.value.Module(); own == name {
			f.Add(uint8(version), storedBytes(*sample.value)[idSize:])
		}
	}
	f.Fuzz(func(t *testing.T, version uint8, items []byte) {
		v, err := rdb.NewValue(rdb.EncodingModule, append(storedBytes(*valueOf(name, int(version)))[:idSize], items...))
		if err != nil {
			return
		}
		_, _ = LinkedKeys(&v)
		content, err := Decode(&v)
		if err != nil {
			return
		}
		shown(content)
		if filter, ok := content.(Filter); ok {
			filter.Has(items)
		}
		if b, ok := content.(*Bloom); ok && !b.IsCurrent() {
			return
		} else if s, ok := content.(*Series); ok && (!s.IsCurrent() || s.HasRules()) {
			return
		}
		if editable, ok := content.(Editable); ok && !must(Same(&v, new(must(editable.Clone().Encode())))) {
			t.Error("the value changes when it is written")
		}
	})
}

func FuzzJSON(f *testing.F)       { fuzzType(f, jsonName) }
func FuzzBloom(f *testing.F)      { fuzzType(f, bloomName) }
func FuzzCuckoo(f *testing.F)     { fuzzType(f, cuckooName) }
func FuzzCountMin(f *testing.F)   { fuzzType(f, countMinName) }
func FuzzTopK(f *testing.F)       { fuzzType(f, "TopK-TYPE") }
func FuzzTDigest(f *testing.F)    { fuzzType(f, "TDIS-TYPE") }
func FuzzTimeSeries(f *testing.F) { fuzzType(f, seriesName) }
func FuzzVectorSet(f *testing.F)  { fuzzType(f, "vectorset") }

func FuzzSearchIndexes(f *testing.F) {
	for _, v := range append(modulevalue.NoSearchIndex(), modulevalue.SearchIndex()) {
		f.Add(storedBytes(*v))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := rdb.NewValue(rdb.EncodingModule, data)
		if err != nil {
			return
		}
		e := &rdb.Entry{Kind: rdb.KindModuleAux, Value: v}
		if indexes, _ := Indexes(e); len(indexes) > 0 && IsEmptySearchData(e) {
			t.Error("data with an index is taken for empty")
		}
	})
}

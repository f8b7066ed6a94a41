package tabular

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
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

func snapshot(path string) rdb.Source {
	return must(rdb.NewReader(bytes.NewReader(must(os.ReadFile(path)))))
}

func lines(text string) rdb.Source { return jsonl.NewReader(strings.NewReader(text), rdb.Targets()[0]) }

func writeCSV(t *testing.T, src rdb.Source, options jsonl.Options) string {
	out := bytes.NewBufferString(CSVHeader(options))
	if err := pipeline.Run(t.Context(), src, pipeline.EncodeTo(out, func(w io.Writer) *CSVEncoder { return NewCSVEncoder(w, options) })); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func writeParquet(t *testing.T, src rdb.Source, options jsonl.Options) ([]byte, error) {
	var out bytes.Buffer
	p := NewParquet(&out, options)
	err := errors.Join(pipeline.Run(t.Context(), src, p.Sink("shard.rdb")), p.Close())
	return out.Bytes(), err
}

// row holds the cells of one key by column, with "" for null.
type row = map[string]string

func csvRows(text string) (rows []row) {
	records := must(csv.NewReader(strings.NewReader(text)).ReadAll())
	for _, record := range records[1:] {
		cells := row{}
		for i, name := range records[0] {
			cells[name] = strings.TrimPrefix(record[i], "'")
		}
		if cells["db"] != "" {
			rows = append(rows, cells)
		}
	}
	return rows
}

func parquetRows(t *testing.T, file []byte, where string) (rows []row) {
	path := filepath.Join(t.TempDir(), "keys.parquet")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), testserver.DuckDB(t), "-json", "-c", "SELECT COLUMNS(*)::VARCHAR FROM '"+path+"' WHERE "+where).CombinedOutput()
	if err != nil || json.Unmarshal(out, &rows) != nil {
		t.Fatalf("DuckDB: %v: %.500s", err, out)
	}
	return rows
}

func decode(cell string) string {
	if encoded, ok := strings.CutPrefix(cell, "base64:"); ok {
		return string(must(base64.StdEncoding.DecodeString(encoded)))
	}
	return cell
}

func parse[T any](cell string) (v T) {
	if cell == "" {
		return v
	}
	err := json.Unmarshal([]byte(cell), &v)
	return must(v, err)
}

// checkRows holds whichever columns the rows have against a server's answers.
func checkRows(t *testing.T, rows []row, want *testserver.State, cluster *testserver.Server) {
	if len(rows) != len(want.Keys) {
		t.Errorf("%d rows for %d keys", len(rows), len(want.Keys))
	}
	for _, cells := range rows {
		key := want.Find(parse[int](cells["db"]), decode(cells["key"]))
		if key == nil || key.Type != cells["type"] || key.ExpiresAt != parse[int64](cells["expires_at_ms"]) {
			t.Fatalf("the row %.300q is not the key %.300v", cells, key)
		}
		if slot, ok := cells["slot"]; ok && slot != cluster.Do("CLUSTER", "KEYSLOT", string(key.Name)).Text {
			t.Errorf("%q is not in slot %s", key.Name, slot)
		}
		length := len(key.String) + len(key.List) + len(key.Set) + len(key.Hash) + len(key.ZSet)
		if elements, ok := cells["elements"]; ok && length > 0 && (elements != strconv.Itoa(length) || cells["memory_bytes"] != "7") {
			t.Errorf("%q has %d elements, not as in %.300q", key.Name, length, cells)
		}
		if _, ok := cells["value"]; ok && !sameValue(cells, key) {
			t.Errorf("the row %.300q does not hold %.300v", cells, key)
		}
	}
}

func sameValue(cells row, key *testserver.Key) bool {
	switch value := cells["value"]; key.Type {
	case "string":
		return decode(value) == string(key.String)
	case "list":
		return slices.EqualFunc(parse[[]string](value), key.List, func(a string, b testserver.Text) bool { return decode(a) == string(b) })
	case "hash":
		var fields []testserver.Field
		expiries := parse[map[string]int64](cells["field_expires_at_ms"])
		for name, text := range parse[row](value) {
			fields = append(fields, testserver.Field{Name: testserver.Text(decode(name)), Value: testserver.Text(decode(text)), ExpiresAt: expiries[name]})
		}
		slices.SortFunc(fields, func(a, b testserver.Field) int { return strings.Compare(string(a.Name), string(b.Name)) })
		return slices.Equal(fields, key.Hash)
	default:
		return json.Valid([]byte(value))
	}
}

func TestTablesHoldWhatTheServerDoes(t *testing.T) {
	server := testserver.Start(t, testserver.Redis88, testserver.Options{})
	server.DoAll(workload.Populate(testserver.Redis88, workload.All))
	server.Do("SET", "=1+1", strings.Repeat(`"é`, 500_000))
	server.Do("SET", "'{tag}\n", strings.Repeat("\xff", 1_100_000))
	saved, want := server.Save(), server.State()
	cluster := testserver.Start(t, testserver.Redis88, testserver.Options{TCP: true, Config: []string{"cluster-enabled yes"}})
	for _, noValues := range []bool{false, true} {
		options := jsonl.Options{NoValues: noValues, Source: "shard.rdb", NewEstimator: func() jsonl.Estimator {
			return func(*rdb.Entry) (int64, error) { return 7, nil }
		}}
		t.Run(fmt.Sprint("CSV, no values ", noValues), func(t *testing.T) {
			checkRows(t, csvRows(writeCSV(t, snapshot(saved), options)), want, cluster)
		})
		t.Run(fmt.Sprint("Parquet, no values ", noValues), func(t *testing.T) {
			rows := parquetRows(t, must(writeParquet(t, snapshot(saved), options)), "true")
			if _, hasValue := rows[0]["value"]; hasValue == noValues || rows[0]["source"] != "shard.rdb" {
				t.Errorf("the first row is %.300q", rows[0])
			}
			checkRows(t, rows, want, cluster)
		})
	}
}

func TestCellsStayText(t *testing.T) {
	for text, want := range map[string]string{
		`plain`: `plain`, ``: `""`, `-1.5`: `-1.5`, `a,"b"`: `"a,""b"""`, "a\nb": "\"a\nb\"", `a;b`: `"a;b"`,
		`=1+1`: `'=1+1`, `+1`: `'+1`, `-1+1`: `'-1+1`, `@SUM(A1)`: `'@SUM(A1)`, ` =1`: `"' =1"`, "\tx": "\"'\tx\"", `'a`: `''a`,
		"\r=1": `base64:DT0x`, "\x1b[2J": `base64:G1sySg==`, "\u202e": `base64:4oCu`,
	} {
		quoted := must(json.Marshal(text))
		got := writeCSV(t, lines(fmt.Sprintf(`{"key":%s,"type":"string","value":%[1]s}`, quoted)), jsonl.Options{})
		if _, got, _ = strings.Cut(got, "\n"); got != "0,"+want+",string,,false,,,"+want+",,\n" {
			t.Errorf("%q gave %q, want the cell %q", text, got, want)
		}
	}
}

func TestParquetIsTheSameOnAnyCoresAndCanBeFiltered(t *testing.T) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, `{"key":%d,"type":"list","value":[%q]}`, i, strings.Repeat("x", i%300))
	}
	text.WriteString(`{"key":"last","type":"string","value":"needle","expires_at_ms":5}`)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	one := must(writeParquet(t, lines(text.String()), jsonl.Options{}))
	runtime.GOMAXPROCS(8)
	if !bytes.Equal(one, must(writeParquet(t, lines(text.String()), jsonl.Options{}))) {
		t.Error("the files differ")
	}
	// A reader skips whatever the file's statistics rule out.
	if rows := parquetRows(t, one, "value = 'needle' AND key = 'last' AND expires_at_ms = 5 AND freq IS NULL"); len(rows) != 1 {
		t.Errorf("found %q", rows)
	}
}

func TestParquetRefusesAHugeValue(t *testing.T) {
	half := strings.Repeat("x", MaxParquetValue/2)
	for _, value := range []string{`"string","value":"x` + half + half + `"`, `"list","value":["` + half + `","` + half + `"]`} {
		line := `{"key":"huge","type":` + value + "}"
		_, err := writeParquet(t, lines(line), jsonl.Options{})
		if refusal, ok := errors.AsType[*rdb.UnsupportedError](err); !ok || string(refusal.Key) != "huge" {
			t.Errorf("%.20s: %v", value, err)
		}
	}
}

package tabular

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/rdb"
)

// Spark skips every page whose bounds rule out what it looks for.
func TestParquetColumnIndexBoundsEveryCell(t *testing.T) {
	var text strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&text, `{"key":"a long prefix that all share:%d","type":"string","value":"%c%s"}`, i*7919%6000, 'a'+rune(i)*180, strings.Repeat("x", i%300))
	}
	text.WriteString(`{"key":"h","db":3,"type":"hash","value":{"f":"v"},"field_expires_at_ms":{"f":5},"expires_at_ms":5,"freq":1}`)
	text.WriteString(`{"key":"","type":"string","value":""}`)
	written := must(writeParquet(t, jsonl.NewReader(strings.NewReader(text.String()), must(rdb.ParseTarget("redis-8.8"))), jsonl.Options{}))
	file := must(parquet.OpenFile(bytes.NewReader(written), int64(len(written))))
	for _, rowGroup := range file.RowGroups() {
		for _, chunk := range rowGroup.ColumnChunks() {
			name, index, pages := file.Schema().Columns()[chunk.Column()][0], must(chunk.ColumnIndex()), chunk.Pages()
			if name == "value" && index.NumPages() < 2 {
				t.Error("the test needs several pages")
			}
			for i := range index.NumPages() {
				page := must(pages.ReadPage())
				cells := make([]parquet.Value, page.NumValues())
				if n, err := page.Values().ReadValues(cells); n < len(cells) || err != nil && !errors.Is(err, io.EOF) {
					t.Fatal(n, err)
				}
				if index.NullCount(i) != page.NumNulls() || index.NullPage(i) != (page.NumNulls() == page.NumValues()) {
					t.Errorf("%s, page %d: the index is wrong about nulls", name, i)
				}
				for _, cell := range cells {
					if !cell.IsNull() && (chunk.Type().Compare(cell, index.MinValue(i)) < 0 || chunk.Type().Compare(cell, index.MaxValue(i)) > 0) {
						t.Fatalf("%s, page %d: %.40q is not from %q to %q", name, i, cell, index.MinValue(i), index.MaxValue(i))
					}
				}
			}
		}
	}
}

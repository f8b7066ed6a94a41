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

// Readers skip every row group whose bounds rule out what they look for.
func TestParquetBoundsHoldEveryCell(t *testing.T) {
	var text strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&text, `{"key":"a long prefix that all share:%d","type":"string","value":"%c%s"}`, i*7919%6000, 'a'+rune(i)*180, strings.Repeat("x", i%300))
	}
	text.WriteString(`{"key":"h","db":3,"type":"hash","value":{"f":"v"},"field_expires_at_ms":{"f":5},"expires_at_ms":5,"freq":1}`)
	text.WriteString(`{"key":"z","type":"string","value":""}`)
	written := must(writeParquet(t, jsonl.NewReader(strings.NewReader(text.String()), must(rdb.ParseTarget("redis-8.8"))), jsonl.Options{}))
	file := must(parquet.OpenFile(bytes.NewReader(written), int64(len(written))))
	for _, rowGroup := range file.RowGroups() {
		for _, chunk := range rowGroup.ColumnChunks() {
			name, pages := file.Schema().Columns()[chunk.Column()][0], chunk.Pages()
			least, greatest, bounded := chunk.(*parquet.FileColumnChunk).Bounds()
			var count, nulls, pageCount int64
			for page, err := pages.ReadPage(); !errors.Is(err, io.EOF); page, err = pages.ReadPage() {
				cells := make([]parquet.Value, must(page, err).NumValues())
				if n, err := page.Values().ReadValues(cells); n < len(cells) || err != nil && !errors.Is(err, io.EOF) {
					t.Fatal(n, err)
				}
				count, nulls, pageCount = count+page.NumValues(), nulls+page.NumNulls(), pageCount+1
				for _, cell := range cells {
					if bounded && !cell.IsNull() && (chunk.Type().Compare(cell, least) < 0 || chunk.Type().Compare(cell, greatest) > 0) {
						t.Fatalf("%s: %.40q is not from %q to %q", name, cell, least, greatest)
					}
				}
			}
			if count != 6002 || pageCount < 2 || nulls != chunk.(*parquet.FileColumnChunk).NullCount() {
				t.Errorf("%s has %d cells and %d nulls in %d pages", name, count, nulls, pageCount)
			}
			if wanted := nulls < count && name != "value" && name != "field_expires_at_ms"; bounded != wanted {
				t.Errorf("%s has bounds: %v", name, bounded)
			}
		}
	}
}

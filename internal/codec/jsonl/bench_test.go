package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/rdb"
)

// sampleLines is a cache's usual mix: strings that are themselves JSON, and small collections.
func sampleLines() string {
	var lines strings.Builder
	for i := range 200 {
		document := strings.Repeat(fmt.Sprintf(`{"id":%d,"name":"user %d","tags":["a","bc"]},`, i*7919, i), 2+i%8)
		fmt.Fprintf(&lines, `{"key":"page:%d","type":"string","value":%q}`+"\n", i, document)
		var fields, members []string
		for j := range 1 + i%40 {
			fields = append(fields, fmt.Sprintf(`"field%d":"value %d"`, j, i*j))
			members = append(members, fmt.Sprintf(`{"member":"player:%d","score":%v}`, j, float64(i*j)/4))
		}
		fmt.Fprintf(&lines, `{"key":"user:%d","type":"hash","value":{%s}}`+"\n", i, strings.Join(fields, ","))
		fmt.Fprintf(&lines, `{"key":"rank:%d","type":"zset","value":[%s]}`+"\n", i, strings.Join(members, ","))
	}
	return lines.String()
}

func BenchmarkEncoder(b *testing.B) {
	var batch rdb.Batch
	if err := NewReader(strings.NewReader(sampleLines()), rdb.Targets()[0]).ReadBatch(&batch); err != nil {
		b.Fatal(err)
	}
	var out bytes.Buffer
	enc := NewEncoder(&out, Options{})
	for b.Loop() {
		out.Reset()
		for i := range batch.Entries {
			if err := enc.Encode(&batch.Entries[i]); err != nil {
				b.Fatal(err)
			}
		}
		b.SetBytes(int64(must(&out, enc.Flush()).Len()))
	}
}

func BenchmarkReader(b *testing.B) {
	lines := sampleLines()
	b.SetBytes(int64(len(lines)))
	var batch rdb.Batch
	for b.Loop() {
		r := NewReader(strings.NewReader(lines), rdb.Targets()[0])
		for err := error(nil); err == nil; {
			if err = r.ReadBatch(&batch); err != nil && !errors.Is(err, io.EOF) {
				b.Fatal(err)
			}
		}
	}
}

package tabular

import "github.com/parquet-go/parquet-go"

// The Parquet library keeps the least and greatest cell of each page in memory until the file ends, which
// is too much for values. Told not to, it still writes a column index, and that says that every cell is
// empty, so readers skip the page. The types here give those columns bounds that hold for any text.

// withOpenBounds returns the options for a schema whose named columns have such bounds.
func withOpenBounds(schema *parquet.Schema, columns ...string) []parquet.WriterOption {
	var options []parquet.WriterOption
	root := group{schema, append([]parquet.Field{}, schema.Fields()...)}
	for _, name := range columns {
		if column, ok := schema.Lookup(name); ok {
			root.fields[column.ColumnIndex] = openField{root.fields[column.ColumnIndex]}
			options = append(options, parquet.SkipPageBounds(name))
		}
	}
	return append(options, parquet.NewSchema("keys", root))
}

type group struct {
	parquet.Node
	fields []parquet.Field
}

func (g group) Fields() []parquet.Field { return g.fields }

type openField struct{ parquet.Field }

func (f openField) Type() parquet.Type { return openType{f.Field.Type()} }

type openType struct{ parquet.Type }

func (t openType) NewColumnIndexer(sizeLimit int) parquet.ColumnIndexer {
	return openIndexer{t.Type.NewColumnIndexer(sizeLimit)}
}

type openIndexer struct{ parquet.ColumnIndexer }

func (i openIndexer) IndexPage(values, nulls int64, least, greatest parquet.Value) {
	if nulls < values {
		greatest = parquet.ByteArrayValue([]byte{0xff}) // no UTF-8 has this byte
	}
	i.ColumnIndexer.IndexPage(values, nulls, least, greatest)
}

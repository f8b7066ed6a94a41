package tabular

import (
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sys/cpu"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// MaxParquetValue is the most bytes in one cell. Writers and readers hold a cell whole, several times over.
const MaxParquetValue = 16 << 20

// The places of the columns. Without values, they end before valueColumn.
const (
	sourceColumn = iota
	dbColumn
	keyColumn
	typeColumn
	encodingColumn
	elementsColumn
	sizeColumn
	memoryColumn
	expiresAtColumn
	expiredColumn
	idleColumn
	freqColumn
	slotColumn
	valueColumn
	fieldExpiriesColumn
	metaColumn
)

// Parquet writes the keys of one source after another to a Parquet file.
type Parquet struct {
	file    *parquetFile
	options jsonl.Options
	// types and encodings have the place of each in its column's dictionary.
	types, encodings [256]int
	leftOut          int64
}

// NewParquet starts a file on out. It ignores options.Source: each sink has its own.
func NewParquet(out io.Writer, options jsonl.Options) *Parquet {
	columns := []column{
		sourceColumn:        {name: "source", kind: format.ByteArray},
		dbColumn:            {name: "db", kind: format.Int32},
		keyColumn:           {name: "key", kind: format.ByteArray},
		typeColumn:          {name: "type", kind: format.ByteArray},
		encodingColumn:      {name: "encoding", kind: format.ByteArray},
		elementsColumn:      {name: "elements", kind: format.Int64},
		sizeColumn:          {name: "size", kind: format.Int64},
		memoryColumn:        {name: "memory_bytes", kind: format.Int64, optional: true},
		expiresAtColumn:     {name: "expires_at_ms", kind: format.Int64, optional: true},
		expiredColumn:       {name: "expired", kind: format.Boolean},
		idleColumn:          {name: "idle_seconds", kind: format.Int64, optional: true},
		freqColumn:          {name: "freq", kind: format.Int32, optional: true},
		slotColumn:          {name: "slot", kind: format.Int32},
		valueColumn:         {name: "value", kind: format.ByteArray, unbounded: true},
		fieldExpiriesColumn: {name: "field_expires_at_ms", kind: format.ByteArray, optional: true, unbounded: true},
		metaColumn:          {name: "meta", kind: format.ByteArray, optional: true, unbounded: true},
	}
	if options.NoValues {
		columns = columns[:valueColumn]
	}
	p := &Parquet{options: options}
	for i := range p.encodings {
		if e := rdb.Encoding(i); e.String() != "" {
			p.types[e], p.encodings[e] = columns[typeColumn].index([]byte(e.Type().String())), columns[encodingColumn].index([]byte(e.String()))
		}
	}
	p.file = newParquetFile(out, columns)
	return p
}

// index returns the place of text in the column's dictionary, to which it may add it.
func (c *column) index(text []byte) int {
	if i := slices.IndexFunc(c.dictionary, func(known []byte) bool { return string(known) == string(text) }); i >= 0 {
		return i
	}
	c.dictionary = append(c.dictionary, text)
	return len(c.dictionary) - 1
}

// Sink returns a sink for the keys of the named source.
func (p *Parquet) Sink(source string) pipeline.Sink {
	p.file.awaitJobs(0) // or the number of cores would decide which row group has the new name
	index := p.file.columns[sourceColumn].index(appendText(nil, []byte(source)))
	return pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		w := &parquetWorker{Parquet: p, rows: p.file.newRows(), turn: turn, source: index, estimate: p.options.Estimator()}
		w.json = jsonl.NewEncoder(w, jsonl.Options{})
		return w
	})
}

// LeftOut counts the function libraries and module records, which have no key and so no row.
func (p *Parquet) LeftOut() int64 { return p.leftOut }

// Close ends the file. It does not close the underlying writer.
func (p *Parquet) Close() error { return p.file.close() }

type parquetWorker struct {
	*Parquet
	rows
	turn     *pipeline.Turn
	source   int
	estimate jsonl.Estimator
	json     *jsonl.Encoder // writes to the open cell

	open      *cells
	cellStart int // in open.texts
	keyless   int64

	_ cpu.CacheLinePad // or it shares a line with that of the next core
}

func (w *parquetWorker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		if e.Kind != rdb.KindAux {
			w.keyless++
		}
		return nil
	}
	w.count++
	if w.options.NoValues {
		return w.description(e)
	}
	if err := w.contents(e); err != nil {
		return err
	}
	if err := w.description(e); err != nil || len(w.columns[valueColumn].texts) <= flushAbove {
		return err
	}
	if err := w.turn.Wait(); err != nil {
		return err
	}
	return w.Commit()
}

// elements follows contents, whose count spares decompressing a packed value again.
func (w *parquetWorker) elements(v *rdb.Value) (int64, error) {
	if t := v.Type(); !w.options.NoValues && (t == rdb.TypeList || t == rdb.TypeSet || t == rdb.TypeSortedSet || t == rdb.TypeHash) {
		return w.json.Elements(), nil
	}
	return v.Len()
}

func (w *parquetWorker) description(e *rdb.Entry) error {
	elements, err := w.elements(&e.Value)
	var memory int64
	if err == nil && w.estimate != nil {
		memory, err = w.estimate(e)
	}
	c := (*[valueColumn]cells)(w.columns)
	c[sourceColumn].addIndex(w.source)
	c[dbColumn].addNumber(int64(e.DB))
	c[keyColumn].addText(e.Key)
	c[typeColumn].addIndex(w.types[e.Value.Encoding()])
	c[encodingColumn].addIndex(w.encodings[e.Value.Encoding()])
	c[elementsColumn].addNumber(elements)
	c[sizeColumn].addNumber(e.Value.Size())
	c[memoryColumn].addNumberIf(w.estimate != nil, memory)
	c[expiresAtColumn].addNumberIf(e.HasExpiry, e.ExpiresAt)
	c[expiredColumn].addNumber(oneIf(e.Expired(w.options.Now)))
	c[idleColumn].addNumberIf(e.HasIdle, idleSeconds(e))
	c[freqColumn].addNumberIf(e.HasFreq, int64(e.Freq))
	c[slotColumn].addNumber(int64(checksum.Slot(e.Key)))
	return err
}

func (w *parquetWorker) contents(e *rdb.Entry) (err error) {
	if e.Value.Type() == rdb.TypeString {
		err = e.Value.Elements(w.addString)
	} else {
		err = w.addJSON(valueColumn, w.json.EncodeValue, &e.Value)
	}
	hasExpiries := e.Value.Type() == rdb.TypeHash && w.json.SawFieldExpiries()
	w.columns[fieldExpiriesColumn].addPresence(hasExpiries)
	if err == nil && hasExpiries {
		err = w.addJSON(fieldExpiriesColumn, w.json.EncodeFieldExpiries, &e.Value)
	}
	w.columns[metaColumn].addPresence(len(e.Meta) > 0)
	if len(e.Meta) > 0 {
		w.columns[metaColumn].addText(e.Meta)
	}
	return err
}

func (w *parquetWorker) addString(el *rdb.Element) error {
	if err := w.admit(len(el.Data)); err != nil {
		return err
	}
	w.columns[valueColumn].addText(el.Data)
	return nil
}

func (w *parquetWorker) addJSON(column int, encode func(*rdb.Value) error, v *rdb.Value) error {
	w.open = &w.columns[column]
	w.cellStart = w.open.openText()
	if err := encode(v); err != nil {
		return err
	}
	err := w.json.Flush()
	w.open.closeText(w.cellStart)
	return err
}

// Write receives the JSON of the open cell.
func (w *parquetWorker) Write(p []byte) (int, error) {
	if err := w.admit(len(w.open.texts) - w.cellStart + len(p)); err != nil {
		return 0, err
	}
	w.open.texts = append(w.open.texts, p...)
	return len(p), nil
}

// admit enforces the limit on the size of a cell, and lets only one worker at a time hold a large one.
func (w *parquetWorker) admit(size int) error {
	switch {
	case size > MaxParquetValue:
		return &rdb.UnsupportedError{By: "a Parquet cell", What: fmt.Sprintf(
			"a value of more than %d MiB: leave the key out with --exclude, or use --no-values or JSON lines", MaxParquetValue>>20)}
	case size > flushAbove:
		return w.turn.Wait()
	}
	return nil
}

func (w *parquetWorker) Commit() error {
	w.leftOut, w.keyless = w.leftOut+w.keyless, 0
	return w.file.take(&w.rows)
}

func (c *cells) addText(text []byte) {
	start := c.openText()
	c.texts = appendText(c.texts, text)
	c.closeText(start)
}

// appendText appends text as valid UTF-8, which a column of strings must hold.
func appendText(dst, text []byte) []byte {
	if utf8.Valid(text) && !jsonl.HasBase64Prefix(text) {
		return append(dst, text...)
	}
	return base64.StdEncoding.AppendEncode(append(dst, jsonl.Base64Prefix...), text)
}

func idleSeconds(e *rdb.Entry) int64 { return int64(min(e.Idle, math.MaxInt64)) }

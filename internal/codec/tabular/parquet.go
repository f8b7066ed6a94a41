package tabular

import (
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

const (
	// MaxParquetValue is the most bytes in one cell. Writers and readers hold a cell whole, several times over.
	MaxParquetValue = 16 << 20
	// A row group stays in memory until it is complete.
	rowGroupBytes = 32 << 20
	rowGroupRows  = 1 << 18
)

// keyColumns and valueColumns only declare the schema. Put adds cells in the same order.
type keyColumns struct {
	Source      string `parquet:"source,dict"`
	DB          int32  `parquet:"db,dict"`
	Key         string `parquet:"key"`
	Type        string `parquet:"type,dict"`
	Encoding    string `parquet:"encoding,dict"`
	Elements    int64  `parquet:"elements"`
	Size        int64  `parquet:"size"`
	MemoryBytes *int64 `parquet:"memory_bytes"`
	ExpiresAt   *int64 `parquet:"expires_at_ms"`
	Expired     bool   `parquet:"expired"`
	IdleSeconds *int64 `parquet:"idle_seconds"`
	Freq        *int32 `parquet:"freq"`
	Slot        int32  `parquet:"slot"`
}

type valueColumns struct {
	keyColumns
	Value          string  `parquet:"value"`
	FieldExpiresAt *string `parquet:"field_expires_at_ms"`
	Meta           *string `parquet:"meta"`
}

// Parquet writes the keys of one source after another to a Parquet file.
type Parquet struct {
	writer  *parquet.GenericWriter[any] // takes rows of either schema
	options jsonl.Options
	grouped int // bytes in the open row group
	leftOut int64
}

// NewParquet starts a file on out. It ignores options.Source: each sink has its own.
func NewParquet(out io.Writer, options jsonl.Options) *Parquet {
	schema := parquet.SchemaOf(valueColumns{})
	if options.NoValues {
		schema = parquet.SchemaOf(keyColumns{})
	}
	return &Parquet{options: options, writer: parquet.NewGenericWriter[any](out, append(
		withOpenBounds(schema, "value", "field_expires_at_ms", "meta"),
		parquet.Compression(&parquet.Snappy),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), // the one that every reader has
		parquet.MaxRowsPerRowGroup(rowGroupRows),
		parquet.DataPageStatistics(false), // they repeat whole cells
	)...)}
}

// Sink returns a sink for the keys of the named source.
func (p *Parquet) Sink(source string) pipeline.Sink {
	return pipeline.SinkFunc(func(turn *pipeline.Turn) pipeline.Worker {
		w := &parquetWorker{file: p, turn: turn, source: appendText(nil, []byte(source)), estimate: p.options.Estimator()}
		w.json = jsonl.NewEncoder(w, jsonl.Options{})
		return w
	})
}

// LeftOut counts the function libraries and module records, which have no key and so no row.
func (p *Parquet) LeftOut() int64 { return p.leftOut }

// Close ends the file. It does not close the underlying writer.
func (p *Parquet) Close() error { return p.writer.Close() }

type parquetWorker struct {
	file     *Parquet
	turn     *pipeline.Turn
	source   []byte
	estimate jsonl.Estimator
	json     *jsonl.Encoder // writes to text

	rows     []parquet.Row
	cells    []parquet.Value
	text     []byte // of the cells; when it grows, earlier cells keep the old array
	rowStart int    // in cells
	cellText int    // where the open cell starts in text
	leftOut  int64
}

func (w *parquetWorker) Put(e *rdb.Entry) error {
	if e.Kind != rdb.KindKey {
		if e.Kind != rdb.KindAux {
			w.leftOut++
		}
		return nil
	}
	w.rowStart = len(w.cells)
	err := w.description(e)
	if err == nil && !w.file.options.NoValues {
		err = w.contents(e)
	}
	if err != nil {
		return err
	}
	w.rows = append(w.rows, w.cells[w.rowStart:])
	if len(w.text) <= flushAbove {
		return nil
	}
	if err := w.turn.Wait(); err != nil {
		return err
	}
	return w.Commit()
}

func (w *parquetWorker) description(e *rdb.Entry) error {
	elements, err := e.Value.Len()
	var memory int64
	if err == nil && w.estimate != nil {
		memory, err = w.estimate(e)
	}
	w.required(parquet.ByteArrayValue(w.source))
	w.required(parquet.Int32Value(int32(e.DB)))
	w.text = appendText(w.text, e.Key)
	w.required(w.endCell())
	w.text = append(w.text, e.Value.Type().String()...)
	w.required(w.endCell())
	w.text = append(w.text, e.Value.Encoding().String()...)
	w.required(w.endCell())
	w.required(parquet.Int64Value(elements))
	w.required(parquet.Int64Value(e.Value.Size()))
	w.optional(parquet.Int64Value(memory), w.estimate != nil)
	w.optional(parquet.Int64Value(e.ExpiresAt), e.HasExpiry)
	w.required(parquet.BooleanValue(e.Expired(w.file.options.Now)))
	w.optional(parquet.Int64Value(idleSeconds(e)), e.HasIdle)
	w.optional(parquet.Int32Value(int32(e.Freq)), e.HasFreq)
	w.required(parquet.Int32Value(int32(checksum.Slot(e.Key))))
	return err
}

func (w *parquetWorker) contents(e *rdb.Entry) error {
	var err error
	if e.Value.Type() == rdb.TypeString {
		err = e.Value.Elements(w.addString)
	} else if err = w.json.EncodeValue(&e.Value); err == nil {
		err = w.json.Flush()
	}
	w.required(w.endCell())
	hasExpiries := e.Value.Type() == rdb.TypeHash && w.json.SawFieldExpiries()
	if err == nil && hasExpiries {
		if err = w.json.EncodeFieldExpiries(&e.Value); err == nil {
			err = w.json.Flush()
		}
	}
	w.optional(w.endCell(), hasExpiries)
	w.text = appendText(w.text, e.Meta)
	w.optional(w.endCell(), len(e.Meta) > 0)
	return err
}

func (w *parquetWorker) addString(el *rdb.Element) error {
	if err := w.admit(len(el.Data)); err != nil {
		return err
	}
	w.text = appendText(w.text, el.Data)
	return nil
}

// Write receives the JSON of the open cell.
func (w *parquetWorker) Write(p []byte) (int, error) {
	if err := w.admit(len(p)); err != nil {
		return 0, err
	}
	w.text = append(w.text, p...)
	return len(p), nil
}

// admit enforces the limit, and lets only one worker at a time hold a large cell.
func (w *parquetWorker) admit(more int) error {
	switch size := len(w.text) - w.cellText + more; {
	case size > MaxParquetValue:
		return &rdb.UnsupportedError{By: "a Parquet cell", What: fmt.Sprintf(
			"a value of more than %d MiB: leave the key out with --exclude, or use --no-values or JSON lines", MaxParquetValue>>20)}
	case size > flushAbove:
		return w.turn.Wait()
	}
	return nil
}

func (w *parquetWorker) endCell() parquet.Value {
	cell := w.text[w.cellText:]
	w.cellText = len(w.text)
	return parquet.ByteArrayValue(cell)
}

func (w *parquetWorker) required(v parquet.Value) {
	w.cells = append(w.cells, v.Level(0, 0, len(w.cells)-w.rowStart))
}

func (w *parquetWorker) optional(v parquet.Value, present bool) {
	if present {
		w.cells = append(w.cells, v.Level(0, 1, len(w.cells)-w.rowStart))
	} else {
		w.required(parquet.NullValue())
	}
}

func (w *parquetWorker) Commit() error {
	p := w.file
	_, err := p.writer.WriteRows(w.rows)
	p.leftOut += w.leftOut
	if p.grouped += len(w.text); err == nil && p.grouped >= rowGroupBytes {
		p.grouped, err = 0, p.writer.Flush()
	}
	if cap(w.text) > 4*flushAbove {
		w.text, w.cells, w.rows = nil, nil, nil
	}
	w.rows, w.cells, w.text, w.cellText, w.leftOut = w.rows[:0], w.cells[:0], w.text[:0], 0, 0
	return err
}

// appendText appends text as valid UTF-8, which a column of strings must hold.
func appendText(dst, text []byte) []byte {
	if utf8.Valid(text) && !jsonl.HasBase64Prefix(text) {
		return append(dst, text...)
	}
	return base64.StdEncoding.AppendEncode(append(dst, jsonl.Base64Prefix...), text)
}

func idleSeconds(e *rdb.Entry) int64 { return int64(min(e.Idle, math.MaxInt64)) }

// Package dump writes the entries of one source after another as JSON lines, a JSON array, CSV or Parquet.
package dump

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/tabular"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options say what a dump holds.
type Options struct {
	// Format is "jsonl", "json", "csv" or "parquet".
	Format string
	// NoValues and Decode are as in [jsonl.Options].
	NoValues, Decode bool
	// NameSources says in each row where it came from.
	NameSources bool
	// Target is the server on which memory is estimated, if not that of each source.
	Target rdb.Target
}

// A Writer writes one dump, which needs at least one source.
type Writer struct {
	Options
	out     io.Writer
	started bool
	// At most one of these is set, by the format.
	array   *jsonl.ArrayWriter
	parquet *tabular.Parquet
}

// NewWriter returns a writer to out.
func NewWriter(out io.Writer, options Options) *Writer { return &Writer{Options: options, out: out} }

// Write adds the entries of a source, which run sends to a sink.
func (w *Writer) Write(data *source.Data, run func(pipeline.Sink) error) error {
	options := w.optionsFor(data)
	if err := w.start(options); err != nil {
		return err
	}
	switch w.Format {
	case "csv":
		return run(pipeline.EncodeTo(w.out, func(out io.Writer) *tabular.CSVEncoder { return tabular.NewCSVEncoder(out, options) }))
	case "parquet":
		return run(w.parquet.Sink(data.Path))
	}
	return run(pipeline.EncodeTo(w.out, func(out io.Writer) *jsonl.Encoder { return jsonl.NewEncoder(out, options) }))
}

func (w *Writer) start(options jsonl.Options) (err error) {
	switch {
	case w.started:
	case w.Format == "json":
		w.array = jsonl.NewArrayWriter(w.out)
		w.out = w.array
	case w.Format == "csv":
		_, err = io.WriteString(w.out, tabular.CSVHeader(options))
	case w.Format == "parquet":
		w.parquet = tabular.NewParquet(w.out, options)
	}
	w.started = true
	return err
}

func (w *Writer) optionsFor(data *source.Data) jsonl.Options {
	target := cmp.Or(w.Target, data.Target)
	options := jsonl.Options{Now: data.Now, NoValues: w.NoValues, Decode: w.Decode}
	if w.NameSources {
		options.Source = data.Path
	}
	if w.NoValues || w.Format == "parquet" {
		options.NewEstimator = func() jsonl.Estimator {
			estimator := memory.New(target)
			return func(e *rdb.Entry) (int64, error) {
				size, err := estimator.Estimate(e)
				return size.Bytes, err
			}
		}
	}
	return options
}

// MarkUnreplayed follows the Write of a source that lacks the effect of these search commands. It keeps JSON that
// could be converted back from passing for all of the data.
func (w *Writer) MarkUnreplayed(commands []string) error {
	if len(commands) == 0 || w.NoValues || !strings.HasPrefix(w.Format, "json") {
		return nil
	}
	return jsonl.WriteUnreplayed(w.out, commands)
}

// MarkFailed ends JSON that cannot be taken back with an object that says so, in place of Close.
func (w *Writer) MarkFailed(cause error) {
	if strings.HasPrefix(w.Format, "json") {
		_ = jsonl.WriteFailure(w.out, cause) // the first error matters more
	}
}

// Notes says what the format had no place for.
func (w *Writer) Notes() []string {
	if w.parquet == nil || w.parquet.LeftOut() == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Parquet has a row for each key, so it leaves out %s or module records.", display.Count(w.parquet.LeftOut(), "function library"))}
}

// Close ends the dump. It does not close the underlying writer.
func (w *Writer) Close() error {
	switch {
	case w.array != nil:
		return w.array.Close()
	case w.parquet != nil:
		return w.parquet.Close()
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/tabular"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
)

type dumper struct {
	*app
	read     *readFlags
	out      *destFlags
	changes  convertFlags
	format   string
	noValues bool
	decode   bool
}

func (a *app) dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump SOURCE...",
		Short: "Print keys and values as JSON, CSV, commands or Parquet",
		Long: `Print the keys and values of the sources, by default as one JSON object a line,
which "rdbtool convert" reads back with nothing lost. A dump that fails part way
ends in an object of type "error", which convert refuses.

Expired keys are shown, marked, unless you give --skip-expired. The format resp
is for a server, so it leaves them out unless you give --keep-expired.`,
		Example: `  rdbtool dump dump.rdb --match 'user:*'
  rdbtool dump appendonlydir --before flush -o before.jsonl.gz
  rdbtool dump dump.rdb --no-values --format csv -o keys.csv
  rdbtool dump dump.rdb --format resp | redis-cli --pipe
  rdbtool dump shard-*.rdb --no-values -o fleet.parquet`,
		Args: takes("SOURCE..."),
	}
	d := &dumper{app: a, read: a.addReadFlags(cmd), out: a.addOutputFlags(cmd, "write to `FILE`; .gz or .zst compresses")}
	choiceFlag(cmd.Flags(), &d.format, "format", "the `FORMAT`: jsonl, json, csv, resp or parquet (default: by FILE's name, or jsonl)",
		"jsonl", "json", "csv", "resp", "parquet")
	cmd.Flags().BoolVar(&d.noValues, "no-values", false, "give each value's size, encoding and memory, and not the value")
	cmd.Flags().BoolVar(&d.decode, "decode", false, "give JSON documents, filters, sketches and time series as plain JSON, which convert cannot read back")
	cmd.MarkFlagsMutuallyExclusive("no-values", "decode")
	d.changes.addTarget(cmd)
	d.out.addDatabases(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return untilPipeCloses(d.run(cmd.Context(), args)) }
	return cmd
}

var formatByExtension = map[string]string{".json": "json", ".csv": "csv", ".resp": "resp", ".aof": "resp", ".parquet": "parquet"}

func (d *dumper) run(ctx context.Context, paths []string) error {
	d.out.Path = cmp.Or(d.out.Path, dest.Stdout)
	extension, _ := storage.SplitName(d.out.Path)
	if extension == ".rdb" && d.format == "" {
		return usagef("dump writes text; to write an RDB, use rdbtool convert")
	}
	d.format = cmp.Or(d.format, formatByExtension[extension], "jsonl")
	if d.decode && !strings.HasPrefix(d.format, "json") {
		return usagef("--decode needs the format jsonl or json")
	}
	if d.format == "resp" {
		return d.commands(ctx, paths)
	}
	if d.changes.options.StripModules || d.changes.options.KeepModules {
		return usagef("--strip-modules and --keep-modules need --format resp; to leave out module values, select by --type")
	}
	if d.out.Path == dest.Stdout {
		if d.streamResults(); d.format == "parquet" {
			if err := d.refuseTerminal(); err != nil {
				return err
			}
		}
	}
	all, err := d.open(ctx, paths, source.Options{})
	if err != nil {
		return err
	}
	defer all.close()
	file, err := d.out.newFile(ctx, all)
	if err != nil {
		return err
	}
	return file.WriteFile(ctx, func(w io.Writer) error { return d.text(ctx, w, all) }, nil)
}

func (d *dumper) commands(ctx context.Context, paths []string) error {
	if d.noValues {
		return usagef("commands need their values: --no-values does not go with --format resp")
	}
	d.out.Form = dest.AOFFile
	_, stream, err := d.convert(ctx, paths, d.read, d.out, d.changes.with(d.read))
	if err == nil {
		d.say(append(stream.Tally.Notes(), dest.DatabasesAdvice(stream.Tally.HighestDB)...)...)
	}
	return err
}

func (d *dumper) text(ctx context.Context, w io.Writer, all sources) (err error) {
	var (
		parquet *tabular.Parquet
		finish  = func() error { return nil }
	)
	defer func() {
		if err != nil && d.out.Path == dest.Stdout && strings.HasPrefix(d.format, "json") {
			_ = jsonl.WriteFailure(w, err) // the first error matters more
		}
	}()
	for i, src := range all {
		data, err := d.read.loadShown(ctx, src)
		if err != nil {
			return err
		}
		options := d.options(data, len(all) > 1)
		if i == 0 {
			switch d.format {
			case "json":
				array := jsonl.NewArrayWriter(w)
				w, finish = array, array.Close
			case "csv":
				_, err = io.WriteString(w, tabular.CSVHeader(options))
			case "parquet":
				parquet = tabular.NewParquet(w, options)
				finish = parquet.Close
			}
		}
		sink := pipeline.EncodeTo(w, func(w io.Writer) *jsonl.Encoder { return jsonl.NewEncoder(w, options) })
		switch d.format {
		case "csv":
			sink = pipeline.EncodeTo(w, func(w io.Writer) *tabular.CSVEncoder { return tabular.NewCSVEncoder(w, options) })
		case "parquet":
			sink = parquet.Sink(src.Path)
		}
		if err := cmp.Or(err, d.read.show(ctx, data, sink)); err != nil {
			return err
		}
	}
	if parquet != nil && parquet.LeftOut() > 0 {
		d.say(fmt.Sprintf("Parquet has a row for each key, so it leaves out %s or module records.", display.Count(parquet.LeftOut(), "function library")))
	}
	return finish()
}

func (d *dumper) options(data *source.Data, several bool) jsonl.Options {
	target := cmp.Or(d.changes.options.Target, data.Target)
	options := jsonl.Options{Now: data.Now, NoValues: d.noValues, Decode: d.decode}
	if several {
		options.Source = data.Path
	}
	if d.noValues || d.format == "parquet" {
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

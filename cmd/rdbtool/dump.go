package main

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/dump"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
)

type dumper struct {
	*app
	read    *readFlags
	out     *destFlags
	changes convertFlags
	options dump.Options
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
	choiceFlag(cmd.Flags(), &d.options.Format, "format", "the `FORMAT`: jsonl, json, csv, resp or parquet (default: by FILE's name, or jsonl)",
		"jsonl", "json", "csv", "resp", "parquet")
	cmd.Flags().BoolVar(&d.options.NoValues, "no-values", false, "give each value's size, encoding and memory, and not the value")
	cmd.Flags().BoolVar(&d.options.Decode, "decode", false, "give JSON documents, filters, sketches and time series as plain JSON, which convert cannot read back")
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
	if extension == ".rdb" && d.options.Format == "" {
		return usagef("dump writes text; to write an RDB, use rdbtool convert")
	}
	d.options.Format = cmp.Or(d.options.Format, formatByExtension[extension], "jsonl")
	if d.options.Decode && !strings.HasPrefix(d.options.Format, "json") {
		return usagef("--decode needs the format jsonl or json")
	}
	if d.options.Format == "resp" {
		return d.commands(ctx, paths)
	}
	if d.changes.options.StripModules || d.changes.options.KeepModules {
		return usagef("--strip-modules and --keep-modules need --format resp; to leave out module values, select by --type")
	}
	if d.out.Path == dest.Stdout {
		d.streamResults()
		if d.options.Format == "parquet" {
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
	d.options.Target, d.options.NameSources = d.changes.options.Target, len(all) > 1
	return file.WriteFile(ctx, func(w io.Writer) error { return d.text(ctx, w, all) }, nil)
}

func (d *dumper) commands(ctx context.Context, paths []string) error {
	if d.options.NoValues {
		return usagef("commands need their values: --no-values does not go with --format resp")
	}
	d.out.Form = dest.AOFFile
	_, stream, err := d.convert(ctx, paths, d.read, d.out, d.changes.with(d.read))
	if err == nil {
		d.say(append(stream.Tally.Notes(), dest.DatabasesAdvice(stream.Tally.HighestDB)...)...)
	}
	return err
}

func (d *dumper) text(ctx context.Context, out io.Writer, all sources) error {
	w := dump.NewWriter(out, d.options)
	for _, src := range all {
		data, unreplayed, err := d.read.loadShownWhole(ctx, src)
		if err == nil {
			err = w.Write(data, func(sink pipeline.Sink) error { return d.read.show(ctx, data, sink) })
		}
		if err == nil {
			err = w.MarkUnreplayed(unreplayed)
		}
		if err != nil {
			if d.out.Path == dest.Stdout {
				w.MarkFailed(err)
			}
			return err
		}
	}
	d.say(w.Notes()...)
	return w.Close()
}

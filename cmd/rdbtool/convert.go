package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
)

func (a *app) convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert SOURCE... -o DEST",
		Short: "Convert between forms, versions and forks, or merge sources",
		Long: `Write the data of one or more sources as an RDB (x.rdb), one file of
commands (x.aof) or an AOF directory (x/). DEST appears whole or not at all.

The source's version and fork are kept unless you give --target. Expired keys
are left out. Data that the target cannot hold stops the run, and is listed.`,
		Example: `  rdbtool convert appendonlydir -o dump.rdb
  rdbtool convert dump.rdb -o appendonlydir/
  rdbtool convert dump.rdb --target valkey-9.0 -o valkey.rdb
  rdbtool convert shard-*.rdb -o all.rdb.zst
  rdbtool convert old-backup.rdb --ttl-shift 30d --ttl-jitter 1h -o warm.rdb`,
		Args: takes("SOURCE..."),
	}
	read, out, changes := a.addReadFlags(cmd), a.addDestFlags(cmd), new(convertFlags)
	changes.addTarget(cmd)
	changes.addOnConflict(cmd)
	changes.addAdjustments(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := out.checkName(); err != nil {
			return err
		}
		d, stream, err := a.convert(cmd.Context(), args, read, out, changes.with(read))
		if err == nil {
			a.say(d.Summary(stream)...)
		}
		return err
	}
	return cmd
}

func (a *app) convert(ctx context.Context, paths []string, read *readFlags, out *destFlags, options convert.Options) (*dest.Dest, *convert.Stream, error) {
	looksFirst := out.Path == dest.Stdout && (options.Target != rdb.Target{} || len(paths) > 1)
	all, err := a.open(ctx, paths, source.Options{
		NeedAllFiles: true, Rereads: looksFirst || options.OnConflict != "", MayGuess: out.Path != dest.Stdout && len(paths) == 1,
	})
	if err != nil {
		return nil, nil, err
	}
	defer all.close()
	d, err := out.newDest(ctx, all)
	if err != nil {
		return nil, nil, err
	}
	data, err := read.loadFor(ctx, d.Shape(), options, all...)
	if err != nil {
		return nil, nil, err
	}
	stream, err := d.Convert(ctx, data, options)
	if err == nil {
		return d, stream, nil
	}
	if err := data[0].Reconsider(ctx, err); err != nil {
		return nil, nil, all.about(err)
	}
	if d, err = out.newDest(ctx, all); err != nil {
		return nil, nil, err
	}
	stream, err = d.Convert(ctx, data, options)
	return d, stream, all.about(err)
}

package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/dataset/split/twemproxy"
	"github.com/rdbtool/rdbtool/internal/storage"
)

func (a *app) splitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "split SOURCE... -o DIR (--shards N | --nodes FILE | --twemproxy CONFIG)",
		Short: "Write one RDB for each shard of a cluster",
		Long: `Share the keys of one or more sources out by hash slot, with hash tags, and
write one RDB for each primary. DIR appears whole or not at all.

--shards gives each shard the slots that "redis-cli --cluster create" would.
--nodes takes them from a cluster that exists. Functions go to every shard.
--twemproxy writes an RDB for each server of a pool, placed as that proxy would.`,
		Example: `  rdbtool split dump.rdb --shards 3 -o shards
  redis-cli -h node1 cluster nodes > nodes.txt
  rdbtool split dump.rdb --nodes nodes.txt -o shards
  rdbtool split old-*.rdb --shards 6 --target valkey-9.0 -o resharded
  rdbtool split dump.rdb --twemproxy nutcracker.yml --pool sessions -o servers`,
		Args: takes("SOURCE..."),
	}
	read, out, changes := a.addReadFlags(cmd), a.addOutputFlags(cmd, "write the RDBs to the new directory `DIR`"), new(convertFlags)
	out.addEncoding(cmd)
	cmd.Flags().Lookup("force").Usage = "use DIR although it exists, if it is empty or holds only an AOF"
	changes.addTarget(cmd)
	changes.addOnConflict(cmd)
	changes.addAdjustments(cmd)
	shards := cmd.Flags().Int("shards", 0, "share the slots evenly among `N` shards")
	nodes := cmd.Flags().String("nodes", "", "take the slots from `FILE`: a nodes.conf or the output of CLUSTER NODES")
	proxy := cmd.Flags().String("twemproxy", "", "place the keys on the servers of the twemproxy that this `CONFIG` file sets up")
	pool := cmd.Flags().String("pool", "", "with --twemproxy, use the pool of this `NAME`, if there are several")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object for each shard")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case out.Path == "" || out.Path == dest.Stdout:
			return usagef("give a directory with -o DIR")
		case *proxy != "" && (cmd.Flags().Changed("shards") || *nodes != ""):
			return usagef("give only one of --shards, --nodes and --twemproxy")
		case *proxy == "" && *pool != "":
			return usagef("--pool needs --twemproxy")
		case *proxy == "" && cmd.Flags().Changed("shards") == (*nodes != ""):
			return usagef("give either --shards N or --nodes FILE, or else --twemproxy CONFIG")
		}
		var layout *split.Layout
		var err error
		if *proxy != "" {
			layout, err = readPool(*proxy, *pool)
		} else {
			layout, err = readLayout(*shards, *nodes)
		}
		if err != nil {
			return err
		}
		stream, err := a.split(cmd.Context(), args, read, out, changes.with(read), layout)
		if err != nil {
			return err
		}
		a.say(layout.Summary(stream, out.Path)...)
		return untilPipeCloses(a.printShards(layout, *asJSON))
	}
	return cmd
}

func readLayout(shards int, nodesPath string) (*split.Layout, error) {
	if nodesPath == "" {
		layout, err := split.Even(shards)
		if err != nil {
			return nil, usageError{err}
		}
		return layout, nil
	}
	file, err := fsys.Disk{}.Open(nodesPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	layout, err := split.ParseNodes(file)
	if err != nil {
		return nil, usagef("--nodes %q: %w", nodesPath, err)
	}
	return layout, nil
}

func (a *app) split(ctx context.Context, paths []string, read *readFlags, out *destFlags, options convert.Options, layout *split.Layout) (*convert.Stream, error) {
	all, err := a.open(ctx, paths, source.Options{NeedAllFiles: true, Rereads: options.OnConflict != ""})
	if err != nil {
		return nil, err
	}
	defer all.close()
	out.Sources = source.FilesOf(all)
	dir, err := storage.NewDir(ctx, out.Place)
	if err != nil {
		return nil, err
	}
	data, err := read.load(ctx, all...)
	if err != nil {
		return nil, err
	}
	stream, err := convert.New(data, options, convert.Shape{})
	if err != nil {
		return nil, all.about(err)
	}
	return stream, all.about(dir.WriteDir(ctx, func(folder storage.Folder) error {
		return layout.WriteListed(ctx, folder, stream, out.RDBOptions(stream))
	}, nil))
}

func (a *app) printShards(layout *split.Layout, asJSON bool) error {
	if !asJSON {
		return layout.WriteTable(a.stdout)
	}
	for _, shard := range layout.Shards {
		if err := printJSON(a.stdout, shard); err != nil {
			return err
		}
	}
	return nil
}

func readPool(path, name string) (*split.Layout, error) {
	file, err := fsys.Disk{}.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	var layout *split.Layout
	pool, err := twemproxy.Parse(file, name)
	if err == nil {
		layout, err = split.OfPool(pool)
	}
	if errors.Is(err, twemproxy.ErrWhichPool) {
		return nil, usagef("--twemproxy %q: with --pool, %w", path, err)
	} else if err != nil {
		return nil, usagef("--twemproxy %q: %w", path, err)
	}
	return layout, nil
}

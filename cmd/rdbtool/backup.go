package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/units"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/server/backup"
	"github.com/rdbtool/rdbtool/internal/server/backupjob"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/rdb"
)

func (a *app) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup URL -o DEST",
		Short: "Copy a live server, once or continuously",
		Long: `Take an RDB of a live server as a replica does, verify it, and publish it as
DEST. A cluster gives a directory with an RDB for each shard, which every
command takes as one source.

A server with repl-diskless-sync no overwrites its own dump.rdb to send it: after
a flush, copy that file first. --force keeps the previous backup beside the new
one if that has under half its keys. --scan cannot get module aux data, such as
search indexes.

{time} in DEST becomes the time of the backup. --keep N then removes all but the
last N of that pattern, but none whose successor has under half its keys.

With --follow, stay attached and keep an AOF with timestamps in the directory
DEST, until SIGINT, SIGTERM or SIGHUP. --until and --undo-flush then work even
for a server that has no AOF. The same command goes on where it stopped.

` + urlHelp,
		Example: `  rdbtool backup redis://db:6379 -o nightly.rdb
  rdbtool backup redis://db:6379 -o 's3://backups/db-{time}.rdb.zst' --keep 14
  rdbtool backup rediss://backup@db:6380 --cacert ca.pem --scan -o hosted.rdb.zst
  rdbtool backup redis://node1:7000 -o shards/ --from-replicas --compress zstd
  rdbtool backup redis+sentinel://sentinel:26379/main -o backup/ --follow --keep-for 7d`,
		Args: takes("URL"),
	}
	connection := addConnectionFlags(cmd, "")
	out := a.addOutputFlags(cmd, "write to `DEST`: x.rdb, x.aof or the directory x/; .gz or .zst compresses")
	out.addForm(cmd)
	scan := cmd.Flags().Bool("scan", false, "use SCAN and DUMP, where replication is forbidden; gives no single moment")
	var scanOptions backup.ScanOptions
	cmd.Flags().BoolVar(&scanOptions.AllowEviction, "allow-eviction", false, "go on although the server has no room under its maxmemory, and evicts keys or rejects writes")
	cmd.Flags().BoolVar(&scanOptions.AllowLoss, "allow-loss", false, "with --scan, go on without module data that DUMP does not give, such as search indexes")
	follow := cmd.Flags().Bool("follow", false, "stay attached, and append every write to an AOF")
	cmd.MarkFlagsMutuallyExclusive("scan", "follow")
	job := jobFlags{read: readFlags{app: a}}
	cmd.Flags().BoolVar(&job.fromReplicas, "from-replicas", false, fromReplicasUsage)
	choiceFlag(cmd.Flags(), &job.compress, "compress", "compress the RDBs of a cluster's shards with this `FORMAT`: gzip or zstd", "gzip", "zstd")
	cmd.MarkFlagsMutuallyExclusive("compress", "follow")
	job.read.addSelection(cmd)
	job.series.add(cmd)
	followFlags, options := newFollowFlags()
	addMaxMemory(cmd)
	metricsAddr := addMetricsFlag(followFlags)
	cmd.Flags().AddFlagSet(followFlags)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint, err := connection.endpoint(args[0])
		if err != nil {
			return err
		}
		if !*scan && scanOptions.AllowLoss {
			return usagef("--allow-loss needs --scan")
		}
		if err := job.series.check(out.Path, *follow); err != nil {
			return err
		}
		if *follow && !job.read.selection.IsZero() {
			return usagef("a follower keeps every write, so select the keys when you read its directory")
		}
		if *follow {
			options.AllowEviction, options.FromReplicas = scanOptions.AllowEviction, job.fromReplicas
			return a.follow(cmd.Context(), endpoint, out, *options, *metricsAddr)
		}
		followFlags.VisitAll(func(f *pflag.Flag) {
			if f.Changed {
				err = usagef("--%s needs --follow", f.Name)
			}
		})
		if err != nil {
			return err
		}
		return a.backUp(cmd.Context(), endpoint, out, *scan, scanOptions, &job)
	}
	return cmd
}

// jobFlags say where one backup is read from, and what it holds.
type jobFlags struct {
	read         readFlags
	fromReplicas bool
	compress     string
	series       seriesFlags
}

func (f *jobFlags) applyTo(job *backup.Job) error {
	if f.compress != "" && !job.InCluster() {
		return usagef("--compress is for the shards of a cluster; end the name of one file in .gz or .zst")
	}
	job.Selection, job.FromReplicas = f.read.selection, f.fromReplicas
	job.ShardCompression = map[string]string{"gzip": ".gz", "zstd": ".zst"}[f.compress]
	return nil
}

func newFollowFlags() (*pflag.FlagSet, *backup.FollowOptions) {
	flags := pflag.NewFlagSet("follow", pflag.ContinueOnError)
	o := &backup.FollowOptions{Fsync: aof.FsyncEverySec, KeepFor: 24 * time.Hour}
	parsedFlag(flags, &o.Fsync, "fsync", "sync the AOF by this `POLICY`: always, everysec or no (default everysec)", aof.ParseFsyncPolicy)
	listFlag(flags, &o.Save, "save", "keep dump.rdb beside the AOF by these `RULES` of seconds and changes, such as \"900 1 300 10\"", rdb.ParseSaveRules)
	parsedFlag(flags, &o.RewritePercentage, "auto-aof-rewrite-percentage", "rewrite the AOF when it has grown by this `PERCENT`; 0 for never (default 100)", parseGrowth)
	flags.Func("auto-aof-rewrite-min-size", "rewrite no AOF under this `SIZE` (default 64mb)", func(text string) error {
		size, err := units.Size(text)
		o.RewriteMinSize = max(size, 1) // zero would mean the default
		return err
	})
	parsedFlag(flags, &o.KeepFor, "keep-for", "keep an older generation for this `DURATION` after its end (default 24h)", durationFrom(0, "the time cannot be negative"))
	flags.BoolVar(&o.CountAsReplica, "count-as-replica", false, "follow a primary although its min-replicas-to-write will count this backup")
	return flags, o
}

// parseGrowth reads a percentage as the servers do, where 0 turns rewrites off.
func parseGrowth(text string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(text, "%"), 10, 31)
	switch {
	case err != nil:
		return 0, errors.New("give a whole number from 0 up")
	case n == 0:
		return -1, nil
	}
	return int(n), nil
}

// needDirectory refuses a DEST that is named as a file.
func (f *destFlags) needDirectory(why string) error {
	if f.Path == "" {
		return usagef("-o DEST is missing")
	}
	if form, _ := dest.FormOf(f.Path, f.Form); f.Path == dest.Stdout || form == dest.RDB || form == dest.AOFFile {
		return usagef("%s: give -o a directory, such as backup/", why)
	}
	return nil
}

func (a *app) follow(ctx context.Context, endpoint *live.Endpoint, out *destFlags, options backup.FollowOptions, metricsAddr string) error {
	if err := out.needDirectory("--follow keeps an AOF in several files"); err != nil {
		return err
	}
	registry, stop, err := a.serveMetrics(metricsAddr)
	if err != nil {
		return err
	}
	defer stop()
	options.Force, options.Report, options.Metrics = out.Force, a.sayWithTime, registry
	err = backup.Follow(ctx, endpoint, out.Path, options)
	switch {
	case err == nil:
		options.Report(fmt.Sprintf("stopped; all that arrived is on the disk in %q", out.Path))
	case ctx.Err() != nil && !errors.Is(err, context.Canceled):
		options.Report(fmt.Sprintf("stopping failed: %v", err))
	}
	return err
}

func (a *app) backUp(ctx context.Context, endpoint *live.Endpoint, out *destFlags, scan bool, options backup.ScanOptions, flags *jobFlags) error {
	if err := out.checkName(); err != nil {
		return err
	}
	job, err := backup.NewJob(ctx, endpoint)
	if err != nil {
		return err
	}
	if err := flags.applyTo(job); err != nil {
		return err
	}
	job.Scan, job.ScanOptions, job.OnReceive = scan, options, a.console.Advance
	job.Report = func(line string) { a.say(line) }
	if job.InCluster() {
		err = out.needDirectory("the server is part of a cluster, which gives an RDB for each shard")
	} else if out.Path == dest.Stdout {
		err = a.refuseTerminal()
	}
	if err != nil {
		return err
	}
	end := a.console.Begin("Receiving", 0)
	report, err := backupjob.Write(ctx, job, out.Options, flags.series.keep)
	end()
	if flags.series.asJSON && len(report.Files) > 0 {
		return cmp.Or(err, printJSON(a.stdout, report))
	}
	a.say(report.Lines()...)
	return err
}

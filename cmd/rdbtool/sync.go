package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/pipeline/duplicate"
	"github.com/rdbtool/rdbtool/internal/pipeline/prepare"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/migrate"
	"github.com/rdbtool/rdbtool/internal/server/replica"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/rdb"
)

func (a *app) syncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync SOURCE_URL TARGET_URL",
		Short: "Move a live server to another version, fork or cluster",
		Long: `Copy the data of a running server or cluster to another, and then apply its
writes until SIGINT, SIGTERM or SIGHUP. The same command goes on where it
stopped, with no write lost or doubled, or else copies again.

The target is not ready for clients until a run with --cutover or --once exits
with 0: so that no key expires early, its TTLs lie far in the future till then.
--cutover catches up, makes the source refuse writes, sets the real TTLs,
compares the numbers of keys, and prints the command that lifts the fence.

A flush of the source, or a write that the target cannot repeat exactly, stops
the run with exit 1. Data waits for the target in TMPDIR.

` + urlHelp,
		Example: `  rdbtool sync redis://old:6379 redis://new:6379
  rdbtool sync redis://old:6379 redis://new:6379 --cutover
  rdbtool sync redis+sentinel://sentinel:26379/main rediss://node-1:7000 --target-cacert ca.pem --db 0
  rdbtool sync redis://app:6379 redis://shared:6379 --rename-prefix =app: --on-conflict skip --once`,
		Args: takes("SOURCE_URL", "TARGET_URL"),
	}
	read, changes := &readFlags{app: a}, new(convertFlags)
	read.addNames(cmd)
	changes.addRenaming(cmd)
	source, target := addConnectionFlags(cmd, "source"), addConnectionFlags(cmd, "target")
	var o migrate.Options
	flags := cmd.Flags()
	conflictFlag(flags, &o.OnConflict, "`WHAT` to do with a key that the target has: replace, skip or fail (the default: it must be empty)", restore.Replace, restore.Skip)
	parsedFlag(flags, &o.Rate, "rate", "copy no more than this `RATE` a second: keys, such as 5000, or bytes, such as 20mb", restore.ParseRate)
	flags.BoolVar(&o.KeepModules, "keep-modules", false, "the target has the modules, so keep their data")
	flags.BoolVar(&o.PassFlush, "pass-flush", false, "let the target lose the keys that the source loses in a flush or a restart")
	flags.BoolVar(&o.CountAsReplica, "count-as-replica", false, "follow a source although its min-replicas-to-write will count this sync")
	flags.BoolVar(&o.AllowEviction, "allow-eviction", false, "go on although the source must evict keys to make room for a replication backlog")
	flags.BoolVar(&o.Once, "once", false, "end after the copy, with real TTLs")
	flags.BoolVar(&o.Cutover, "cutover", false, "catch up, fence the source, and make the target ready for clients")
	flags.BoolVar(&o.NoFence, "no-fence", false, "with --cutover: you have stopped the source's writers, so leave its settings alone")
	flags.BoolVar(&o.WithoutSource, "without-source", false, "with --cutover: the source has died, so make the target ready with what it has")
	flags.BoolVar(&o.AllowUnproven, "allow-loss", false, "with --without-source: accept a target that may hold only a part of the data")
	metricsAddr := addMetricsFlag(flags)
	cmd.MarkFlagsMutuallyExclusive("once", "cutover")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case (o.NoFence || o.WithoutSource) && !o.Cutover:
			return usagef("--no-fence and --without-source need --cutover")
		case o.AllowUnproven && !o.WithoutSource:
			return usagef("--allow-loss needs --without-source: a sync leaves nothing out, so use --exclude for keys that the target cannot hold")
		}
		from, err := source.endpoint(args[0])
		if err != nil {
			return err
		}
		to, err := target.endpoint(args[1])
		if err != nil {
			return err
		}
		o.Selection, o.Adjustments = read.selection, changes.options.Adjustments
		return a.sync(cmd.Context(), from, to, o, *metricsAddr)
	}
	return cmd
}

func (a *app) sync(ctx context.Context, source, target *live.Endpoint, o migrate.Options, metricsAddr string) error {
	registry, stop, err := a.serveMetrics(metricsAddr)
	if err != nil {
		return err
	}
	defer stop()
	o.Report, o.Metrics = a.sayWithTime, registry
	result, err := migrate.Run(ctx, source, target, o)
	if err != nil && ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) && !errors.Is(err, context.Canceled) {
		a.sayWithTime(fmt.Sprintf("stopping failed: %v", err))
	}
	switch keys := display.Count(result.Keys, "key"); {
	case err != nil && (result.Unfinished || ctx.Err() != nil):
		a.say("The target is not ready for clients: it may lack writes, and its TTLs are not the real ones until a run with --cutover is done.")
	case err != nil:
	case o.Once:
		a.say(fmt.Sprintf("Copied %s. The target is ready for clients, and gets no later write of the source.", keys))
	case o.AllowUnproven:
		a.say(fmt.Sprintf("The target is ready for clients, with %s. It may hold only a part of the data, or of a transaction.", keys))
	case o.WithoutSource:
		a.say(fmt.Sprintf("The target is ready for clients, with %s. It lacks the writes that had not reached it.", keys))
	default:
		a.say(fmt.Sprintf("The target is ready for clients: both sides have %s.", keys))
	}
	if err == nil && result.Skipped > 0 {
		a.say(fmt.Sprintf("Skipped %s for which the target has its own.", display.Count(result.Skipped, "key")))
	}
	if result.Fence != nil {
		a.say("The source refuses writes. To lift that fence, add your login to this:")
		_, _ = fmt.Fprintln(a.stdout, strings.Join(result.Fence.ShellLines(), "\n")) // standard error has shown it before
	}
	return err
}

// syncAdvice comes before all other, which would name flags that sync lacks.
func (f failure) syncAdvice() string {
	if f.cmd.Name() != "sync" {
		return ""
	}
	refusal, _ := errors.AsType[*restore.RefusalError](f.err)
	switch err := f.err; {
	case errors.Is(err, migrate.ErrNotEmpty):
		return "To keep its keys where both sides have one, add --on-conflict skip. To overwrite them, add --on-conflict replace."
	case errors.Is(err, migrate.ErrOtherSync):
		return "Stop that one first. If its machine has died, try again in 15 seconds."
	case errors.Is(err, migrate.ErrOtherState):
		return "To go on with it, give the same source and flags. To start anew, empty the target, or end it with its own flags and --cutover --without-source --allow-loss."
	case errors.Is(err, migrate.ErrFlush):
		return "If that was meant, add --pass-flush. To move clients to the data from before it, add --cutover --without-source."
	case errors.Is(err, migrate.ErrConflict):
		return "To overwrite the target's, use --on-conflict replace. Or rename or remove it there. The next run copies again."
	case errors.Is(err, migrate.ErrOtherWriter):
		return "Keep clients off the target until the cut-over is done. The next run copies again, which undoes their writes to the source's keys. If they write only to keys of their own, add --on-conflict skip."
	case errors.Is(err, migrate.ErrInexact):
		return "Keep clients from sending that, or select all of its keys or none. The next run copies again."
	case errors.Is(err, migrate.ErrNoFence):
		return "Stop the source's writers yourself, and add --no-fence."
	case errors.Is(err, migrate.ErrStillWritten):
		return "Stop the source's writers, and run this again."
	case errors.Is(err, migrate.ErrUnproven):
		return "To make it ready as it is, add --allow-loss."
	case errors.Is(err, migrate.ErrNoSource):
		return "If it has died during a sync, make the target ready with what it has: add --cutover --without-source."
	case fault.Has[*migrate.CountError](err):
		return "Another client has changed the target, or the source evicts keys. The next run copies again; to let the target keep keys of its own, add --on-conflict replace."
	case errors.Is(err, replica.ErrForbidden):
		return "Without replication there is only a copy: rdbtool backup --scan, and then rdbtool restore."
	case errors.Is(err, replica.ErrBacklog):
		return "Follow a replica, or raise maxmemory. For a full cache that evicts by itself, add --allow-eviction."
	case refusal != nil && refusal.Cause == restore.NoRoom, fault.Has[*restore.EvictionError](err):
		return "Raise the target's maxmemory, or select fewer keys."
	case losesModuleData(err) && !f.isSet("keep-modules"):
		return "If the target has the modules, add --keep-modules. To leave those keys out, add --exclude."
	case fault.Has[*rdb.LossError](err):
		return "Choose a newer target, or leave those keys out with --exclude."
	case fault.Has[*prepare.ConflictError](err):
		return "Make the shards of the source agree, and run this again."
	case fault.Has[*duplicate.Error](err):
		return "Choose --map-db and --rename-prefix so that no two keys get one name, or leave some out with --exclude."
	}
	return ""
}

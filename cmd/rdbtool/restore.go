package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/restore"
	"github.com/rdbtool/rdbtool/internal/server/restorejob"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore SOURCE... URL",
		Short: "Send data to a running server or cluster",
		Long: `Send the keys and function libraries of one or more sources to a running
server, or to the shards of its cluster.

All of the data is verified and the server is checked before the first write.
Keys that exist, or data that will not fit under maxmemory, stop the run with
nothing written. A huge key is sent in pieces, and appears whole. A server
without RESTORE gets plain commands, and URL may be that of a twemproxy.

` + urlHelp,
		Example: `  rdbtool restore dump.rdb redis://localhost:6379
  rdbtool restore restored.rdb redis://localhost:6379 --on-conflict skip
  rdbtool restore appendonlydir rediss://cache.example.com --match 'user:*' --rate 5000
  rdbtool restore dump.rdb redis://db:6379 --on-conflict replace --dry-run
  rdbtool restore shards/*.rdb redis://node-1:7000`,
		Args: takes("SOURCE", "URL..."),
	}
	read, changes, connection := a.addReadFlags(cmd), new(convertFlags), addConnectionFlags(cmd, "")
	changes.addModules(cmd)
	changes.addAdjustments(cmd)
	job, flags := restorejob.Job{Events: a.console.Events(), OnPhase: a.console.Rename}, cmd.Flags()
	flags.BoolVar(&job.DryRun, "dry-run", false, "make every check, say what would be restored, and write nothing")
	conflictFlag(flags, &job.OnConflict, "`WHAT` to do with a key that the server has: replace, skip or fail (the default)", restore.Replace, restore.Skip)
	flags.BoolVar(&job.AllowEviction, "allow-eviction", false, "go on even if the server must evict keys to make room")
	parsedFlag(flags, &job.Rate, "rate", "send no more than this `RATE` a second: keys, such as 5000, or bytes, such as 20mb", restore.ParseRate)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		last := len(args) - 1
		endpoint, err := connection.endpoint(args[last])
		if err != nil {
			return err
		}
		all, err := a.open(cmd.Context(), args[:last], source.Options{NeedAllFiles: true, Rereads: true})
		if err != nil {
			return err
		}
		defer all.close()
		job.Convert = changes.with(read)
		job.Load = func() ([]*source.Data, error) { return read.load(cmd.Context(), all...) }
		return all.about(job.Run(cmd.Context(), endpoint))
	}
	return cmd
}

// nextRestoreStep returns what to try after an error that only a restore meets.
func nextRestoreStep(err error) string {
	refusal, _ := errors.AsType[*restore.RefusalError](err)
	switch {
	case fault.Has[*restore.ConflictError](err):
		return "To keep the server's, add --on-conflict skip. To overwrite them, add --on-conflict replace."
	case refusal != nil && refusal.Cause == restore.NoSuchDatabase:
		return "To move a database, add --map-db N=0. To leave the others out, add --db 0."
	case refusal != nil && refusal.Cause == restore.NoRoom:
		return "Raise maxmemory, or select fewer keys. To go on even so, add --allow-eviction."
	case refusal != nil && refusal.Cause == restore.UnknownRoom:
		return "If they have room, or their maxmemory-policy is noeviction, add --allow-eviction. Or use split --twemproxy, and restore into each server."
	case refusal != nil && refusal.Cause == restore.NoRestore:
		return "To leave such keys out, add --exclude or --type. If the server has RESTORE under another name, add --rename-command NAME=RESTORE."
	case refusal != nil && refusal.Cause == restore.NoFunctions:
		return "To go on without the libraries, add --allow-loss."
	case fault.Has[restorejob.UnfinishedError](err):
		return "Each key is there whole or not at all. Once the cause is fixed, run this again with --on-conflict skip (or replace, if that was your choice)."
	}
	return ""
}

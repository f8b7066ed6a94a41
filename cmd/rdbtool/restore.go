package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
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
	read, changes, connection := a.addReadFlags(cmd), new(convertFlags), addConnectionFlags(cmd)
	changes.addModules(cmd)
	changes.addAdjustments(cmd)
	var options restore.Options
	dryRun := cmd.Flags().Bool("dry-run", false, "make every check, say what would be restored, and write nothing")
	flags := cmd.Flags()
	choiceFlag(flags, &options.OnConflict, "on-conflict", "`WHAT` to do with a key that the server has: replace or skip (default: stop)", restore.Replace, restore.Skip)
	flags.BoolVar(&options.AllowEviction, "allow-eviction", false, "go on even if the server must evict keys to make room")
	parsedFlag(flags, &options.Rate, "rate", "send no more than this `RATE` a second: keys, such as 5000, or bytes, such as 20mb", restore.ParseRate)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		last := len(args) - 1
		endpoint, err := connection.endpoint(args[last])
		if err != nil {
			return err
		}
		return a.restore(cmd.Context(), args[:last], read, changes.with(read), endpoint, options, *dryRun)
	}
	return cmd
}

// An unfinishedError ended a restore that may have written keys.
type unfinishedError struct{ error }

func (e unfinishedError) Unwrap() error { return e.error }

func (a *app) restore(ctx context.Context, paths []string, read *readFlags, changes convert.Options, endpoint *live.Endpoint, options restore.Options, dryRun bool) error {
	all, err := a.open(ctx, paths, source.Options{NeedAllFiles: true, Rereads: true})
	if err != nil {
		return err
	}
	defer all.close()
	// A wrong URL should show before a long replay, and the server's state after it.
	if err := restore.Reach(ctx, endpoint); err != nil {
		return err
	}
	data, err := read.load(ctx, all...)
	if err != nil {
		return err
	}
	server, err := restore.Connect(ctx, endpoint)
	if err != nil {
		return err
	}
	defer server.Close()
	changes.Target = server.Target
	options.AllowLoss = changes.AllowLoss
	options.KeepLibraries = !changes.Selection.IsZero() // to put back some keys must not roll back code
	stream, err := convert.New(data, changes, convert.Shape{Commands: true})
	if err != nil {
		return all.about(err)
	}
	a.console.Rename("Checking")
	plan, err := server.Check(ctx, stream, options)
	if err != nil {
		return all.about(err)
	}
	tally := stream.Tally
	a.say(describeRestoreLimits(plan)...)
	result := plan.Forecast()
	if !dryRun {
		a.console.Rename("Restoring")
		result, err = plan.Write(ctx)
	}
	tally.Losses.Merge(result.Losses)
	result.Expired, tally.Expired = result.Expired+tally.Expired, 0 // --keep-expired cannot help here
	if dryRun {
		a.say(describeDryRun(result, server, options)...)
	} else {
		a.say(describeRestore(result, tally.Keys, server, options, err == nil)...)
	}
	if err != nil {
		return unfinishedError{err}
	}
	a.say(tally.Notes()...)
	return nil
}

func describeRestoreLimits(plan *restore.Plan) (lines []string) {
	if answer := plan.NoRestore(); answer != "" {
		lines = append(lines, fmt.Sprintf("The keys go as plain commands, since the server answers RESTORE with %q.", answer))
	}
	if checks := plan.Unchecked(); len(checks) > 0 {
		lines = append(lines, "These could not be checked:\n  "+strings.Join(checks, "\n  "))
	}
	return lines
}

func describeDryRun(r restore.Result, server *restore.Server, options restore.Options) []string {
	lines := []string{fmt.Sprintf("Would restore %s to %v.", keysAndLibraries(r.Keys, r.Libraries), server)}
	if options.OnConflict == restore.Replace && r.Existed > 0 {
		lines = append(lines, fmt.Sprintf("Would replace %s that the server has.", display.Count(r.Existed, "key")))
	}
	if r.Skipped+r.SkippedLibraries > 0 {
		lines = append(lines, fmt.Sprintf("Would skip %s that the server has.", keysAndLibraries(r.Skipped, r.SkippedLibraries)))
	}
	if r.Expired > 0 {
		lines = append(lines, fmt.Sprintf("Would leave out %s that had expired.", display.Count(r.Expired, "key")))
	}
	return append(lines, "This was a dry run: nothing was written.")
}

func keysAndLibraries(keys, libraries int64) string {
	if libraries == 0 {
		return display.Count(keys, "key")
	}
	return display.Count(keys, "key") + " and " + display.Count(libraries, "function library")
}

func describeRestore(r restore.Result, planned int64, server *restore.Server, options restore.Options, isComplete bool) []string {
	restored := keysAndLibraries(r.Keys, r.Libraries)
	if !isComplete {
		restored = display.Number(r.Keys) + " of " + keysAndLibraries(planned, r.Libraries)
	}
	lines := []string{fmt.Sprintf("Restored %s to %v.", restored, server)}
	note := func(n int64, format, thing string) {
		if n > 0 {
			lines = append(lines, fmt.Sprintf(format, display.Count(n, thing)))
		}
	}
	if options.OnConflict == restore.Replace && isComplete {
		note(r.Existed, "Replaced %s that the server had.", "key")
	}
	note(r.Skipped, "Skipped %s that the server has.", "key")
	note(r.SkippedLibraries, "Skipped %s for which the server has other code.", "function library")
	note(r.Expired, "Left out %s that had expired; to restore those too, give --ttl-shift, or --keep-expired with --drop-ttl.", "key")
	if options.AllowEviction {
		note(r.Evicted, "The server evicted %s; they may be restored keys or its own.", "key")
	}
	note(r.Missing, "Afterwards the servers lacked %s of those: they evict keys, and may have evicted their own too.", "key")
	return lines
}

// nextRestoreStep returns what to try after an error that only a restore meets.
func nextRestoreStep(err error) string {
	refusal, _ := errors.AsType[*restore.RefusalError](err)
	switch {
	case is[*restore.ConflictError](err):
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
	case is[unfinishedError](err):
		return "Each key is there whole or not at all. Once the cause is fixed, run this again with --on-conflict skip (or replace, if that was your choice)."
	}
	return ""
}

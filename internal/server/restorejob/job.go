// Package restorejob is the workflow of a restore: it loads the sources, checks them against the server, writes, and says what came of it.
package restorejob

import (
	"context"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/restore"
)

// A Job is one restore.
type Job struct {
	restore.Options
	Convert convert.Options
	DryRun  bool
	Load    func() ([]*source.Data, error)
	Events  *events.Sink
	// OnPhase is told what the next passes over the sources are for.
	OnPhase func(label string)
}

// An UnfinishedError ended a restore that may have written keys.
type UnfinishedError struct{ error }

func (e UnfinishedError) Unwrap() error { return e.error }

// Run writes nothing unless every check passes.
func (j Job) Run(ctx context.Context, endpoint *live.Endpoint) error {
	// A wrong URL should show before a long replay, and the server's state after it.
	server, err := restore.Connect(ctx, endpoint)
	if err != nil {
		return err
	}
	server.Close()
	data, err := j.Load()
	if err != nil {
		return err
	}
	if server, err = restore.Connect(ctx, endpoint); err != nil {
		return err
	}
	defer server.Close()
	j.Convert.Target, j.AllowLoss = server.Target, j.Convert.AllowLoss
	j.KeepLibraries = !j.Convert.Selection.IsZero() // to put back some keys must not roll back code
	stream, err := convert.New(data, j.Convert, convert.Shape{Commands: true})
	if err != nil {
		return err
	}
	j.OnPhase("Checking")
	plan, err := server.Check(ctx, stream, j.Options)
	if err != nil {
		return err
	}
	j.say(limitsOf(plan))
	tally, result := stream.Tally, plan.Forecast()
	if !j.DryRun {
		j.OnPhase("Restoring")
		result, err = plan.Write(ctx)
	}
	tally.Losses.Merge(result.Losses)
	result.Expired, tally.Expired = result.Expired+tally.Expired, 0 // --keep-expired cannot help here
	if j.DryRun {
		j.say(j.forecast(result, server))
	} else {
		j.say(j.summary(result, tally.Keys, server, err == nil))
	}
	if err != nil {
		return UnfinishedError{err}
	}
	j.say(tally.Notes())
	return nil
}

func (j Job) say(lines []string) {
	for _, line := range lines {
		j.Events.Say(line)
	}
}

func limitsOf(plan *restore.Plan) (lines display.Notes) {
	lines.If(plan.NoRestore() != "", "The keys go as plain commands, since the server answers RESTORE with %q.", plan.NoRestore())
	lines.If(len(plan.Unchecked()) > 0, "These could not be checked:\n  %s", strings.Join(plan.Unchecked(), "\n  "))
	return lines
}

func (j Job) forecast(r restore.Result, server *restore.Server) (lines display.Notes) {
	lines.If(true, "Would restore %s to %v.", keysAndLibraries(r.Keys, r.Libraries), server)
	lines.If(j.OnConflict == restore.Replace && r.Existed > 0, "Would replace %s that the server has.", display.Count(r.Existed, "key"))
	lines.If(r.Skipped+r.SkippedLibraries > 0, "Would skip %s that the server has.", keysAndLibraries(r.Skipped, r.SkippedLibraries))
	lines.Count(r.Expired, "Would leave out %s that had expired.", "key")
	return append(lines, "This was a dry run: nothing was written.")
}

func (j Job) summary(r restore.Result, planned int64, server *restore.Server, isComplete bool) (lines display.Notes) {
	lines.If(isComplete, "Restored %s to %v.", keysAndLibraries(r.Keys, r.Libraries), server)
	lines.If(!isComplete, "Restored %s of %s to %v.", display.Number(r.Keys), keysAndLibraries(planned, r.Libraries), server)
	if j.OnConflict == restore.Replace && isComplete {
		lines.Count(r.Existed, "Replaced %s that the server had.", "key")
	}
	lines.Count(r.Skipped, "Skipped %s that the server has.", "key")
	lines.Count(r.SkippedLibraries, "Skipped %s for which the server has other code.", "function library")
	lines.Count(r.Expired, "Left out %s that had expired; to restore those too, give --ttl-shift, or --keep-expired with --drop-ttl.", "key")
	if j.AllowEviction {
		lines.Count(r.Evicted, "The server evicted %s; they may be restored keys or its own.", "key")
	}
	lines.Count(r.Missing, "Afterwards the servers lacked %s of those: they evict keys, and may have evicted their own too.", "key")
	return lines
}

func keysAndLibraries(keys, libraries int64) string {
	if libraries == 0 {
		return display.Count(keys, "key")
	}
	return display.Count(keys, "key") + " and " + display.Count(libraries, "function library")
}

package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
)

// repairFlags are those that a repair and an undo share.
type repairFlags struct {
	app             *app
	read            *readFlags
	out             *destFlags
	choice          aofrepair.Choice
	inPlace, asJSON bool
	// nodes is the path of a list of a cluster's nodes, or empty.
	nodes string
}

func (a *app) aofRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair SOURCE...",
		Short: "Repair a torn or damaged AOF, or undo a flush, a mass delete or a bad deploy",
		Long: `With no output, print the plan: what is wrong, what would be lost, and the
command to run. That exits 1 if the AOF needs repair. With -o or --in-place,
act, and read the result back before publishing it.

A repair copies good commands as they are, and saves the dropped bytes beside the
result. A torn or junk end, an editor's changes and a broken manifest need no
choice; damage with commands after it needs --on-damage. --in-place leaves a
healthy AOF untouched, so it is safe before each start of a server.

Nothing is undone without --undo-flush, --undo-deletes or --undo-writes. With
--apply, an undo goes into the running server and needs no downtime.

The shards of a cluster are rescued together: give its follower's directory, or
one AOF of each shard. -o then writes a directory with an RDB for each.`,
		Example: `  rdbtool aof repair /var/lib/redis
  rdbtool aof repair /var/lib/redis --in-place
  rdbtool aof repair appendonly.aof --on-damage skip -o repaired.aof
  rdbtool aof repair appendonlydir --undo-flush -o rescued/
  rdbtool aof repair appendonlydir --undo-flush --renumber 'bull:q:*' --apply redis://localhost:6379
  rdbtool aof repair node*/appendonlydir --undo-flush --apply redis://node1:7000
  rdbtool aof repair appendonlydir --undo-deletes --since 4711 --match 'user:*' -o rescued/
  rdbtool aof repair appendonlydir --undo-writes --since '1h ago' --command hset --field mail`,
	}
	f := &repairFlags{app: a, read: &readFlags{app: a}, out: a.addDestFlags(cmd)}
	undo := addUndoFlags(cmd, f)
	undo.own.StringVar(&f.nodes, "nodes", "", "take the slots of the shards from `FILE`: a nodes.conf or the output of CLUSTER NODES")
	cmd.Flags().AddFlagSet(undo.own)
	cmd.Args = undo.takesSource
	cmd.Flags().BoolVar(&f.inPlace, "in-place", false, "replace the AOF, and keep the original beside it")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the report as JSON")
	choiceFlag(cmd.Flags(), &f.choice.OnDamage, "on-damage", "`WHAT` to do at damage with commands after it: cut or skip", aofrepair.Cut, aofrepair.Skip)
	addAssumeDB(cmd, &f.choice.Databases)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.check(); err != nil {
			return err
		}
		if !undo.wanted() {
			return f.repairEach(cmd.Context(), args)
		}
		release, err := claimIf(cmd.Context(), f.inPlace, args[0])
		if err != nil {
			return err
		}
		defer release()
		return undo.run(cmd.Context(), args)
	}
	return cmd
}

func (f *repairFlags) check() error {
	switch {
	case f.inPlace && f.out.Path != "":
		return usagef("give -o DEST or --in-place, not both")
	case len(f.choice.Databases) > 0 && f.choice.OnDamage != aofrepair.Skip:
		return usagef("--assume-db goes with --on-damage skip")
	case f.out.Path == "":
		return nil
	case f.asJSON && f.out.Path == dest.Stdout:
		return usagef("--json and -o - both need standard output")
	case f.out.Path == dest.Stdout:
		if err := f.app.refuseTerminal(); err != nil {
			return err
		}
	}
	return f.out.checkName()
}

func (f *repairFlags) open(ctx context.Context, path string) (*repairjob.Job, error) {
	return repairjob.Open(ctx, path, repairjob.Options{
		Options: source.Options{Stdin: f.app.stdin, Events: f.app.console.Events()}, Replay: f.read.replay, InPlace: f.inPlace,
	})
}

func (f *repairFlags) repair(ctx context.Context, path string) error {
	job, err := f.open(ctx, path)
	if errors.Is(err, aofrepair.ErrNoAOF) && f.out.Path == "" {
		return f.print(&repairjob.Report{Source: path, Healthy: true})
	} else if err != nil {
		return err
	}
	defer job.Close()
	report := job.Report()
	switch {
	case f.out.Path == "" && job.Healthy():
		return f.print(report)
	case f.out.Path == "" && !f.inPlace:
		return cmp.Or(f.print(report), errReported)
	}
	repair, err := f.decide(job)
	if err != nil {
		return err
	}
	if f.inPlace {
		report.Result, err = job.WriteInPlace(ctx, repair)
	} else {
		report.Result, err = job.Write(ctx, repair, f.out.Options)
	}
	if err != nil {
		return err
	}
	err = f.print(report)
	f.app.say(report.Result.Summary()...)
	return err
}

// decide applies the operator's choice. Where that is not enough, it prints the plan.
func (f *repairFlags) decide(job *repairjob.Job) (*aofrepair.Repair, error) {
	repair, err := job.Decide(f.choice)
	if err != nil {
		return nil, cmp.Or[error](f.print(job.Report()), fault.Data(err))
	}
	return repair, nil
}

func (f *repairFlags) print(report *repairjob.Report) error {
	lines := func() []string { return report.Lines(f.commandFor(report.Source)) }
	if f.out.Path == dest.Stdout {
		f.app.say(lines()...)
		return nil
	}
	return printReport(f.app.stdout, f.asJSON, report, lines)
}

// commandFor formats the start of a command that reads the AOF as this one does.
func (f *repairFlags) commandFor(path string) string {
	command, renames := "rdbtool aof repair "+display.Path(path), f.read.replay.Renames
	for _, name := range slices.Sorted(maps.Keys(renames)) {
		command += " --rename-command " + display.Shell(name+"="+renames[name])
	}
	return command
}

// repairEach repairs each source, and each shard of one, by itself: damage to one says nothing about another.
func (f *repairFlags) repairEach(ctx context.Context, paths []string) (worst error) {
	if len(paths) > 1 && f.out.Path != "" {
		return usagef("a repair writes one AOF: give -o with one shard at a time, or --in-place")
	}
	for _, path := range paths {
		release, err := claimIf(ctx, f.inPlace, path)
		if err != nil {
			return err
		}
		err = f.repair(ctx, path)
		release()
		if many, ok := errors.AsType[*source.ShardsError](err); ok {
			if err = f.repairEach(ctx, many.Paths); err == nil && !f.inPlace && !strings.Contains(filepath.Base(many.Paths[0]), ".rdb") {
				f.app.say("For any undo, give the whole directory, so that its shards are rescued together: " + f.commandFor(path) + " --undo-flush")
			}
		}
		if err != nil && !errors.Is(err, errReported) && (len(paths) == 1 || !fault.IsData(err)) {
			return err
		}
		if err != nil && (worst == nil || errors.Is(worst, errReported)) {
			worst = err
		}
	}
	return worst
}

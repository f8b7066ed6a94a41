package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/repair/rescue/plan"
)

// run undoes what was asked for, and prints the plan.
func (f *undoFlags) run(ctx context.Context, paths []string) error {
	options, err := f.rescueOptions(ctx, paths)
	if err != nil {
		return err
	}
	if len(paths) > 1 {
		return rescue.RunShards(ctx, paths, options, f.finish)
	}
	err = rescue.Run(ctx, paths[0], options, f.finish)
	if damage, ok := errors.AsType[*rescue.DamageError](err); ok {
		return cmp.Or(f.print(damage.Report), fmt.Errorf("%w. Nothing was undone: add your choice to this command", err))
	}
	return err
}

func (f *undoFlags) rescueOptions(ctx context.Context, paths []string) (o rescue.Options, err error) {
	o = rescue.Options{
		Undo: f.undoOptions(), Selection: f.read.selection, From: f.app.session.PublicName(f.from), Now: f.read.nowFor, NowIsSource: f.read.nowIsSource,
		Repair: f.choice, InPlace: f.inPlace, Convert: f.changes.with(f.read), ShardsDest: f.out.Options, Events: f.app.console.Events(),
		OpenDamaged: func(path string) (*repairjob.Job, error) { return f.open(ctx, path) },
		Open: func(path string, options source.Options) (*source.Source, error) {
			return f.app.openOne(ctx, path, options)
		},
	}
	o.Convert.Selection = selection.Selection{}                // It limits what comes back, and must remove nothing else.
	o.ShardsDest.Form, _ = dest.FormOf(f.out.Path, f.out.Form) // The name has been checked.
	if f.nodes != "" {
		if o.Nodes, err = readLayout(0, f.nodes); err != nil {
			return o, err
		}
	}
	switch named := append(slices.Clone(paths), f.from); {
	case slices.Contains(named[slices.Index(named, source.Stdin)+1:], source.Stdin):
		return o, usagef("standard input can be given only once")
	case f.url != "":
		endpoint, err := f.connection.endpoint(f.url)
		f.live.Endpoint, o.Live = endpoint, &f.live
		return o, err
	case f.inPlace || f.out.Path != "":
		o.NewDest = f.newDest
	}
	return o, nil
}

func (f *undoFlags) newDest(ctx context.Context, all []*source.Source) (*dest.Dest, error) {
	f.out.ReadBack = true
	if !f.inPlace {
		return f.out.newDest(ctx, all)
	}
	if all[0].AOF.HasRDB() {
		f.out.Base = dest.RDBBase
	}
	return dest.InPlace(all[0], f.out.Options)
}

func (f *undoFlags) finish(outcome *rescue.Outcome, err error) error {
	if err != nil {
		return f.explain(outcome, err)
	}
	p := plan.New(outcome)
	isPlan := outcome.Stream == nil && outcome.Applied == nil
	if isPlan {
		p.Next = f.app.commandLine("-o", f.suggestedDest(outcome))
		if !f.options.OnlyRestored {
			p.Apply = f.app.commandLine("--apply", "redis://HOST:PORT")
		}
	}
	if err := printReport(f.app.stdout, f.asJSON, p, p.Lines); err != nil {
		return err
	}
	f.app.say(p.Summary()...)
	if isPlan && (outcome.Torn != nil && p.Server == "" || outcome.Repair != nil) {
		return errReported
	}
	return nil
}

func (f *undoFlags) suggestedDest(outcome *rescue.Outcome) string {
	switch {
	case outcome.Shards != nil:
	case f.options.OnlyRestored:
		return "restored.rdb"
	case outcome.Source.AOF.ManifestPath == "":
		return "rescued.aof"
	}
	return "rescued"
}

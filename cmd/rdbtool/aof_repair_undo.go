package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/repair/rescue"
	"github.com/rdbtool/rdbtool/internal/repair/rescue/plan"
)

// run undoes what was asked for, and prints the p.
func (f *undoFlags) run(ctx context.Context, path string) error {
	options, err := f.rescueOptions(ctx, path)
	if err != nil {
		return err
	}
	err = rescue.Run(ctx, path, options, f.finish)
	if damage, ok := errors.AsType[*rescue.DamageError](err); ok {
		return cmp.Or(f.print(damage.Report), fmt.Errorf("%w. Nothing was undone: add your choice to this command", err))
	}
	return err
}

func (f *undoFlags) rescueOptions(ctx context.Context, path string) (rescue.Options, error) {
	o := rescue.Options{
		Undo: f.undoOptions(), Selection: f.read.selection, From: f.from, Now: f.read.nowFor, NowIsSource: f.read.nowIsSource,
		Repair: f.choice, InPlace: f.inPlace, Convert: f.changes.with(f.read),
		OpenDamaged: func(path string) (*repairjob.Job, error) { return f.open(ctx, path) },
		Open: func(path string, options source.Options) (*source.Source, error) {
			all, err := f.app.open(ctx, []string{path}, options)
			if err != nil {
				return nil, err
			}
			return all[0], nil
		},
	}
	o.Convert.Selection = selection.Selection{} // It limits what comes back, and must remove nothing else.
	switch {
	case path == source.Stdin && f.from == source.Stdin:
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
	if all[0].AOF.HasSnapshot() {
		f.out.Base = dest.RDBBase
	}
	return dest.InPlace(all[0], f.out.Options)
}

func (f *undoFlags) finish(outcome *rescue.Outcome, err error) error {
	if err != nil {
		return f.explain(outcome, err)
	}
	p := plan.New(outcome)
	isPlan := outcome.Dest == nil && outcome.Applied == nil
	if isPlan {
		p.Next = f.app.commandLine("-o", f.suggestedDest(outcome.Source))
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

func (f *undoFlags) suggestedDest(src *source.Source) string {
	switch {
	case f.options.OnlyRestored:
		return "restored.rdb"
	case src.AOF.ManifestPath == "":
		return "rescued.aof"
	}
	return "rescued"
}

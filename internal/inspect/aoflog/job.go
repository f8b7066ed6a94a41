package aoflog

import (
	"cmp"
	"context"
	"io"
	"path/filepath"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Job prints the commands of a source's history that pass a filter.
type Job struct {
	Out    io.Writer
	Width  int
	Style  Style
	Filter Filter
	// See is shown each row.
	See func(*Row)
	// Blame marks the outcome of reading a shard, which may be nil.
	Blame func(*source.Source, error) error
}

// Listed says how many commands were printed, and where that stopped if not at the end.
type Listed struct {
	Rows int64
	Torn *aof.TornError
	Cut  *rewrite.Place
}

// Run prints one shard after the other.
func (j *Job) Run(ctx context.Context, src *source.Source, replay rewrite.Options) (Listed, error) {
	var all Listed
	cuts, err := src.CutEach(ctx, replay)
	for i := 0; i < len(cuts) && err == nil; i++ {
		var own Listed
		own, err = j.printShard(ctx, src, src.Each()[i], cuts[i])
		all = Listed{all.Rows + own.Rows, cmp.Or(all.Torn, own.Torn), own.Cut}
	}
	return all, err
}

func (j *Job) printShard(ctx context.Context, whole, src *source.Source, replay rewrite.Options) (Listed, error) {
	logs, cut, err := src.AOFs(ctx, replay, j.Filter.From, j.Filter.Since)
	if err != nil {
		return Listed{}, j.Blame(src, err)
	}
	printer := NewPrinter(j.Out, logs, j.Style)
	printer.Width = j.Width
	if src != whole {
		printer.Shard = filepath.Base(src.Path)
	}
	var torn *aof.TornError
	err = printer.Print(ctx, func(yield func(*Row) error) (err error) {
		torn, err = Each(ctx, logs, cut, replay, j.Filter, func(row *Row) error {
			j.See(row)
			return yield(row)
		})
		return j.Blame(src, err)
	})
	return Listed{printer.Rows, torn, cut}, err
}

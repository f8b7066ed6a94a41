// Package inspect feeds sources to a report. Its subpackages hold the report, and the other ways to look at data.
package inspect

import (
	"cmp"
	"context"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/rdb"
)

// Options say which keys a report covers, and how.
type Options struct {
	report.Options
	Selection   selection.Selection
	SkipExpired bool
	// Renames is as in rewrite.Options.
	Renames map[string]string
	// Target is the server on which memory is estimated, if not the source's.
	Target rdb.Target
	Events *events.Sink
	// About marks an error, which may be nil, as met while reading a source.
	About func(*source.Source, error) error
}

var formatOfKind = map[source.Kind]display.Format{source.RDB: "snapshot", source.AOF: "log", source.JSONLines: "jsonl"}

// A Side is some sources, and the way to make the entries of one ready.
type Side struct {
	Sources []*source.Source
	Load    func(context.Context, *source.Source) (*source.Data, error)
}

// Report describes the current sources or, if there are old ones, what has changed since those.
func Report(ctx context.Context, current, old Side, o Options) (*report.Report, error) {
	builder := report.NewBuilder(o.Options)
	for n, src := range current.Sources {
		data, err := current.Load(ctx, src)
		if err == nil && n == 0 && len(old.Sources) > 0 {
			// On one server for both, so that an upgrade does not look like a change in the data.
			o.Target = cmp.Or(o.Target, data.Target)
			builder, err = readOld(ctx, old, o)
		}
		if err == nil {
			err = addShards(ctx, builder, data, o)
		}
		if err != nil {
			return nil, err
		}
	}
	return builder.Report(), nil
}

// readOld returns the builder for the newer sources.
func readOld(ctx context.Context, old Side, o Options) (*report.Builder, error) {
	builder := report.NewOldBuilder(o.Options)
	for _, src := range old.Sources {
		data, err := old.Load(ctx, src)
		if err == nil {
			err = addShards(ctx, builder, data, o)
		}
		if err != nil {
			return nil, err
		}
	}
	return builder.Next(), nil
}

func addShards(ctx context.Context, builder *report.Builder, data *source.Data, o Options) error {
	for _, shard := range data.Each() {
		if err := add(ctx, builder, shard, o); err != nil {
			return o.About(shard.Source, err)
		}
	}
	return nil
}

// add describes a source to the builder, and sends it the selected keys.
func add(ctx context.Context, builder *report.Builder, data *source.Data, o Options) (err error) {
	src := data.Source
	described := &report.Source{
		Name: src.Path, Format: formatOfKind[src.Kind], Size: src.Size, WrittenAt: data.WrittenAt().UTC(), Now: data.Now,
		Target: report.Target{Target: cmp.Or(o.Target, data.Target)}, Followed: src.IsFollowed(), ShardOf: src.ShardOf(),
	}
	if hidden := src.HiddenRDB; hidden != nil {
		described.HiddenRDB = &report.HiddenRDB{Path: hidden.RDB, Reason: hidden.Reason}
	}
	if src.Kind == source.RDB {
		described.SetHeader(&data.Header)
	}
	if src.Kind != source.AOF {
		return data.Run(ctx, o.Selection.Shown(data.Now, o.SkipExpired, builder.Add(described)))
	}
	described.SetHeader(data.Replay.Base)
	described.Size = src.AOF.Size()
	end := o.Events.Begin("Counting", described.Size)
	described.AOF, err = report.ReadAOF(ctx, src.Tree, src.AOF, &data.Replay.Summary, o.Renames, o.Top)
	end()
	if err != nil {
		return err
	}
	// A rewrite keeps all the keys, whatever is selected.
	rewritten, err := described.AOF.MeasureRewrite(data.Replay)
	if err != nil {
		return err
	}
	return data.Run(ctx, pipeline.Tee(rewritten, o.Selection.Shown(data.Now, o.SkipExpired, builder.Add(described))))
}

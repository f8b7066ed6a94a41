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
	Selection   selection.Selection
	SkipExpired bool
	// Renames is as in rewrite.Options.
	Renames map[string]string
	// Target is the server on which memory is estimated, if not the source's.
	Target rdb.Target
	// Top is how many of the most written keys of an AOF to list.
	Top    int
	Events *events.Sink
}

var formatOfKind = map[source.Kind]display.Format{source.RDB: "snapshot", source.AOF: "log", source.JSONLines: "jsonl"}

// Add describes a source to the builder, and sends it the selected keys.
func Add(ctx context.Context, builder *report.Builder, data *source.Data, o Options) (err error) {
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

package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rdb"
)

// shards checks each shard of a source, also after one has failed, and sums them up.
func shards(ctx context.Context, src *source.Source, options Options) (*Report, error) {
	report := &Report{Source: src.Path, Kind: src.Kind.Format(), Whole: true}
	var faults []error
	for _, shard := range src.Shards {
		own, err := oneFile(ctx, shard, options)
		if err != nil && !fault.IsData(err) {
			return report, err
		} else if err != nil {
			own.SetError(err)
			faults = append(faults, source.InShard(shard, err))
		}
		report.Shards, report.Whole = append(report.Shards, own), report.Whole && own.Whole
		report.Keys, report.Parts, report.Commands = report.Keys+own.Keys, report.Parts+own.Parts, report.Commands+own.Commands
		report.Stale = report.Stale || own.Stale
		if report.AsOf.IsZero() || !own.AsOf.IsZero() && own.AsOf.Before(report.AsOf) {
			report.AsOf = own.AsOf
		}
	}
	if report.Whole && options.MinKeys > 0 {
		report.FinalKeys = new(int64)
		for _, own := range report.Shards {
			*report.FinalKeys += *own.FinalKeys
		}
	}
	if report.Whole {
		report.listServers(func(t rdb.Target) string {
			if i := slices.IndexFunc(report.Shards, func(r *Report) bool { return r.RefusedBy[t.String()] != "" }); i >= 0 {
				return report.Shards[i].RefusedBy[t.String()]
			}
			return ""
		})
	}
	return report, errors.Join(faults...)
}

// shardLines has a line for the whole, and one for each shard with its notes.
func (r *Report) shardLines() []string {
	whole, count := *r, display.Count(int64(len(r.Shards)), "shard")
	whole.Shards, whole.Format = nil, ""
	lines := whole.Lines()
	if r.Whole && r.Parts == 0 {
		lines[0] = fmt.Sprintf("%s: %s (%s, %s)", display.Escape(r.Source), r.verdict(), count, display.Count(r.Keys, "key"))
	} else if r.Whole {
		lines[0] = fmt.Sprintf("%s: %s (%s, %s)", display.Escape(r.Source), r.verdict(), count, display.Count(r.Commands, "command"))
	}
	for _, shard := range r.Shards {
		lines = append(lines, "  "+shard.Lines()[0])
		for _, note := range shard.Notes {
			lines = append(lines, "    "+note)
		}
	}
	return lines
}

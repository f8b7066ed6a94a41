package rescue

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/storage"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Live says how an undo goes into the running server.
type Live struct {
	Endpoint *live.Endpoint
	// SaveIn is the directory for the conflicts and the new IDs.
	SaveIn        string
	AllowEviction bool
}

// mostRetries bounds how often the AOF is read again for what the application has written meanwhile.
const mostRetries = 3

// newerAOFMayHelp reports whether the AOF has grown by writes that an attempt could not account for.
func (r *run) newerAOFMayHelp(err error) bool {
	if _, unknown := errors.AsType[*apply.UnknownError](err); !unknown || r.path == source.Stdin || r.options.From == source.Stdin || r.repaired != nil {
		return false
	}
	src, err := r.open(r.path, source.Options{AsAOF: true})
	return err == nil && src.Size > r.size
}

func (r *run) applyLive() error {
	server, err := apply.Connect(r.ctx, r.options.Live.Endpoint)
	if err != nil {
		return err
	}
	defer server.Close()
	r.Server = server.String()
	if given := max(len(r.Shards), 1); given < server.Shards() && !r.Undo.AllowLoss {
		return &MissingShardsError{Given: given, Shards: server.Shards(), CountedBy: "the cluster"}
	}
	o, beside := &r.Undo, fsys.Join(r.options.Live.SaveIn, "rescue")
	result := cmp.Or(r.Applied, new(apply.Result))
	// first is the plan that was checked: a later one lacks what has been applied by then.
	var first *rewrite.Rescue
	job := &apply.Job{
		AOF: r.Source.AOF, Renames: o.Renames, Plan: r.planFor,
		UndoesWrites: o.Writes != nil, Renumbers: len(o.RenumberIDs) > 0, Redeliver: o.Redeliver, AllowEviction: r.options.Live.AllowEviction,
		KeepsNewer: o.AllowLoss || o.OnConflict == rewrite.KeepNew || o.OnConflict == rewrite.KeepOld,
		Revives:    o.OnConflict == rewrite.KeepOld,
		Displaces: func(db int) bool {
			return len(o.RenumberIDs) == 0 || slices.Contains(slices.Collect(maps.Values(o.MapDB)), db)
		},
		Checked: func() error {
			first = r.Rescue
			if r.Applied != nil {
				return nil // An earlier attempt has saved them.
			}
			// A place that cannot be written must show before the first write, also with no conflict so far.
			if _, err := storage.NewFile(r.ctx, storage.Place{Path: beside + rand.Text()}); err != nil {
				return err
			}
			return r.saveConflicts(beside)
		},
		Numbered: func() error {
			if r.IDFile != "" {
				return nil
			}
			return r.saveIDs(beside)
		},
	}
	for _, shard := range r.Shards {
		job.Earlier = append(job.Earlier, apply.Commands{AOF: shard.Source.AOF, Before: shard.First})
	}
	err = server.Apply(r.ctx, job, result)
	if first != nil {
		first.Reused, r.Rescue = r.Reused, first
	}
	if result.Steps > 0 || err == nil {
		r.Applied = result
	}
	if _, again := errors.AsType[*apply.UnknownError](err); again || r.ctx.Err() != nil {
		return err
	}
	return errors.Join(err, r.saveKept(beside, result.Kept))
}

// saveKept saves the old versions of the keys that the application wrote after the AOF was read.
func (r *run) saveKept(beside string, kept []apply.Change) (err error) {
	var entries pipeline.Entries
	for _, change := range kept {
		if change.Result != nil {
			entries = append(entries, *change.Result)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	slices.SortStableFunc(entries, func(a, b rdb.Entry) int { return a.DB - b.DB })
	versions := slices.DeleteFunc(rdb.Targets(), func(t rdb.Target) bool {
		return t.Fork() != r.Target.Fork() || release.Of(t) == release.Redis810 // which holds no more than 8.8
	})
	r.KeptFile, err = r.saveKeys(beside, versions[len(versions)-1].Version(), func() rdb.Source { return new(entries) })
	return err
}

func (r *run) planFor(shown *apply.Shown, target rdb.Target) (*apply.Plan, error) {
	data, err := r.replay(shown)
	if err != nil {
		return nil, err
	}
	options := r.options.Convert
	options.Target, options.KeepModules = target, !options.StripModules
	missing, err := convert.New([]*source.Data{data}, options, convert.Shape{})
	return &apply.Plan{Rescue: r.Rescue, Missing: missing, Accident: r.accident()}, err
}

func (r *run) accident() apply.Accident {
	firstFlush := int64(math.MaxInt64)
	if i := slices.IndexFunc(r.Losses, func(l rewrite.Loss) bool { return l.Undone }); i >= 0 {
		firstFlush = r.Losses[i].Number
	} else if r.Undo.Flush != rewrite.NoFlush {
		firstFlush = 0
	}
	span := r.span()
	started := func(c *aof.Command) bool {
		return span != nil && c.Number >= span.First && (span.Since.IsZero() || c.Time >= span.Since.Unix())
	}
	return apply.Accident{
		Follows: func(c *aof.Command) bool { return c.Number > firstFlush || started(c) },
		MayBePart: func(c *aof.Command) bool {
			return r.Undo.Writes != nil && started(c) && (span.Before == 0 || c.Number < span.Before) && (span.Until.IsZero() || c.Time <= span.Until.Unix())
		},
	}
}

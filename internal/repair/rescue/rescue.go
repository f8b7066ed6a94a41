// Package rescue is the workflow of an undo: it finds the stretch of a history that holds the accident, repairs
// the AOF if need be, replays it, and writes the result to a file or into the running server.
package rescue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/events"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/repair/aofrepair"
	"github.com/rdbtool/rdbtool/internal/repair/joint"
	"github.com/rdbtool/rdbtool/internal/repair/repairjob"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Options say what to undo, and where the result goes.
type Options struct {
	// Undo is completed with the selection, the time and the backup.
	Undo      rewrite.UndoOptions
	Selection selection.Selection
	// From is empty, or the path of a backup.
	From string
	// Now gives the moment at which expiry is judged. It gets that of the source only if NowIsSource is set.
	Now         func(path string, writtenAt time.Time) (time.Time, error)
	NowIsSource bool

	Open func(path string, options source.Options) (*source.Source, error)
	// OpenDamaged and Repair are for an AOF that needs repair too.
	OpenDamaged func(path string) (*repairjob.Job, error)
	Repair      aofrepair.Choice

	// NewDest is nil unless the result goes to a file, and Live unless it goes into a server.
	NewDest func(ctx context.Context, all []*source.Source) (*dest.Dest, error)
	InPlace bool
	Live    *Live
	Convert convert.Options

	// ShardsDest takes the place of NewDest for several shards, and has no path unless they are written.
	ShardsDest dest.Options
	// Nodes, if it is set, has the slots of their cluster.
	Nodes  *split.Layout
	Events *events.Sink
}

// An Outcome is an undo that was planned, and perhaps written or applied.
type Outcome struct {
	*rewrite.Rescue
	Source *source.Source
	// Backup is nil without one, and Undo has the options as they were completed.
	Backup *source.Data
	Undo   rewrite.UndoOptions
	// Repair is set if the AOF was damaged too.
	Repair *repairjob.Report

	// Dest and Stream are set if the result was written, and Applied once anything was written to Server.
	Dest    *dest.Dest
	Stream  *convert.Stream
	Applied *apply.Result
	Server  string
	// ConflictsFile has the old versions of the keys that were written again, KeptFile those of the keys that were
	// written after the AOF ends, and IDFile the new IDs.
	ConflictsFile, KeptFile, IDFile string

	// Shards is set if several were rescued together. Source is then their joint AOF, and ShardsDir takes the place of Dest.
	Shards    []Shard
	ShardsDir string
	// Overwritten lists what the rescue was allowed to leave lost on the shards that a flush spared.
	Overwritten []joint.Overwritten
}

// A DamageError says that the AOF needs a choice of how to repair it.
type DamageError struct {
	Report *repairjob.Report
	Err    error
}

func (e *DamageError) Error() string { return e.Err.Error() }
func (e *DamageError) Unwrap() error { return e.Err }

// A DroppedError says that the accident is not in the AOF as repaired, and may be among what the repair drops.
type DroppedError struct{ Commands int64 }

func (e *DroppedError) Error() string {
	return fmt.Sprintf("the AOF as repaired holds nothing to undo, but the repair drops %s", display.Count(e.Commands, "readable command"))
}

// Run undoes what the options name, and calls finish while the sources are still open. Finish also gets an error
// that came after the AOF was opened, with as much of the outcome as there is.
func Run(ctx context.Context, path string, options Options, finish func(*Outcome, error) error) error {
	r := &run{ctx: ctx, path: path, options: options}
	defer r.close()
	err := r.attempt()
	if r.cluster != nil {
		return runShards(ctx, &cluster{paths: []string{path}, opened: r.cluster}, options, finish)
	}
	for retries := 0; retries < mostRetries && r.newerAOFMayHelp(err); retries++ {
		err = r.attempt()
	}
	if r.Source == nil {
		return err
	}
	return finish(&r.Outcome, err)
}

type run struct {
	Outcome
	ctx     context.Context
	path    string
	options Options

	// repaired is nil unless the AOF is read as a repair leaves it.
	job      *repairjob.Job
	repaired *aofrepair.Repair
	// removed has the keys of the backup that commands before a break are known to have removed again.
	removed map[keyName]bool
	// reusedByName has the IDs that the names in a joint AOF show to be used twice.
	reusedByName []joint.Overwritten
	// cluster is set, and nothing more is done, if the source has shards.
	cluster *source.Source
	// size is that of the source when it was last opened.
	size    int64
	sources []*source.Source
	closers []func()
}

func (r *run) close() {
	for _, close := range r.closers {
		close()
	}
	r.closers = nil
}

func (r *run) open(path string, options source.Options) (*source.Source, error) {
	options.NeedAllFiles = true
	src, err := r.options.Open(path, options)
	if err == nil {
		r.closers = append(r.closers, src.Close)
	}
	return src, err
}

// attempt repairs the AOF first only if it proves damaged, which saves a pass over a sound one.
func (r *run) attempt() error {
	r.close()
	if r.options.Repair.OnDamage != "" {
		return r.undoRepaired()
	}
	src, err := r.open(r.path, source.Options{AsAOF: true})
	if err == nil && src.Shards != nil {
		r.cluster = src
		return nil
	}
	if err == nil && src.Unlisted == nil {
		r.size = src.Size
		err = r.undo(src)
	}
	if (err == nil && src.Unlisted != nil || aofrepair.IsDamage(err)) && r.path != source.Stdin {
		return r.undoRepaired()
	}
	return err
}

func (r *run) undoRepaired() (err error) {
	r.Source = nil
	if r.job, err = r.options.OpenDamaged(r.path); err != nil {
		return err
	}
	r.closers = append(r.closers, r.job.Close)
	if r.repaired, err = r.job.Decide(r.options.Repair); err != nil {
		return fault.Data(&DamageError{r.job.Report(), err})
	}
	if !r.job.Healthy() {
		r.Repair = r.job.Report()
		if r.options.InPlace {
			return fault.Dataf("%q needs repair too: write the result elsewhere, or first repair it in place with no undo", r.job.Path)
		}
	}
	src, err := r.job.Source(r.ctx, r.repaired)
	if err != nil {
		return err
	}
	err = r.undo(src)
	if refusal, ok := errors.AsType[*rewrite.UndoError](err); ok && refusal.Absent && r.repaired.Lost > 0 {
		return fault.Data(&DroppedError{r.repaired.Lost})
	}
	return err
}

func (r *run) undo(src *source.Source) (err error) {
	r.Source, r.sources, r.Undo = src, []*source.Source{src}, r.options.Undo
	if r.repaired != nil {
		r.Undo.Renumber = r.repaired.PlanNumber
	}
	selected := r.options.Selection
	if err := r.findAccident(&selected); err != nil {
		return err
	}
	if err := r.complete(selected); err != nil {
		return err
	}
	if r.options.Live != nil {
		return r.applyLive()
	}
	if r.options.NewDest != nil {
		if r.Dest, err = r.options.NewDest(r.ctx, r.sources); err != nil {
			return err
		}
	}
	data, err := r.replay(nil)
	if err != nil || r.Dest == nil {
		return err
	}
	if r.Repair == nil {
		return r.write(data)
	}
	r.Repair.Result, err = r.job.Publish(r.ctx, r.repaired, r.Dest.Path(), func(saveDropped func() error) error {
		if err := saveDropped(); err != nil {
			return err
		}
		return r.write(data)
	})
	return err
}

// complete adds the time and the selection to the options of the undo.
func (r *run) complete(selected selection.Selection) (err error) {
	if r.Undo.Now, err = r.now(); err != nil {
		return err
	}
	if !selected.IsZero() || len(r.removed) > 0 {
		now := r.Undo.Now.UnixMilli()
		r.Undo.Select = func(e *rdb.Entry) (bool, error) {
			if r.removed[keyName{e.DB, string(e.Key)}] {
				return false, nil
			}
			return selected.Picks(e, now)
		}
	}
	return nil
}

func (r *run) now() (time.Time, error) {
	var writtenAt time.Time
	if r.options.NowIsSource {
		summary, err := rewrite.Scan(r.ctx, r.Source.AOF, rewrite.Options{Renames: r.Undo.Renames})
		if err != nil {
			return writtenAt, err
		}
		writtenAt = cmp.Or(summary.Reached, summary.WrittenAt)
	}
	return r.options.Now(r.Source.Path, writtenAt)
}

// replay sets the rescue, and returns its entries.
func (r *run) replay(live *apply.Shown) (_ *source.Data, err error) {
	options := apply.ForServer(r.Undo, live)
	if r.Backup != nil {
		if options.From, err = r.Backup.Entries(r.ctx); err != nil {
			return nil, err
		}
		if r.Backup.Rereadable() {
			options.FromAgain = func() (rdb.Source, error) { return r.Backup.Entries(r.ctx) }
		}
	}
	end := r.Source.BeginReplay()
	rescue, err := rewrite.Undo(r.ctx, r.Source.AOF, options)
	end()
	if err != nil {
		return nil, err
	}
	if r.Backup != nil && rescue.Restored()+rescue.Applied == 0 && len(rescue.LeftOut()) == 0 {
		return nil, fault.Dataf("%q brings nothing back: each of its keys has expired, is not selected, or has a newer value. Is it from before the flush?", r.Backup.Path)
	}
	if err := cmp.Or(r.addReusedByName(rescue), r.checkNotOneShard(rescue)); err != nil {
		return nil, err
	}
	r.Rescue = rescue
	data := r.Source.Replayed(rescue.Result)
	data.Now = r.Undo.Now.UnixMilli()
	return data, nil
}

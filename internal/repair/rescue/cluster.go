package rescue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/dest"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/repair/joint"
	"github.com/rdbtool/rdbtool/internal/server/apply"
	"github.com/rdbtool/rdbtool/rewrite"
)

// A Shard is one of those that are rescued together.
type Shard struct {
	joint.Shard
	// Flushes has those of its AOF that are undone.
	Flushes []rewrite.Flush
	// File and Written are the name and the key count of its result, if that was written.
	File    string
	Written int64
}

// An OverwrittenError refuses a rescue that cannot bring back objects on shards which the flush did not hit.
type OverwrittenError struct{ Overwritten []joint.Overwritten }

func (e *OverwrittenError) Error() string {
	const mostListed = 20
	text := "the flush hit only some shards. A counter that it destroyed has started again, and new objects were written over old ones on the other shards:"
	for _, o := range e.Overwritten[:min(len(e.Overwritten), mostListed)] {
		text += fmt.Sprintf("\n  %.200q: %s; the counter %v stood at %d, and has reached %d", o.Glob(), display.Count(o.Objects, "object"), o.Counter, o.Counter.Old, o.Counter.New)
	}
	return text
}

// A MissingShardsError refuses a rescue of fewer AOFs than the cluster has shards.
type MissingShardsError struct {
	Given, Shards int
	// CountedBy is the server or file that says so.
	CountedBy string
	// Unseen stands in for Shards and CountedBy if only slots with no keys show it.
	Unseen shards.Range
	// InDoubt is set if the AOFs have so few keys that this may be chance.
	InDoubt bool
}

func (e *MissingShardsError) Error() string {
	if e.InDoubt {
		return fmt.Sprintf("nothing shows that the %d AOFs are all the shards of the cluster: none has a key in the slots %d to %d, which another may own", e.Given, e.Unseen.First, e.Unseen.Last)
	}
	if e.CountedBy == "" {
		return fmt.Sprintf("none of the %d AOFs has a key in the slots %d to %d, so they are not all the shards of the cluster", e.Given, e.Unseen.First, e.Unseen.Last)
	}
	return fmt.Sprintf("%s has %s, and the rescue was given the AOFs of %d; a flush may have hit the others too, or a counter on one may name keys on another",
		e.CountedBy, display.Count(int64(e.Shards), "shard"), e.Given)
}

// Is makes it an error about the data.
func (*MissingShardsError) Is(target error) bool { return target == fault.ErrData }

// RunShards is [Run] for the AOFs of several shards, which it rescues together, as Run does those of a cluster's follower.
func RunShards(ctx context.Context, paths []string, options Options, finish func(*Outcome, error) error) error {
	return runShards(ctx, &cluster{paths: paths}, options, finish)
}

func runShards(ctx context.Context, c *cluster, options Options, finish func(*Outcome, error) error) error {
	c.run = &run{ctx: ctx, options: options}
	defer c.close()
	err := c.attempt()
	for retries := 0; retries < mostRetries && c.newerAOFsMayHelp(err); retries++ {
		err = c.attempt()
	}
	if c.Source == nil {
		return err
	}
	return finish(&c.Outcome, err)
}

// A cluster is a run on the joint AOF of its shards.
type cluster struct {
	*run
	paths []string
	// opened is nil, or the only source, for the first attempt.
	opened *source.Source
	// given has the sources as they were named, and members each shard of them.
	given, members []*source.Source
	joint          *joint.AOF
}

func (c *cluster) newerAOFsMayHelp(err error) bool {
	if _, unknown := errors.AsType[*apply.UnknownError](err); !unknown || slices.Contains(c.paths, source.Stdin) || c.options.From == source.Stdin {
		return false
	}
	size := c.size
	return c.openShards() == nil && c.size > size
}

func (c *cluster) openShards() error {
	c.given, c.members, c.size = nil, nil, 0
	for _, path := range c.paths {
		src, err := c.opened, error(nil)
		c.opened = nil
		if src == nil {
			src, err = c.open(path, source.Options{AsAOF: true})
		}
		if err == nil {
			err = src.Unlisted
		}
		if err != nil {
			return err
		}
		c.given, c.members, c.size = append(c.given, src), append(c.members, src.Each()...), c.size+src.Size
	}
	return nil
}

func (c *cluster) checkOptions() error {
	o, span := &c.Undo, c.span()
	switch {
	case o.Flush > 0 || span != nil && (span.First > 0 || span.Before > 0):
		return fault.Dataf("each shard numbers its own commands, so a number names nothing in a cluster: choose by time, or the last flush")
	case o.Flush != rewrite.NoFlush && span != nil:
		return fault.Dataf("in a cluster, a flush and deletes are undone one after the other")
	case c.options.InPlace:
		return fault.Dataf("several shards are not undone in place: write their results to a new directory, or into the running cluster")
	case c.options.Repair.OnDamage != "":
		return fault.Dataf("a damaged shard is repaired alone: do that first, and give its result in the place of its AOF")
	case c.options.ShardsDest.Path != "" && c.options.ShardsDest.Form != dest.Directory:
		return fmt.Errorf("%q names one file, and the result is a directory with an RDB for each shard", c.options.ShardsDest.Path)
	}
	return nil
}

func (c *cluster) attempt() (err error) {
	c.close()
	c.Source, c.Undo = nil, c.options.Undo
	if err := c.checkOptions(); err != nil {
		return err
	}
	if err := c.openShards(); err != nil {
		return err
	}
	c.sources = slices.Clone(c.given)
	nodes, err := c.readNodes()
	if err != nil {
		return err
	}
	if err := c.join(); err != nil {
		return err
	}
	if nodes == nil {
		if err := c.checkNoneLeftOut(); err != nil {
			return err
		}
	}
	c.reusedByName = c.joint.Reused
	if c.Overwritten = c.joint.Overwritten; len(c.Overwritten) > 0 && !c.Undo.AllowLoss {
		return fault.Data(&OverwrittenError{c.Overwritten})
	}
	if err := c.complete(c.options.Selection); err != nil {
		return err
	}
	if c.options.Live != nil {
		return c.applyLive()
	}
	return c.writeShards(nodes)
}

func (c *cluster) replayOptions() rewrite.Options {
	o := &c.Undo
	return rewrite.Options{Renames: o.Renames, MaxData: o.MaxData, ScriptLimit: o.ScriptLimit, AllowLoss: o.AllowLoss, Modules: o.Modules}
}

// join finds the accident in each shard, and makes their joint AOF the source.
func (c *cluster) join() (err error) {
	if err := c.findAccidents(); err != nil {
		return err
	}
	o := &c.Undo
	options := joint.Options{Replay: c.replayOptions()}
	if span := c.span(); span != nil {
		options.Since = span.Since
	}
	present := nameSet{}
	if o.Flush == rewrite.EarlierFlush {
		options.OnKey = present.add
	}
	var shards []*joint.Shard
	var names []string
	for i := range c.Shards {
		shards = append(shards, &c.Shards[i].Shard)
	}
	for _, src := range c.given {
		names = append(names, src.Path)
	}
	name := strings.Join(names, ", ")
	if c.joint, err = joint.Build(c.ctx, name+" (all shards as one AOF)", shards, options); err != nil {
		return err
	}
	c.closers = append(c.closers, c.joint.Close)
	if err := c.checkReachesBack(options.Since); err != nil {
		return err
	}
	if err := c.checkAllFlushed(present); err != nil {
		return err
	}
	c.Source = source.OfAOF(c.given[0].Tree, name, c.joint.Log, c.options.Events)
	return nil
}

// addReusedByName keeps an old object from being merged with a new one because their shards' commands came in an order that hid the counter.
func (r *run) addReusedByName(rescue *rewrite.Rescue) error {
	var missed []rewrite.Reuse
	for _, ids := range r.reusedByName {
		isKnown := func(known rewrite.Reuse) bool {
			return known.Counter.DB == ids.Counter.DB && string(known.Prefix) == ids.Prefix
		}
		if slices.ContainsFunc(rescue.Reused, isKnown) {
			continue
		}
		reuse := rewrite.Reuse{Counter: ids.Counter, Prefix: []byte(ids.Prefix), Globs: []string{ids.Glob()}}
		for _, c := range rescue.Conflicts {
			if c.Outcome != rewrite.Rebuilt && c.Outcome != rewrite.Expired && ids.Has(c.Key) {
				reuse.Objects = min(reuse.Objects+1, ids.Objects)
			}
		}
		if reuse.Objects > 0 {
			missed = append(missed, reuse)
		}
	}
	if o := &r.Undo; missed != nil && !o.AllowLoss && o.OnConflict != rewrite.KeepNew && o.OnConflict != rewrite.KeepOld {
		return &rewrite.ChoiceError{Reused: missed}
	}
	rescue.Reused = append(rescue.Reused, missed...)
	return nil
}

package rescue

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/duphash"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
	"github.com/rdbtool/rdbtool/internal/repair/joint"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

var (
	// ErrNoShardFlushed is the cause of a refusal of shards that show no flush.
	ErrNoShardFlushed = fault.Data(errors.New("no shard's AOF holds a flush; if there was one, they have been rewritten or synced anew since"))
	// ErrSeveralFlushes is that of a refusal of shards whose flushes are not all one accident.
	ErrSeveralFlushes = fault.Data(errors.New("the shards were flushed more than once, and it is not clear which flushes are meant"))
	// ErrMayBeFlushed is that of a refusal of a shard whose AOF does not reach back to the flush of the others.
	ErrMayBeFlushed = fault.Data(errors.New("its AOF does not reach back to the flush of the other shards, so it cannot show whether that hit this one too"))
)

// A shardHistory is what a shard's AOF reaches back to.
type shardHistory struct {
	source  *source.Source
	history source.History
	flushes []pastFlush
}

func (h *shardHistory) present() source.Stretch { return h.history[len(h.history)-1] }

// findAccidents sets Shards, and loads the backup.
func (c *cluster) findAccidents() (err error) {
	c.Shards = make([]Shard, len(c.members))
	histories := make([]*shardHistory, len(c.members))
	for i, src := range c.members {
		if histories[i], err = c.searchShard(src, &c.Shards[i]); err != nil {
			return source.InShard(src, err)
		}
	}
	if span := c.span(); span != nil {
		return c.checkShardsSince(span.Since)
	}
	if c.options.From != "" {
		backup, err := c.open(c.options.From, source.Options{Rereads: true})
		if err != nil {
			return err
		}
		c.sources = append(c.sources, backup)
		if backup.Shards == nil && len(c.members) > 1 && !c.Undo.AllowLoss {
			return fault.Dataf("%q is one file, and may be the backup of only one shard: give the directory of the cluster's backup", backup.Path)
		}
		if err := c.loadBackup(backup); err != nil {
			return err
		}
	}
	if err := c.chooseFlushes(histories); err != nil {
		return err
	}
	if c.Backup != nil && slices.ContainsFunc(histories, func(h *shardHistory) bool { return len(h.flushes) == 0 }) {
		return c.startAfterFlushes(histories)
	}
	return c.startAtFlushes(histories)
}

// searchShard finds the start of a span, or lists the flushes.
func (c *cluster) searchShard(src *source.Source, shard *Shard) (h *shardHistory, err error) {
	alone := &run{ctx: c.ctx, Outcome: Outcome{Source: src, Undo: c.Undo}}
	alone.Undo.Flush = rewrite.NoFlush
	if err := alone.findAccident(new(selection.Selection)); err != nil {
		return nil, err
	}
	if span := c.span(); span != nil {
		shard.Source = alone.Source
		if shard.First, err = source.Replays.FindTime(c.ctx, shard.Source.AOF, span.Since); fault.Has[*rewrite.CutError](err) && !src.IsFollowed() {
			err = fault.Dataf("its timestamps do not reach back to %s, and only they show where the accident began on each shard (see aof-timestamp-enabled)", display.Time(span.Since))
		}
		return nil, err
	}
	alone.Source, h = src, &shardHistory{source: src}
	if h.history, err = src.History(c.ctx); err == nil {
		h.flushes, err = alone.listFlushes(h.history)
	}
	return h, err
}

// chooseFlushes leaves each shard with the flushes that are undone.
func (c *cluster) chooseFlushes(histories []*shardHistory) error {
	var times []time.Time
	listing, most, least := "", 0, len(histories[0].flushes)
	for _, h := range histories {
		for _, flush := range h.flushes {
			times, listing = append(times, flush.Time), fmt.Sprintf("%s\n  %q: %v", listing, h.source.Path, flush.Flush)
		}
		most, least = max(most, len(h.flushes)), min(least, len(h.flushes))
	}
	if times == nil && c.Backup == nil {
		return ErrNoShardFlushed
	} else if times == nil {
		return nil
	}
	last, isDated := slices.MaxFunc(times, time.Time.Compare), !slices.ContainsFunc(times, time.Time.IsZero)
	isEarlier := func(t time.Time) bool { return isDated && last.Sub(t) > source.FlushSpread }
	switch choice := c.Undo.Flush; {
	case choice == rewrite.OnlyFlush && (most > 1 || slices.ContainsFunc(times, isEarlier)),
		choice == rewrite.LastFlush && !isDated && most > 1 && least != most:
		return fmt.Errorf("%w%s", ErrSeveralFlushes, listing)
	case choice == rewrite.AllFlushes:
		return nil
	}
	for _, h := range histories {
		if n := len(h.flushes); n > 0 && !isEarlier(h.flushes[n-1].Time) && c.Undo.Flush != rewrite.EarlierFlush {
			h.flushes = h.flushes[n-1:]
		} else {
			h.flushes = nil
		}
	}
	return nil
}

// startAtFlushes begins each shard at its flush, and one that was spared at the time of the first.
func (c *cluster) startAtFlushes(histories []*shardHistory) (err error) {
	// The first flush came at the time first, if that is known, and in any case after notBefore.
	var first, notBefore time.Time
	for i, h := range histories {
		if len(h.flushes) == 0 {
			continue
		}
		flush, shard := h.flushes[0], &c.Shards[i]
		if flush.from.Ended != source.NoBreak {
			return source.InShard(h.source, fault.Data(&BreakError{Break: flush.from.Ended, Generation: flush.from.Generations[0].Path, Flush: flush.Number}))
		}
		if shard.Source, err = h.source.Over(flush.from); err != nil {
			return err
		}
		for _, undone := range h.flushes {
			shard.Flushes = append(shard.Flushes, undone.Flush)
		}
		shard.First = flush.Number
		if first.IsZero() || flush.Time.Before(first) && !flush.Time.IsZero() {
			first = flush.Time
		}
		if written := baseTime(shard.Source); written.After(notBefore) {
			notBefore = written
		}
	}
	if !first.IsZero() {
		notBefore = first
	}
	for i, h := range histories {
		if len(h.flushes) == 0 {
			if c.Shards[i].Shard, err = c.spare(h, first, notBefore.Add(-source.FlushSpread)); err != nil {
				return source.InShard(h.source, err)
			}
		}
	}
	c.Undo.Flush = rewrite.AllFlushes // The joint AOF has no others.
	return c.checkShardsSince(first)
}

// baseTime is zero for an AOF that does not start with an RDB, or with one that has no date.
func baseTime(src *source.Source) time.Time {
	if base, _ := src.AOF.RDB(); base != nil { // a replay reports damage
		return base.Header().WrittenAt
	}
	return time.Time{}
}

// spare makes sure that a shard would show a flush from the time since on. The others were flushed at first, which may be zero.
func (c *cluster) spare(h *shardHistory, first, since time.Time) (shard joint.Shard, err error) {
	stretch, err := h.history.FromTime(since)
	isKnown := err == nil && stretch.Ended == source.NoBreak
	if !isKnown {
		stretch = h.present()
	}
	if shard.Source, err = h.source.Over(stretch); err != nil {
		return shard, err
	}
	written, log := baseTime(shard.Source), shard.Source.AOF
	isRewritten := log.Parts[0].Seq > 1 || log.ManifestPath == ""
	isKnown = isKnown && (!isRewritten || !written.After(since)) && (first.IsZero() || written.Unix() <= first.Unix())
	shard.Spared = true
	if !isKnown && !c.Undo.AllowLoss {
		return shard, ErrMayBeFlushed
	} else if !isKnown || first.IsZero() {
		return shard, nil
	}
	if shard.First, err = source.Replays.FindTime(c.ctx, log, first); fault.Has[*rewrite.CutError](err) && !h.source.IsFollowed() {
		return shard, nil
	}
	return shard, err
}

// startAfterFlushes is for a backup that stands in for all shards, since some no longer show the flush.
func (c *cluster) startAfterFlushes(histories []*shardHistory) (err error) {
	for i, h := range histories {
		shard := &c.Shards[i]
		if shard.Source, err = h.source.Over(h.present()); err != nil {
			return err
		}
		shard.First = shard.Source.AOF.FirstNumber()
		for _, flush := range h.flushes {
			shard.First, shard.Flushes = max(shard.First, flush.Number+1), append(shard.Flushes, flush.Flush)
		}
	}
	c.Undo.Flush = rewrite.EarlierFlush
	return nil
}

func (c *cluster) checkShardsSince(moment time.Time) error {
	for _, src := range c.given {
		if err := src.CheckShardsSince(moment); err != nil {
			return err
		}
	}
	return nil
}

// checkReachesBack refuses a shard that has lost the first commands of a span. The empty base of a new server has lost none.
func (c *cluster) checkReachesBack(since time.Time) error {
	for _, shard := range c.Shards {
		written, isNew := baseTime(shard.Source), shard.Source.AOF.Parts[0].Seq <= 1 && shard.Keys == 0
		if !since.IsZero() && written.Unix() > since.Unix() && !isNew && !c.Undo.AllowLoss {
			return fault.Dataf("%q was rewritten at %s, and has lost the commands before that: to undo only those that it holds, start the span then", shard.Source.Path, display.Time(written))
		}
	}
	return nil
}

// A nameSet has hashes of keys.
type nameSet map[uint64]struct{}

func (s nameSet) add(db int, name []byte) { s[duphash.OfKey(0, db, name)] = struct{}{} }

// checkAllFlushed refuses to put a backup under a shard that still has most of its keys, where it would bring back what was deleted since.
func (c *cluster) checkAllFlushed(present nameSet) error {
	const fewKeys = 20 // An application makes as many again at once.
	if c.Undo.Flush != rewrite.EarlierFlush || c.Backup == nil {
		return nil
	}
	for _, shard := range c.Backup.Each() {
		var keys, found int64
		err := shard.Run(c.ctx, pipeline.Serial(func(e *rdb.Entry) error {
			if _, has := present[duphash.OfKey(0, e.DB, e.Key)]; e.Kind == rdb.KindKey && has {
				keys, found = keys+1, found+1
			} else if e.Kind == rdb.KindKey && !e.HasExpiry {
				keys++
			}
			return nil
		}))
		if err != nil {
			return err
		}
		if keys >= fewKeys && 2*found > keys && c.Applied == nil {
			return fault.Dataf("the cluster still has %d of the keys of %q, so that shard does not look flushed: restore the other files of the backup alone", found, shard.Path)
		}
	}
	return nil
}

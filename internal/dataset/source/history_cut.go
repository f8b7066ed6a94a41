package source

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/private"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// Replays has what rewrite offers only to our own packages.
var Replays = private.Take[private.Replays[aof.Log, rewrite.Options, rewrite.Place, rewrite.Flush, rewrite.Summary, rdb.Target]]()

// reach returns the stretch of the history in which the options cut, from the last base before the cut,
// and the options for it. Without a cut that is the source itself.
func (s *Source) reach(ctx context.Context, options rewrite.Options) (*Source, rewrite.Options, error) {
	if err := s.checkKnownAt(options); err != nil {
		return nil, options, err
	}
	if options.Until.IsZero() && options.Before <= 0 && !options.BeforeFlush {
		return s, options, s.number(ctx)
	} else if !s.IsFollowed() {
		return s, options, s.number(ctx)
	}
	h, err := s.history(ctx)
	if err != nil {
		return nil, options, err
	}
	from := h[len(h)-1].From(len(h[len(h)-1].Generations) - 1)
	if !options.Until.IsZero() {
		if from, err = h.FromTime(options.Until); err != nil {
			return nil, options, err
		}
	}
	if options.BeforeFlush {
		if options, err = s.numberTheFlush(ctx, h, options); err != nil {
			return nil, options, err
		}
	}
	if options.Before > 0 {
		byNumber, err := h.FromCommand(options.Before)
		if err != nil {
			return nil, options, err
		}
		if options.Until.IsZero() || byNumber.First() < from.First() {
			from = byNumber
		} else if byNumber.Newest().Base != from.Newest().Base {
			options.Before = 0 // the time comes first
		}
	}
	over, err := s.Over(from)
	return over, options, err
}

// checkKnownAt refuses a time after the follower has stopped writing to the AOF.
func (s *Source) checkKnownAt(options rewrite.Options) error {
	if options.Until.IsZero() || s.AOF.ManifestPath == "" {
		return nil
	}
	if dir, isOld := s.FollowerDir(); isOld {
		if own, err := generation.Of(s.Tree, s.AOF); err == nil && !own.End.IsZero() && options.Until.After(own.End.Add(time.Second)) {
			return cutErrorf("this generation ended at %s: for a later time, give the follower's directory %q", display.Time(own.End), dir)
		}
		return nil
	}
	seen := generation.ReadSeen(s.Tree, fsys.Dir(s.AOF.ManifestPath)).Time
	if seen.IsZero() || options.Until.Unix() <= seen.Unix() || time.Since(seen) <= generation.MostDelay {
		return nil
	}
	// The record may be older than the AOF, as in a copy or after a crash.
	last := generation.At(s.Tree, fsys.Dir(s.AOF.ManifestPath))
	if seen = last.KnownUntil(); options.Until.Unix() <= seen.Unix() {
		return nil
	}
	return cutErrorf("the follower has been away since %s, so the writes from then on are not known: give an earlier time, or none for the last data that it has", display.Time(seen))
}

// numberTheFlush turns the cut before the only flush of a history into one by number.
func (s *Source) numberTheFlush(ctx context.Context, h History, options rewrite.Options) (rewrite.Options, error) {
	flushes, err := s.flushesIn(ctx, h, options)
	if err != nil {
		return options, err
	}
	switch n := len(flushes); {
	case n == 1:
		options.Before, options.BeforeFlush = flushes[0].Number, false
	case n > 1:
		return options, &rewrite.CutError{Reason: fmt.Sprintf("the follower's history holds %d flushes: cut before one of them by its number", n), Flushes: flushes}
	}
	return options, nil
}

// Flushes lists those of an AOF's history, up to any time or number that the options give.
func (s *Source) Flushes(ctx context.Context, options rewrite.Options) ([]rewrite.Flush, error) {
	h, err := s.history(ctx)
	if err != nil {
		return nil, err
	}
	return s.flushesIn(ctx, h, options)
}

func (s *Source) flushesIn(ctx context.Context, h History, options rewrite.Options) ([]rewrite.Flush, error) {
	logs, err := s.openEach(h, func(Generation) bool { return true })
	if err != nil {
		return nil, err
	}
	var flushes []rewrite.Flush
	for _, log := range logs {
		summary, err := rewrite.Scan(ctx, log, rewrite.Options{Renames: options.Renames})
		if summary == nil || err != nil && (log.FirstNumber() == s.AOF.FirstNumber() || !generation.IsMissingOrDamaged(err)) {
			return nil, err
		}
		flushes = append(flushes, summary.Flushes...)
	}
	return slices.DeleteFunc(flushes, func(f rewrite.Flush) bool {
		return options.Before > 0 && f.Number >= options.Before || !options.Until.IsZero() && f.Time.Unix() > options.Until.Unix()
	}), nil
}

func (s *Source) openEach(h History, wanted func(Generation) bool) (logs []*aof.Log, err error) {
	for _, stretch := range h {
		for _, g := range stretch.Generations {
			if !wanted(g) {
				continue
			}
			over, err := s.Over(Stretch{Generations: []Generation{g}})
			if err != nil {
				return nil, err
			}
			logs = append(logs, over.AOF)
		}
	}
	return logs, nil
}

// AOFs opens each generation of the history that may hold commands from a number and a time on, the
// oldest first, and finds where the options cut it. It says where writes are missing between them.
func (s *Source) AOFs(ctx context.Context, options rewrite.Options, from int64, since time.Time) (logs []*aof.Log, cut *rewrite.Place, err error) {
	if s.Shards != nil {
		return nil, nil, s.refuseMembers()
	}
	over, options, err := s.reach(ctx, options)
	if err == nil {
		cut, err = Replays.FindCut(ctx, over.AOF, options)
	}
	if err != nil {
		return nil, nil, err
	}
	h, err := s.history(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !since.IsZero() {
		if _, err := h.FromTime(since.Add(-time.Second)); err != nil {
			return nil, nil, err
		}
	}
	lastFile := over.AOF.Parts[len(over.AOF.Parts)-1]
	end := int64(math.MaxInt64)
	if cut != nil {
		end = cut.Number
	} else if i, last := h.lastThat(func(g Generation) bool { return g.Path == fsys.Dir(lastFile.Path) }); i >= 0 && last.Ended != NoBreak {
		end = last.Last()
	}
	wanted := func(g Generation) bool {
		return g.First <= end && (g.End.IsZero() || g.Last >= from && g.End.Unix() >= since.Unix())
	}
	for i, stretch := range h[:len(h)-1] {
		if next := h[i+1].Generations[0]; wanted(stretch.Newest()) && wanted(next) {
			s.events.Say(fmt.Sprintf("Between commands %d and %d lies %v, so writes may be missing there.", stretch.Last(), next.First, stretch.Ended))
		}
	}
	logs, err = s.openEach(h, wanted)
	return logs, cut, err
}

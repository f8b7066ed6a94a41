package source

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/rewrite"
)

// FlushSpread is how far apart the flushes of different shards may lie, and still be one accident.
const FlushSpread = 5 * time.Minute

// InShard names the shard in an error, which may be nil, unless that does so already.
func InShard(shard *Source, err error) error {
	if err == nil || shard.isNamedIn(err) {
		return err
	}
	return fault.InFile(shard.Path, err)
}

// CutEach returns the options for each of [Source.Each], so that all stop at one moment.
func (s *Source) CutEach(ctx context.Context, options rewrite.Options) ([]rewrite.Options, error) {
	cuts, moment := slices.Repeat([]rewrite.Options{options}, len(s.Each())), options.Until
	switch {
	case s.Shards == nil || s.Kind != AOF:
		return cuts, nil
	case options.Before != 0:
		return nil, &Error{s.Path, fmt.Errorf("each shard numbers its own commands: give a time, or the directory of one shard, such as %q", s.Shards[0].Path)}
	case options.BeforeFlush:
		var err error
		if moment, err = s.cutBeforeFlush(ctx, cuts); err != nil {
			return nil, err
		}
	}
	return cuts, s.CheckShardsSince(moment)
}

// cutBeforeFlush stops each shard before its flush, and one that has none at the time of the first, which it returns.
func (s *Source) cutBeforeFlush(ctx context.Context, cuts []rewrite.Options) (time.Time, error) {
	var times []time.Time
	var listing string
	isOne := true
	for i, shard := range s.Shards {
		flushes, err := shard.Flushes(ctx, cuts[i])
		if err != nil {
			return time.Time{}, InShard(shard, err)
		}
		for _, flush := range flushes {
			times, listing = append(times, flush.Time), fmt.Sprintf("%s\n  %q: %v", listing, shard.Path, flush)
		}
		cuts[i].BeforeFlush, isOne = len(flushes) > 0, isOne && len(flushes) < 2
	}
	if times == nil {
		return time.Time{}, &Error{s.Path, fmt.Errorf("none of its %s holds a flush", display.Count(int64(len(s.Shards)), "shard"))}
	}
	first := slices.MinFunc(times, time.Time.Compare)
	if !isOne || slices.MaxFunc(times, time.Time.Compare).Sub(first) > FlushSpread {
		return first, &Error{s.Path, fmt.Errorf("its shards were flushed more than once: give a time%s", listing)}
	}
	for i := range cuts {
		if !cuts[i].BeforeFlush {
			cuts[i].Until = first
		}
	}
	return first, nil
}

// CheckShardsSince fails if a follower has lost a shard since a moment, which may be zero. Its keys of that time are in no other.
func (s *Source) CheckShardsSince(moment time.Time) error {
	if moment.IsZero() || s.members == nil {
		return nil
	}
	entries, err := s.Tree.ReadDir(s.Location.Path)
	for _, e := range entries {
		name := e.Name()
		ended, notDated := time.Parse(generation.TimeLayout, name[strings.LastIndexByte(name, '-')+1:])
		if strings.HasPrefix(name, "former-shard-") && notDated == nil && ended.Unix() >= moment.Unix() {
			return &Error{s.Path, fmt.Errorf("the cluster had a further shard until %s: name each shard, and %q as well", display.Time(ended), fsys.Join(s.Location.Path, name))}
		}
	}
	return err
}

package source

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
	"github.com/rdbtool/rdbtool/rewrite"
)

// backupSpread is how far apart the RDBs of one backup may have been written.
const backupSpread = 10 * time.Minute

func unlistedError(dir, doubt string) error {
	return fault.Limitf("%q holds shards, but no %s to show that they are one whole backup, and %s\nIf all are there, name them: %s/shard-*",
		dir, shards.ListFile, doubt, display.Path(fsys.Join(dir)))
}

// listByNames takes the RDBs of a directory with no list for all of its shards, which [Source.checkAllSlots] must then prove.
func listByNames(dir string, entries []fs.DirEntry) (list []shards.Shard, _ error) {
	for _, e := range entries {
		shard := shards.Shard{File: plainName(e.Name())}
		switch {
		case !shards.IsName(e.Name()):
		case !strings.HasSuffix(shard.File, ".rdb"):
			return nil, unlistedError(dir, fmt.Sprintf("%q is no RDB", e.Name()))
		case slices.ContainsFunc(list, func(other shards.Shard) bool { return other.File == shard.File }):
			return nil, unlistedError(dir, fmt.Sprintf("%q is there twice", shard.File))
		default:
			list = append(list, shard)
		}
	}
	return list, nil
}

// checkAllSlots reads the shards, and fails unless they are of one time and each slot has keys in exactly one.
// Anything less would leave room for a further shard.
func (s *Source) checkAllSlots(ctx context.Context) error {
	var times []time.Time
	owners, known := make([]*Source, checksum.Slots), int64(0)
	for _, shard := range s.Shards {
		data, err := shard.Load(ctx, rewrite.Options{})
		if err != nil {
			return err
		}
		held := make([]atomic.Bool, checksum.Slots)
		err = data.Run(ctx, pipeline.EachKey(func(_ *struct{}, e *rdb.Entry) error {
			if slot := &held[checksum.Slot(e.Key)]; !slot.Load() {
				slot.Store(true)
			}
			return nil
		}, nil))
		if err != nil {
			return err
		}
		for slot, owner := range owners {
			if !held[slot].Load() {
				continue
			} else if owner != nil {
				return unlistedError(s.Path, fmt.Sprintf("%q and %q both have keys of slot %d", owner.Path, shard.Path, slot))
			}
			owners[slot], known = shard, known+1
		}
		times = append(times, data.WrittenAt())
	}
	if known < checksum.Slots {
		return unlistedError(s.Path, fmt.Sprintf("they have keys in only %s of the %s slots", display.Number(known), display.Number(checksum.Slots)))
	}
	if spread := slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare)); spread > backupSpread {
		return unlistedError(s.Path, fmt.Sprintf("they were written %v apart", spread))
	}
	return nil
}

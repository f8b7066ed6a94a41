package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
)

// repairEach repairs each source, and each shard of one, by itself: damage to one says nothing about another.
func (f *repairFlags) repairEach(ctx context.Context, paths []string) (worst error) {
	if len(paths) > 1 && f.out.Path != "" {
		return usagef("a repair writes one AOF: give -o with one shard at a time, or --in-place")
	}
	for _, path := range paths {
		release, err := claimIf(ctx, f.inPlace, path)
		if err != nil {
			return err
		}
		err = f.repair(ctx, path)
		release()
		if many, ok := errors.AsType[*source.ShardsError](err); ok {
			if err = f.repairEach(ctx, many.Paths); err == nil && !f.inPlace && !strings.Contains(filepath.Base(many.Paths[0]), ".rdb") {
				f.app.say("For any undo, give the whole directory, so that its shards are rescued together: " + f.commandFor(path) + " --undo-flush")
			}
		}
		if err != nil && !errors.Is(err, errReported) && (len(paths) == 1 || !fault.IsData(err)) {
			return err
		}
		if err != nil && (worst == nil || errors.Is(worst, errReported)) {
			worst = err
		}
	}
	return worst
}

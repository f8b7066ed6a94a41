package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/aofname"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
)

// storedCounts are those of a backup as it is read from where it lies.
type storedCounts struct {
	*keyCounts
	// shardOf names, in a cluster's backup, the file with the keys of each slot that has any.
	shardOf []string
}

var errForeignFiles = fault.Data(errors.New("it holds files that are not of a backup"))

func countStored(ctx context.Context, tree fsys.Tree, read ReadFunc, path string) (*storedCounts, error) {
	c := &storedCounts{keyCounts: newKeyCounts(true)}
	if !fsys.IsDir(tree, path) {
		return c, read(ctx, path, c.sink(false))
	}
	entries, err := tree.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
		if !e.Type().IsRegular() {
			return nil, errForeignFiles
		}
	}
	if aofname.AreOneAOF(names, false) {
		return c, read(ctx, path, c.sink(false))
	}
	if slices.ContainsFunc(names, func(name string) bool { return !IsShardName(name) }) {
		return nil, errForeignFiles
	}
	c.shardOf = make([]string, checksum.Slots)
	for _, name := range names {
		if !isShardFile(name) {
			continue
		}
		if err := read(ctx, fsys.Join(path, name), c.sink(false)); err != nil {
			return nil, err
		}
		for slot, keys := range c.bySlot {
			if keys > 0 {
				c.shardOf[slot] = cmp.Or(c.shardOf[slot], name)
			}
		}
	}
	return c, nil
}

// shrinkage says where a later backup has under half of the keys, if it has anywhere.
func (c *storedCounts) shrinkage(next *keyCounts, name string) (reason string) {
	note := func(where string, had, has int64) {
		if reason == "" && 2*has < had {
			reason = fmt.Sprintf("it has %s%s, and %s has %s", display.Count(had, "key"), where, name, display.Number(has))
		}
	}
	// Shards are compared by their slots, which may have moved. An empty slot counts with the one before it.
	had, has := map[string]int64{}, map[string]int64{}
	shard := cmp.Or(c.shardOf...)
	for slot, own := range c.shardOf {
		shard = cmp.Or(own, shard)
		had[shard] += c.bySlot[slot]
		has[shard] += next.bySlot[slot]
	}
	for _, shard := range slices.Sorted(maps.Keys(had)) {
		note(" in the slots of "+shard, had[shard], has[shard])
	}
	note("", c.total, next.total)
	for _, db := range slices.Sorted(maps.Keys(c.byDB)) {
		if c.byDB[db] >= largeDatabase {
			note(fmt.Sprintf(" in database %d", db), c.byDB[db], next.byDB[db])
		}
	}
	return reason
}

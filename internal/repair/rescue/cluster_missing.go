package rescue

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/rewrite"
)

// unlikelyGap is how many slots with keys a run of slots must lack before it cannot be chance: the odds are then about e to the minus this.
const unlikelyGap = 25

// narrowestShare is the longest run of slots that a shard is taken to have at least, however many shards there are.
const narrowestShare = 16

// dataDir returns the directory that holds the AOF of a shard: that of its node, or of a cluster's follower.
func dataDir(src *source.Source) string {
	if src.AOF.ManifestPath != "" {
		return fsys.Dir(fsys.Dir(src.AOF.ManifestPath))
	}
	return fsys.Dir(src.Location.Path)
}

// checkNoneLeftOut looks for a further shard where no list of nodes and no running cluster says how many there are.
func (c *cluster) checkNoneLeftOut() error {
	if c.Undo.AllowLoss || c.options.Live != nil || c.given[0].Shards != nil {
		return nil
	}
	if c.Backup != nil && c.Backup.Shards != nil && len(c.Backup.Shards) == len(c.members) {
		return nil
	}
	for _, src := range c.members {
		if followed, _ := shards.ReadFollowed(src.Tree, dataDir(src)); len(followed) > len(c.members) { // most AOFs are no follower's
			return &MissingShardsError{Given: len(c.members), Shards: len(followed), CountedBy: fmt.Sprintf("the follower in %q", dataDir(src))}
		} else if len(followed) == len(c.members) {
			return nil
		}
	}
	// Names fall evenly on the slots, so each shard has keys in at least the share of its slots that the emptiest has of all slots.
	held := make([]int, len(c.members))
	var gap, widest shards.Range
	for slot := range checksum.Slots {
		if owner := c.joint.Owner(slot); owner >= 0 {
			held[owner], gap.First = held[owner]+1, slot+1
		} else if gap.Last = slot; gap.Last-gap.First > widest.Last-widest.First {
			widest = gap
		}
	}
	if (widest.Last-widest.First)*slices.Min(held) > unlikelyGap*checksum.Slots {
		return &MissingShardsError{Given: len(c.members), Unseen: widest}
	}
	// A shard that is added to n takes a share of 1/(n+1) from each. Half of that allows for uneven clusters.
	if n := len(c.members); widest.Last-widest.First >= max(checksum.Slots/(2*n*(n+1)), narrowestShare) {
		return &MissingShardsError{Given: n, Unseen: widest, InDoubt: true}
	}
	return nil
}

// checkNotOneShard refuses the flush of one shard alone if a numbered key was written on both sides of it.
// That may be two objects, and only the AOF that has their counter shows it.
func (r *run) checkNotOneShard(rescue *rewrite.Rescue) error {
	o := &r.Undo
	if r.Shards != nil || o.Flush == rewrite.NoFlush || o.AllowLoss || o.OnlyRestored || o.OnConflict == rewrite.KeepNew || o.OnConflict == rewrite.KeepOld {
		return nil
	}
	mayBeTwo := func(c rewrite.Conflict) bool {
		return c.Outcome != rewrite.Rebuilt && c.Outcome != rewrite.Expired && bytes.ContainsAny(c.Name, "0123456789")
	}
	if !slices.ContainsFunc(rescue.Conflicts, mayBeTwo) {
		return nil
	}
	layout, countedBy := layoutAround(r.Source)
	if n := len(withSlots(layout)); n > 1 {
		return &MissingShardsError{Given: 1, Shards: n, CountedBy: countedBy}
	}
	return nil
}

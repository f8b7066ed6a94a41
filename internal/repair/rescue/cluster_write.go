package rescue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/convert"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/keyspace/marker"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// nodesFile returns the name under which a cluster node keeps the slots of all shards in its data directory.
// That is nodes.conf, or often one with a port, such as nodes-6379.conf. Of several, only the first kind is surely this node's.
func nodesFile(src *source.Source) string {
	entries, _ := src.Tree.ReadDir(dataDir(src)) // the file is optional
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), "nodes") || !strings.HasSuffix(e.Name(), ".conf")
	})
	if len(entries) == 1 {
		return entries[0].Name()
	}
	return "nodes.conf"
}

// layoutAround reads the list of nodes in the data directory of an AOF. The layout is nil if there is none.
func layoutAround(src *source.Source) (layout *split.Layout, where string) {
	name := nodesFile(src)
	file, _, err := fsys.OpenIn(src.Tree, dataDir(src), name)
	if err != nil {
		return nil, ""
	}
	defer func() { _ = file.Close() }() // it was only read
	layout, _ = split.ParseNodes(file)  // a result that needs it says so
	return layout, fmt.Sprintf("the cluster in %q", fsys.Join(dataDir(src), name))
}

func withSlots(layout *split.Layout) []split.Shard {
	if layout == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(layout.Shards), func(s split.Shard) bool { return len(s.Slots) == 0 })
}

// readNodes returns the slots of each shard of the cluster, if anything lists them, and refuses too few AOFs.
func (c *cluster) readNodes() (nodes []split.Shard, err error) {
	layout, countedBy := c.options.Nodes, "the list of nodes"
	for i := 0; layout == nil && i < len(c.members); i++ {
		layout, countedBy = layoutAround(c.members[i])
	}
	nodes = withSlots(layout)
	if len(nodes) > len(c.members) && !c.Undo.AllowLoss {
		return nil, &MissingShardsError{Given: len(c.members), Shards: len(nodes), CountedBy: countedBy}
	}
	return nodes, nil
}

// layout gives each slot to the shard that a follower lists for it, or else that has keys of it, or of another slot of its node.
func (c *cluster) layout(nodes []split.Shard) *split.Layout {
	owners, files := make([]int, checksum.Slots), make([]string, len(c.members))
	for slot := range owners {
		owners[slot] = c.joint.Owner(slot)
	}
	for _, node := range nodes {
		owner := -1
		for _, slots := range node.Slots {
			owner = max(owner, slices.Max(owners[slots.First:slots.Last+1]))
		}
		for _, slots := range node.Slots {
			for slot := slots.First; slot <= slots.Last; slot++ {
				if owners[slot] < 0 {
					owners[slot] = owner
				}
			}
		}
	}
	for i, src := range c.members {
		files[i] = shards.Name(i) + ".rdb"
		for _, slots := range src.Slots {
			for slot := max(slots.First, 0); slot <= min(slots.Last, checksum.Slots-1); slot++ {
				owners[slot] = i
			}
		}
	}
	if c.Backup != nil && nodes == nil {
		c.learnFromBackup(owners)
	}
	layout := split.ByOwner(files, func(slot int) int { return owners[slot] })
	if slices.Contains(owners, -1) {
		for i := range layout.Shards {
			layout.Shards[i].Slots = nil // Those that happen to hold keys would pass for all.
		}
	}
	return layout
}

// learnFromBackup gives the slots of each shard of the backup to the one shard that has keys of them now.
func (c *cluster) learnFromBackup(owners []int) {
	for _, shard := range c.Backup.Source.Each() {
		var own []int
		seen := map[int]bool{}
		for _, slots := range shard.Slots {
			for slot := max(slots.First, 0); slot <= min(slots.Last, checksum.Slots-1); slot++ {
				own, seen[owners[slot]] = append(own, slot), true
			}
		}
		delete(seen, -1)
		if len(seen) != 1 {
			continue
		}
		for owner := range seen {
			for _, slot := range own {
				owners[slot] = owner
			}
		}
	}
}

// writeShards replays the joint AOF and, unless only the plan is wanted, writes an RDB for each shard.
func (c *cluster) writeShards(nodes []split.Shard) (err error) {
	var dir *storage.Output
	place := c.options.ShardsDest.Place
	place.Replaces = func(name string) bool {
		return name == shards.ListFile || shards.IsName(name) && strings.HasSuffix(name, ".rdb")
	}
	if place.Path != "" {
		place.Sources = append(place.Sources, source.FilesOf(c.sources)...)
		if dir, err = storage.NewDir(c.ctx, place); err != nil {
			return err
		}
	}
	rescued, err := c.replay(nil)
	if err != nil || dir == nil {
		return err
	}
	data, err := c.withTheRest(rescued)
	if err != nil {
		return err
	}
	options := c.options.Convert
	options.Selection.Exclude.Add(marker.Key) // It is the markers of all shards in one, for their own AOFs.
	stream, err := convert.New(data, options, convert.Shape{})
	if err != nil {
		return err
	}
	layout := c.layout(nodes)
	err = c.writeWithNotes(place.Path, func() error {
		return dir.WriteDir(c.ctx, func(folder storage.Folder) error {
			return layout.WriteListed(c.ctx, folder, stream, c.options.ShardsDest.RDBOptions(stream))
		}, func(path string) error { return readBackShards(c.ctx, path, stream.Tally.Keys) })
	})
	if err != nil {
		return err
	}
	c.ShardsDir, c.Stream = place.Path, stream
	for i, shard := range layout.Shards {
		c.Shards[i].File, c.Shards[i].Written = shard.File, shard.Keys
	}
	return nil
}

// withTheRest adds what the joint AOF lacks: the spared shards, and the functions and module data of the others.
func (c *cluster) withTheRest(rescued *source.Data) ([]*source.Data, error) {
	all, o := []*source.Data{rescued}, &c.Undo
	if o.OnlyRestored {
		return all, nil
	}
	for _, shard := range c.Shards {
		options := c.replayOptions()
		if !shard.Spared {
			options.Keys = [][]byte{[]byte(marker.Key)}
		}
		data, err := shard.Source.Load(c.ctx, options)
		if err != nil {
			return nil, source.InShard(shard.Source, err)
		}
		data.Now, all = rescued.Now, append(all, data)
	}
	return all, nil
}

// readBackShards decodes the result before it is published.
func readBackShards(ctx context.Context, path string, want int64) error {
	data, err := source.OpenData(ctx, path, source.Options{})
	if err != nil {
		return err
	}
	defer data.Close()
	var keys int64
	err = data.Run(ctx, pipeline.Tee(pipeline.CheckValues, pipeline.TotalKeys(&keys)))
	if err == nil && keys != want {
		err = fault.Data(errors.New("it does not hold all the keys that were written"))
	}
	if err != nil {
		return fmt.Errorf("reading the result back: %w", err)
	}
	return nil
}

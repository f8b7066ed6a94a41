package backup

import (
	"context"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/storage"
)

// WriteShards publishes an RDB of each shard, and their list.
func (j *Job) WriteShards(ctx context.Context, out *storage.Output) ([]RDB, error) {
	layout, err := j.node.SteadyShards(ctx)
	if err != nil {
		return nil, err
	}
	rdbs, list := j.rdbsOf(layout), make([]shards.Shard, len(layout))
	err = out.WriteDir(ctx, func(folder storage.Folder) error {
		err := j.receiveShards(ctx, layout, func(ctx context.Context, i int) error {
			list[i] = shards.Shard{File: rdbs[i].Name, Slots: rangesOf(layout[i])}
			return folder.WriteFile(rdbs[i].Name, list[i].Identifying(func(w io.Writer) error { return j.receive(ctx, &rdbs[i], w) }))
		})
		if err == nil {
			err = shards.WriteList(folder, list)
		}
		if err != nil {
			return err
		}
		return j.Previous.KeepIfLarger(ctx, rdbs...)
	}, nil)
	return rdbs, err
}

func rangesOf(shard live.Shard) (ranges []shards.Range) {
	for _, slots := range shard.Slots {
		ranges = append(ranges, shards.Range(slots))
	}
	return ranges
}

func (j *Job) rdbsOf(layout []live.Shard) []RDB {
	rdbs := make([]RDB, len(layout))
	for i, shard := range layout {
		rdbs[i] = RDB{Name: shards.Name(i) + ".rdb" + j.ShardCompression, From: shard.Primary(), replicas: shard.Nodes[1:], slots: shard.Slots}
	}
	return rdbs
}

// receiveShards asks for all at once, to keep their moments close, and then makes sure that no slot has moved.
func (j *Job) receiveShards(ctx context.Context, layout []live.Shard, receive func(ctx context.Context, index int) error) error {
	group, copying := errgroup.WithContext(ctx)
	for i := range layout {
		group.Go(func() error { return receive(copying, i) })
	}
	if err := group.Wait(); err != nil || j.Keys != nil { // A shard itself says that a key has moved.
		return err
	}
	return j.node.StillSteady(ctx, layout)
}

// SpoolAll is [Job.Spool] for the server, or for each shard of its cluster that may hold some of Keys.
func (j *Job) SpoolAll(ctx context.Context) ([]*os.File, []RDB, error) {
	if !j.InCluster() {
		file, s, err := j.Spool(ctx)
		return []*os.File{file}, []RDB{s}, err
	}
	list := j.node.SteadyShards
	if j.Keys != nil {
		list = j.node.Shards
	}
	layout, err := list(ctx)
	if err != nil {
		return nil, nil, err
	}
	layout = slices.DeleteFunc(layout, func(shard live.Shard) bool { return j.Keys != nil && keysIn(shard.Slots, j.Keys) == nil })
	rdbs, files := j.rdbsOf(layout), make([]*os.File, len(layout))
	err = j.receiveShards(ctx, layout, func(ctx context.Context, i int) (err error) {
		files[i], err = j.spool(ctx, &rdbs[i])
		return err
	})
	if err != nil {
		for _, file := range files {
			_ = file.Close() // which a nil one takes too
		}
		return nil, nil, err
	}
	return files, rdbs, nil
}

// keysIn returns the keys that lie in some slots, or all outside a cluster.
func keysIn(slots []live.SlotRange, keys [][]byte) (own [][]byte) {
	for _, key := range keys {
		slot := checksum.Slot(key)
		if slots == nil || slices.ContainsFunc(slots, func(r live.SlotRange) bool { return r.First <= slot && slot <= r.Last }) {
			own = append(own, key)
		}
	}
	return own
}

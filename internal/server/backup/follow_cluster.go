package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/dataset/generation"
	"github.com/rdbtool/rdbtool/internal/dataset/shards"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const (
	// clusterMarker lists, for each shard's directory in turn, the IDs of its nodes.
	// Neither an address nor a slot stays with a shard for good.
	clusterMarker   = shards.FollowedFile
	topologyTimeout = 3 * time.Second
)

// A clusterFollower runs a follower for each shard, as shards come and go.
type clusterFollower struct {
	FollowOptions
	dir     string
	members [][]string // by directory
	listed  []shards.Shard
	running map[int]*shardFollower
	tasks   sync.WaitGroup

	failing sync.Once
	failure error
	stop    context.CancelFunc
}

type shardFollower struct {
	nodes atomic.Pointer[[]live.Node] // the primary first
	stop  context.CancelFunc
	ended chan struct{}
}

func followCluster(ctx context.Context, seed live.Node, dir string, opts FollowOptions) error {
	layout, err := seed.Shards(ctx)
	if err != nil {
		return err
	}
	isNew, foreign, err := prepare(dir, clusterMarker)
	if err != nil {
		return err
	} else if foreign {
		return &publish.RefusedError{Path: dir, Reason: "holds something other than the AOFs of a cluster; choose a new name"}
	}
	lock, err := fsys.OS{}.Lock(dir)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	c := &clusterFollower{FollowOptions: opts, dir: dir, running: map[int]*shardFollower{}}
	marker := filepath.Join(dir, clusterMarker)
	text, err := fsys.Disk{}.ReadFile(marker)
	if err == nil {
		err = json.Unmarshal(text, &c.members)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q: %w", marker, err)
	}
	err = c.run(ctx, seed, layout)
	if isNew && !c.hasData() {
		_ = fsys.OS{}.RemoveAll(dir)
	}
	return err
}

func (c *clusterFollower) run(ctx context.Context, seed live.Node, layout []live.Shard) error {
	ctx, c.stop = context.WithCancel(ctx)
	defer c.stop()
	c.fail(c.update(ctx, layout, false))
	var failures retry.Streak
	for retry.Sleep(ctx, c.poll) {
		var uncovered error
		nodes := []live.Node{seed}
		for _, shard := range layout {
			nodes = append(nodes, shard.Nodes...)
		}
		for _, node := range nodes {
			brief, cancel := context.WithTimeout(ctx, topologyTimeout)
			latest, err := node.Shards(brief)
			cancel()
			if errors.Is(err, live.ErrUncovered) {
				uncovered = cmp.Or(uncovered, err)
			}
			// A node that has left the cluster and joined another is no witness.
			if err == nil && slices.ContainsFunc(latest, func(s live.Shard) bool { return c.find(s.IDs, nil) >= 0 }) {
				seed, layout, uncovered = node, latest, nil
				c.fail(c.update(ctx, layout, true))
				break
			}
		}
		if failures.IsNews(uncovered) {
			c.Report(fmt.Sprintf("going on with the shards as they were: %v", uncovered))
		}
	}
	c.tasks.Wait()
	return c.failure
}

func (c *clusterFollower) fail(err error) {
	if err != nil {
		c.failing.Do(func() { c.failure = err })
		c.stop()
	}
}

// find returns the first directory, not yet taken, of a shard that had one of the nodes.
func (c *clusterFollower) find(ids []string, taken []int) int {
	for i, members := range c.members {
		if !slices.Contains(taken, i) && slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(members, id) }) {
			return i
		}
	}
	return -1
}

// place returns the directory of each shard. A wrong guess costs only a full sync.
func (c *clusterFollower) place(layout []live.Shard, reserved []int) []int {
	places := slices.Repeat([]int{-1}, len(layout))
	firstFree := func(live.Shard) (i int) {
		for slices.Contains(places, i) || slices.Contains(reserved, i) {
			i++
		}
		return i
	}
	for _, choose := range []func(live.Shard) int{
		func(s live.Shard) int { return c.find(s.IDs[:1], places) },
		func(s live.Shard) int { return c.find(s.IDs, places) },
		firstFree,
	} {
		for i, shard := range layout {
			if places[i] < 0 {
				places[i] = choose(shard)
			}
		}
	}
	return places
}

// overlooked returns the directories of shards that one node's view lacks, although a primary, such as
// their own, says that they have slots. News takes a while to reach every node.
func (c *clusterFollower) overlooked(ctx context.Context, layout []live.Shard) (places []int) {
	for place, ids := range c.members {
		isMember := func(id string) bool { return slices.Contains(ids, id) }
		if len(ids) == 0 || slices.ContainsFunc(layout, func(s live.Shard) bool { return slices.ContainsFunc(s.IDs, isMember) }) {
			continue
		}
		var witnesses []live.Node
		if s := c.running[place]; s != nil {
			witnesses = append(witnesses, (*s.nodes.Load())[0])
		}
		for _, shard := range layout {
			witnesses = append(witnesses, shard.Primary())
		}
		if slices.ContainsFunc(witnesses, func(n live.Node) bool { return slices.ContainsFunc(slotOwners(ctx, n), isMember) }) || ctx.Err() != nil {
			places = append(places, place)
		}
	}
	return places
}

// slotOwners returns the IDs of the primaries that have slots in a node's view, however partial that is.
func slotOwners(ctx context.Context, node live.Node) (ids []string) {
	ctx, cancel := context.WithTimeout(ctx, topologyTimeout)
	defer cancel()
	layout, _ := node.KnownShards(ctx) // a node that does not answer is no witness
	for _, shard := range layout {
		ids = append(ids, shard.IDs[0])
	}
	return ids
}

func (c *clusterFollower) update(ctx context.Context, layout []live.Shard, later bool) error {
	overlooked := c.overlooked(ctx, layout)
	places := c.place(layout, overlooked)
	members := make([][]string, max(len(c.members), slices.Max(places)+1))
	for _, place := range overlooked {
		members[place] = c.members[place]
	}
	for i, place := range places {
		members[place] = slices.Sorted(slices.Values(layout[i].IDs))
	}
	if !slices.EqualFunc(members, c.members, slices.Equal) {
		text, err := json.Marshal(members)
		if err := cmp.Or(err, writeOwnFile(filepath.Join(c.dir, clusterMarker), text)); err != nil {
			return err
		}
	}
	c.members = members
	if err := c.writeList(layout, places); err != nil {
		return err
	}
	for place := range members {
		s, i := c.running[place], slices.Index(places, place)
		switch {
		case i >= 0 && s != nil:
			s.nodes.Store(&layout[i].Nodes)
		case i >= 0:
			if err := label(filepath.Join(c.dir, shards.Name(place)), c.listedShard(place)); err != nil {
				return err
			}
			c.start(ctx, place, layout[i].Nodes, later)
		case members[place] == nil:
			c.retire(place)
		}
	}
	return nil
}

func (c *clusterFollower) start(ctx context.Context, place int, nodes []live.Node, later bool) {
	s := &shardFollower{ended: make(chan struct{})}
	s.nodes.Store(&nodes)
	shardCtx, stop := context.WithCancel(ctx)
	s.stop, c.running[place] = stop, s
	options := c.FollowOptions
	options.Report = func(line string) { c.Report(shards.Name(place) + ": " + line) }
	f := newFollower(options, findSource(c.FromReplicas, func(context.Context) ([]live.Node, error) { return *s.nodes.Load(), nil }))
	f.link.Retries, f.shard = later, shards.Name(place)
	c.tasks.Go(func() {
		defer close(s.ended)
		err := f.run(shardCtx, filepath.Join(c.dir, shards.Name(place)))
		if retired := errors.Is(err, context.Canceled) && ctx.Err() == nil; err != nil && !retired {
			c.fail(fmt.Errorf("%s: %w", shards.Name(place), err))
		}
	})
}

// retire renames the directory of a shard that has no slots left, so that
// "shard-*" is always the cluster as it is.
func (c *clusterFollower) retire(place int) {
	if s := c.running[place]; s != nil {
		s.stop()
		<-s.ended
		delete(c.running, place)
	}
	name := fmt.Sprintf("former-%s-%s", shards.Name(place), time.Now().UTC().Format(generation.TimeLayout))
	err := fsys.OS{}.RenameNew(filepath.Join(c.dir, shards.Name(place)), filepath.Join(c.dir, name))
	if !errors.Is(err, fs.ErrNotExist) {
		c.Report(fmt.Sprintf("%s has no slots left; its AOF stays as %s until you remove it", shards.Name(place), name))
		c.fail(err)
	}
}

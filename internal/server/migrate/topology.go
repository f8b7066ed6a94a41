package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

const topologyTimeout = 3 * time.Second

var errResharded = errors.New("slots have moved between the shards of the source")

// A topology is one side of a sync at a time when no slot was moving.
type topology struct {
	live.Layout
	endpoint *live.Endpoint
	// writes is nil for the source.
	writes *writeCount
	// witness is the node that last told of the cluster.
	witness atomic.Pointer[live.Node]
}

// discover asks the endpoint or, since that node may be gone, those of an earlier topology, which may be nil.
func discover(ctx context.Context, endpoint *live.Endpoint, earlier *topology) (*topology, error) {
	locate := endpoint.Node
	if earlier != nil && earlier.InCluster() {
		locate = func(ctx context.Context) (live.Node, error) {
			_, err := earlier.presentShards(ctx)
			return *earlier.witness.Load(), err
		}
	}
	node, info, err := live.Identify(ctx, locate)
	if err != nil {
		return nil, err
	}
	t := &topology{endpoint: endpoint}
	t.witness.Store(&node)
	if t.Layout, err = node.Layout(ctx, info); err != nil {
		return nil, err
	}
	return t, nil
}

// presentShards returns the shards as the first node that answers sees them now.
func (t *topology) presentShards(ctx context.Context) (shards []live.Shard, err error) {
	if !t.InCluster() {
		node, err := t.endpoint.Node(ctx)
		return node.Alone().Shards, err
	}
	nodes := []live.Node{*t.witness.Load()}
	for _, shard := range t.Shards {
		nodes = append(nodes, shard.Nodes...)
	}
	for _, node := range nodes {
		brief, cancel := context.WithTimeout(ctx, topologyTimeout)
		shards, err = node.Shards(brief)
		cancel()
		if err == nil {
			t.witness.Store(&node)
			break
		}
	}
	return shards, err
}

func sameSlots(a, b live.Shard) bool { return slices.Equal(a.Slots, b.Slots) }

// watchSlots returns errResharded once slots have moved, or nil when ctx ends.
func (t *topology) watchSlots(ctx context.Context) error {
	for retry.Sleep(ctx, pollInterval) {
		if !t.InCluster() {
			continue
		}
		if shards, err := t.presentShards(ctx); err == nil && !slices.EqualFunc(shards, t.Shards, sameSlots) {
			return errResharded
		}
	}
	return nil
}

// checkSlots fails with errResharded if slots are moving, or have moved.
func (t *topology) checkSlots(ctx context.Context) error {
	if !t.InCluster() {
		return nil
	}
	err := t.witness.Load().StillSteady(ctx, t.Shards)
	if errors.Is(err, live.ErrResharding) {
		return errResharded
	}
	return err
}

// A sourceShard is a part of the source that has one replication stream.
type sourceShard struct {
	source *topology
	index  int
	// label is empty outside a cluster.
	label string
}

func (t *topology) sourceShard(index int) *sourceShard {
	s := &sourceShard{source: t, index: index}
	if t.InCluster() {
		s.label = fmt.Sprint("shard-", index+1)
	}
	return s
}

// id stays the same for as long as the shard has the same slots.
func (s *sourceShard) id() string {
	return strconv.FormatUint(xxh3.HashString(fmt.Sprint(s.source.Shards[s.index].Slots)), 16)
}

func (s *sourceShard) hasSlot(slot int) bool { return s.source.ShardOfSlot(slot) == s.index }

// has is false of a key that the shard holds only because its slot is on the move.
func (s *sourceShard) has(key []byte) bool { return s.source.ShardOf(key) == s.index }

// primary fails with errResharded once no shard has these slots.
func (s *sourceShard) primary(ctx context.Context) (live.Node, error) {
	shards, err := s.source.presentShards(ctx)
	if err != nil {
		return live.Node{}, err
	}
	i := slices.IndexFunc(shards, func(shard live.Shard) bool { return sameSlots(shard, s.source.Shards[s.index]) })
	if i < 0 {
		return live.Node{}, errResharded
	}
	return shards[i].Primary(), nil
}

func (s *sourceShard) String() string {
	if s.label == "" {
		return "the source"
	}
	return s.label + " of the source"
}

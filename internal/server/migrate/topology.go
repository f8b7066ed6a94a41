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

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/retry"
	"github.com/rdbtool/rdbtool/internal/server/live"
	"github.com/rdbtool/rdbtool/internal/server/replica"
)

const topologyTimeout = 3 * time.Second

var errResharded = errors.New("slots have moved between the shards of the source")

// A topology is one side of a sync at a time when no slot was moving.
type topology struct {
	endpoint *live.Endpoint
	// shards has one with no slots for a server outside a cluster.
	shards []live.Shard
	// bySlot holds the index of each slot's shard. It is nil outside a cluster.
	bySlot []int
	// writes is nil for the source.
	writes *writeCount
	// witness is the node that last told of the cluster.
	witness atomic.Pointer[live.Node]
}

// discover asks the endpoint or, since that node may be gone, those of an earlier topology, which may be nil.
func discover(ctx context.Context, endpoint *live.Endpoint, earlier *topology) (*topology, error) {
	locate := endpoint.Node
	if earlier != nil && earlier.inCluster() {
		locate = func(ctx context.Context) (live.Node, error) {
			_, err := earlier.presentShards(ctx)
			return *earlier.witness.Load(), err
		}
	}
	node, info, err := replica.Identify(ctx, locate)
	if err != nil {
		return nil, err
	}
	t := &topology{endpoint: endpoint, shards: []live.Shard{{Nodes: []live.Node{node}}}}
	t.witness.Store(&node)
	if !info.InCluster() {
		return t, nil
	}
	if t.shards, err = node.SteadyShards(ctx); err != nil {
		return nil, err
	}
	t.bySlot = make([]int, checksum.Slots)
	for i, shard := range t.shards {
		for _, r := range shard.Slots {
			for slot := r.First; slot <= r.Last; slot++ {
				t.bySlot[slot] = i
			}
		}
	}
	return t, nil
}

func (t *topology) inCluster() bool { return t.bySlot != nil }

func (t *topology) shardOf(key []byte) int {
	if !t.inCluster() {
		return 0
	}
	return t.bySlot[checksum.Slot(key)]
}

// presentShards returns the shards as the first node that answers sees them now.
func (t *topology) presentShards(ctx context.Context) (shards []live.Shard, err error) {
	if !t.inCluster() {
		node, err := t.endpoint.Node(ctx)
		return []live.Shard{{Nodes: []live.Node{node}}}, err
	}
	nodes := []live.Node{*t.witness.Load()}
	for _, shard := range t.shards {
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
		if !t.inCluster() {
			continue
		}
		if shards, err := t.presentShards(ctx); err == nil && !slices.EqualFunc(shards, t.shards, sameSlots) {
			return errResharded
		}
	}
	return nil
}

// checkSlots fails with errResharded if slots are moving, or have moved.
func (t *topology) checkSlots(ctx context.Context) error {
	if !t.inCluster() {
		return nil
	}
	err := t.witness.Load().StillSteady(ctx, t.shards)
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
	if t.inCluster() {
		s.label = fmt.Sprint("shard-", index+1)
	}
	return s
}

// id stays the same for as long as the shard has the same slots.
func (s *sourceShard) id() string {
	return strconv.FormatUint(xxh3.HashString(fmt.Sprint(s.source.shards[s.index].Slots)), 16)
}

func (s *sourceShard) hasSlot(slot int) bool {
	return !s.source.inCluster() || s.source.bySlot[slot] == s.index
}

// has is false of a key that the shard holds only because its slot is on the move.
func (s *sourceShard) has(key []byte) bool { return s.source.shardOf(key) == s.index }

// primary fails with errResharded once no shard has these slots.
func (s *sourceShard) primary(ctx context.Context) (live.Node, error) {
	shards, err := s.source.presentShards(ctx)
	if err != nil {
		return live.Node{}, err
	}
	i := slices.IndexFunc(shards, func(shard live.Shard) bool { return sameSlots(shard, s.source.shards[s.index]) })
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

package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/rdb"
)

var (
	// ErrUncovered is the cause of a refusal of a node's view of its cluster, in which a slot has no owner.
	ErrUncovered = fault.Data(errors.New("a shard may be missing; name another node, or see redis-cli --cluster check"))
	// ErrResharding is the cause of a refusal of a cluster whose keys are on the move.
	ErrResharding = fault.Data(errors.New("slots are moving between shards, so a key could be missed or copied twice; try again when that is done"))
)

// A SlotRange is the slots from First to Last, both included.
type SlotRange struct{ First, Last int }

// A Shard is a part of a cluster.
type Shard struct {
	// Nodes holds the primary, then its replicas, and IDs their names in the cluster.
	Nodes []Node
	IDs   []string
	Slots []SlotRange // ascending
}

// Primary returns the node that takes the shard's writes.
func (s Shard) Primary() Node { return s.Nodes[0] }

// Shards returns the shards of the node's cluster that have slots, ordered by
// their first slot. If a slot has no owner, it fails with the cause [ErrUncovered].
func (n Node) Shards(ctx context.Context) ([]Shard, error) {
	var ranges []redis.ClusterSlot
	err := n.Use(ctx, func(client *redis.Client) (err error) {
		ranges, err = client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6 has no CLUSTER SHARDS
		if err != nil {
			return needing(err, "+cluster|slots")
		}
		ranges = slices.DeleteFunc(ranges, func(r redis.ClusterSlot) bool { return len(r.Nodes) == 0 })
		slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
		return checkCoverage(ranges)
	})
	if err != nil {
		return nil, err
	}
	var shards []Shard
	for _, r := range ranges {
		var s Shard
		for _, member := range r.Nodes {
			s.Nodes, s.IDs = append(s.Nodes, n.peer(member.Addr)), append(s.IDs, member.ID)
		}
		i := slices.IndexFunc(shards, func(known Shard) bool { return known.Primary() == s.Primary() })
		if i < 0 {
			i, shards = len(shards), append(shards, s)
		}
		shards[i].Slots = append(shards[i].Slots, SlotRange{r.Start, r.End})
	}
	return shards, nil
}

// peer returns the node at an announced address. One with no host is on n's.
func (n Node) peer(addr string) Node {
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "" {
		addr = net.JoinHostPort(cmp.Or(hostOf(n.Addr), "127.0.0.1"), port)
	}
	return n.endpoint.tcpNode(addr, n.login)
}

// checkCoverage takes ranges in the order of their slots.
func checkCoverage(ranges []redis.ClusterSlot) error {
	next := 0
	for _, r := range append(slices.Clip(ranges), redis.ClusterSlot{Start: checksum.Slots}) {
		if r.Start > next {
			return fmt.Errorf("this node knows no owner for slots %d to %d, so %w", next, r.Start-1, ErrUncovered)
		}
		next = r.End + 1
	}
	return nil
}

// SteadyShards is [Node.Shards] for a cluster at rest: each primary agrees on
// which slots are its own, and none is moving any. Otherwise the cause is [ErrResharding].
func (n Node) SteadyShards(ctx context.Context) ([]Shard, error) {
	shards, err := n.Shards(ctx)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		primary := shard.Primary()
		if moving, err := primary.MovingSlots(ctx); err != nil {
			return nil, err
		} else if moving {
			return nil, fmt.Errorf("%s: %w", primary, ErrResharding)
		}
		own, err := primary.Shards(ctx)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(own, func(s Shard) bool { return s.IDs[0] == shard.IDs[0] && slices.Equal(s.Slots, shard.Slots) }) {
			return nil, fmt.Errorf("%s and %s differ on which slots the first serves: %w", primary, n, ErrResharding)
		}
	}
	return shards, nil
}

// StillSteady fails as [Node.SteadyShards] does, and also if slots have moved since that gave before.
func (n Node) StillSteady(ctx context.Context, before []Shard) error {
	now, err := n.SteadyShards(ctx)
	if err == nil && !slices.EqualFunc(before, now, func(a, b Shard) bool { return slices.Equal(a.Slots, b.Slots) }) {
		return ErrResharding
	}
	return err
}

// MovingSlots reports whether a cluster node is giving or taking a slot, key by
// key or atomically, or is still deleting the keys of one that it gave.
func (n Node) MovingSlots(ctx context.Context) (moving bool, err error) {
	err = n.Use(ctx, func(client *redis.Client) error {
		text, err := client.ClusterNodes(ctx).Result()
		if moving = strings.Contains(text, "->-") || strings.Contains(text, "-<-"); moving || err != nil {
			return needing(err, "+cluster|nodes")
		}
		info, err := ReadInfo(ctx, client)
		if err != nil {
			return err
		}
		switch fork, _ := info.Release(); {
		case fork == rdb.Valkey && info.releaseAtLeast(9, 0):
			moving, err = valkeyMigrates(ctx, client)
		case fork == rdb.Redis && info.releaseAtLeast(8, 4):
			moving, err = redisMigrates(ctx, client)
		}
		return err
	})
	return moving, err
}

func valkeyMigrates(ctx context.Context, client *redis.Client) (bool, error) {
	jobs, err := client.Do(ctx, "CLUSTER", "GETSLOTMIGRATIONS").Slice()
	if redis.HasErrorPrefix(err, "unknown") {
		return false, nil // a hosted server that moves slots in its own way
	}
	for _, job := range jobs {
		fields, _ := job.([]any)
		for i := 0; i+1 < len(fields); i += 2 {
			if state := fields[i+1]; fields[i] == "state" && state != "success" && state != "failed" && state != "cancelled" {
				return true, nil
			}
		}
	}
	return false, needing(err, "+cluster|getslotmigrations")
}

func redisMigrates(ctx context.Context, client *redis.Client) (bool, error) {
	text, err := client.ClusterInfo(ctx).Result()
	info := ParseInfo(text)
	return info.Int("cluster_slot_migration_active_tasks")+info.Int("cluster_slot_migration_active_trim_running") > 0, needing(err, "+cluster|info")
}

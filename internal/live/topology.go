package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const sentinelTimeout = 3 * time.Second

// Node returns the server that the URL names or, through a Sentinel, the
// present primary.
func (e *Endpoint) Node(ctx context.Context) (Node, error) {
	if e.service == "" {
		return Node{Addr: e.addrs[0], network: e.network, login: e.login, endpoint: e}, nil
	}
	var failures []error
	for _, addr := range e.addrs {
		primary, err := e.ask(ctx, e.tcpNode(addr, login{}))
		if errors.Is(err, ErrLogin) {
			primary, err = e.ask(ctx, e.tcpNode(addr, e.sentinel))
		}
		if err == nil {
			return primary, nil
		}
		if errors.Is(err, ErrLogin) {
			err = fmt.Errorf("%w (a Sentinel's own password goes in %s)", err, sentinelPasswordVariable)
		}
		failures = append(failures, err)
	}
	return Node{}, errors.Join(failures...)
}

func (e *Endpoint) ask(ctx context.Context, sentinel Node) (primary Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	err = sentinel.Use(ctx, func(client *redis.Client) error {
		addr, err := client.Do(ctx, "SENTINEL", "get-master-addr-by-name", e.service).StringSlice()
		switch {
		case errors.Is(err, redis.Nil) || err == nil && len(addr) != 2:
			return fmt.Errorf("the Sentinel knows no primary named %q", e.service)
		case err == nil:
			primary = e.tcpNode(net.JoinHostPort(addr[0], addr[1]), e.login)
		}
		return err
	})
	return primary, err
}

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
// their first slot.
func (n Node) Shards(ctx context.Context) ([]Shard, error) {
	var ranges []redis.ClusterSlot
	err := n.Use(ctx, func(client *redis.Client) (err error) {
		ranges, err = client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6 has no CLUSTER SHARDS
		ranges = slices.DeleteFunc(ranges, func(r redis.ClusterSlot) bool { return len(r.Nodes) == 0 })
		if err == nil && len(ranges) == 0 {
			return errors.New("this cluster node knows of no slots")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ranges, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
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

// MovingSlots reports whether a cluster node is giving or taking a slot key by key.
func (n Node) MovingSlots(ctx context.Context) (moving bool, err error) {
	err = n.Use(ctx, func(client *redis.Client) error {
		text, err := client.ClusterNodes(ctx).Result()
		moving = strings.Contains(text, "->-") || strings.Contains(text, "-<-")
		return err
	})
	return moving, err
}

package live

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/release"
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

// EachSlot yields the slots in some ranges, as far as there are such slots.
func EachSlot(ranges []SlotRange) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range ranges {
			for slot := max(r.First, 0); slot <= min(r.Last, checksum.Slots-1); slot++ {
				if !yield(slot) {
					return
				}
			}
		}
	}
}

// A Shard is a part of a cluster.
type Shard struct {
	// Nodes holds the primary, then its replicas, and IDs their names in the cluster.
	Nodes []Node
	IDs   []string
	Slots []SlotRange // ascending
}

// Primary returns the node that takes the shard's writes.
func (s Shard) Primary() Node { return s.Nodes[0] }

// A Layout says which primary has each key.
type Layout struct {
	// Shards has one with no slots for a server outside a cluster.
	Shards []Shard
	// bySlot holds the index of each slot's shard. It is nil outside a cluster.
	bySlot []int
}

// Alone returns the layout of a server that is in no cluster.
func (n Node) Alone() Layout { return Layout{Shards: []Shard{{Nodes: []Node{n}}}} }

// Layout takes the node's INFO. In a cluster, it fails as [Node.SteadyShards] does.
func (n Node) Layout(ctx context.Context, info Info) (Layout, error) {
	if !info.InCluster() {
		return n.Alone(), nil
	}
	shards, err := n.SteadyShards(ctx)
	l := Layout{shards, make([]int, checksum.Slots)}
	for i, shard := range shards {
		for slot := range EachSlot(shard.Slots) {
			l.bySlot[slot] = i
		}
	}
	return l, err
}

// InCluster is false of a lone server.
func (l *Layout) InCluster() bool { return l.bySlot != nil }

// ShardOfSlot returns an index of Shards.
func (l *Layout) ShardOfSlot(slot int) int {
	if !l.InCluster() {
		return 0
	}
	return l.bySlot[slot]
}

// ShardOf returns the index of the shard that has a key.
func (l *Layout) ShardOf(key []byte) int {
	if !l.InCluster() {
		return 0
	}
	return l.bySlot[checksum.Slot(key)]
}

// Shards returns the shards of the node's cluster that have slots, ordered by
// their first slot. If a slot has no owner, it fails with the cause [ErrUncovered].
func (n Node) Shards(ctx context.Context) ([]Shard, error) {
	shards, err := n.KnownShards(ctx)
	if err != nil {
		return nil, err
	}
	var ranges []SlotRange
	for _, shard := range shards {
		ranges = append(ranges, shard.Slots...)
	}
	slices.SortFunc(ranges, func(a, b SlotRange) int { return a.First - b.First })
	next := 0
	for _, r := range append(ranges, SlotRange{First: checksum.Slots}) {
		if r.First > next {
			return nil, fmt.Errorf("%s: this node knows no owner for slots %d to %d, so %w", n, next, r.First-1, ErrUncovered)
		}
		next = r.Last + 1
	}
	return shards, nil
}

// KnownShards is [Node.Shards] for a node whose view may be partial.
func (n Node) KnownShards(ctx context.Context) ([]Shard, error) {
	ranges, err := n.Do(ctx, "CLUSTER", "SLOTS") // Redis 6 has no CLUSTER SHARDS
	if err != nil {
		return nil, err
	}
	return n.shardsOf(ranges)
}

func (n Node) shardsOf(ranges Reply) ([]Shard, error) {
	slices.SortFunc(ranges.Items, func(a, b Reply) int { return cmp.Compare(a.Item(0).Number, b.Item(0).Number) })
	var shards []Shard
	for _, r := range ranges.Items { // the first slot, the last, and the nodes
		if len(r.Items) < 3 {
			continue
		}
		if first, last := r.Items[0].Number, r.Items[1].Number; first < 0 || first > last || last >= checksum.Slots {
			return nil, fmt.Errorf("%s: CLUSTER SLOTS gives %d to %d, which is no range of slots", n, first, last)
		}
		var s Shard
		for _, member := range r.Items[2:] { // host, port, ID and other names
			s.Nodes = append(s.Nodes, n.peer(member))
			s.IDs = append(s.IDs, string(member.Item(2).Text))
		}
		i := slices.IndexFunc(shards, func(known Shard) bool { return known.IDs[0] == s.IDs[0] })
		if i < 0 {
			i, shards = len(shards), append(shards, s)
		}
		shards[i].Slots = append(shards[i].Slots, SlotRange{int(r.Items[0].Number), int(r.Items[1].Number)})
	}
	return shards, nil
}

// peer returns a node of CLUSTER SLOTS, which may have both an address and a hostname. One with neither is on n's host.
func (n Node) peer(member Reply) Node {
	var hosts []string
	for _, host := range []Reply{member.Item(0), member.Item(3).Field("hostname"), member.Item(3).Field("ip")} {
		if name := string(host.Text); name != "" && name != "?" && !slices.Contains(hosts, name) {
			hosts = append(hosts, name)
		}
	}
	if len(member.Item(0).Text) == 0 || hosts == nil {
		hosts = slices.Insert(hosts, 0, cmp.Or(hostOf(n.Addr), "127.0.0.1"))
	}
	peer := n.endpoint.announcedNode(strconv.FormatInt(member.Item(1).Number, 10), hosts...)
	if len(n.endpoint.options.Addresses) > 0 {
		peer.id = string(member.Item(2).Text)
	}
	return peer
}

// confirmID fails unless the node is the one that its cluster knows by id. A wrong address can lead to another.
func (n Node) confirmID(conn *Conn, id string) error {
	nodes, err := conn.Do("CLUSTER", "NODES") // CLUSTER MYID would need one more right
	for line := range strings.Lines(string(nodes.Text)) {
		if f := strings.Fields(line); len(f) > 2 && strings.Contains(f[2], "myself") && f[0] != id {
			announced, _, _ := strings.Cut(f[1], "@")
			return fmt.Errorf("it should lead to the cluster's node %s, but leads to %q, which announces %q; check %s",
				id, f[0], announced, n.endpoint.options.flag("map-address"))
		}
	}
	return err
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
		if err := primary.Use(ctx, func(conn *Conn) error { return primary.confirmID(conn, shard.IDs[0]) }); err != nil {
			return nil, err
		}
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
	err = n.Use(ctx, func(conn *Conn) error {
		nodes, err := conn.Do("CLUSTER", "NODES")
		moving = bytes.Contains(nodes.Text, []byte("->-")) || bytes.Contains(nodes.Text, []byte("-<-"))
		if moving || err != nil {
			return err
		}
		info, err := conn.Info()
		if err != nil {
			return err
		}
		switch target, _ := rdb.ServerTarget(info.Release()); {
		case !release.Of(target).Has(release.SlotMigrationJobs):
		case target.Fork() == rdb.Valkey:
			moving, err = valkeyMigrates(conn)
		default:
			moving, err = redisMigrates(conn)
		}
		return err
	})
	return moving, err
}

func valkeyMigrates(conn *Conn) (bool, error) {
	jobs, err := conn.Do("CLUSTER", "GETSLOTMIGRATIONS")
	if jobs.FailedWith("ERR unknown") {
		return false, nil // a hosted server that moves slots in its own way
	}
	return slices.ContainsFunc(jobs.Items, func(job Reply) bool {
		state := job.Field("state")
		return !state.IsNull && !slices.Contains([]string{"success", "failed", "cancelled"}, string(state.Text))
	}), err
}

func redisMigrates(conn *Conn) (bool, error) {
	r, err := conn.Do("CLUSTER", "INFO")
	info := ParseInfo(string(r.Text))
	return info.Int("cluster_slot_migration_active_tasks")+info.Int("cluster_slot_migration_active_trim_running") > 0, err
}

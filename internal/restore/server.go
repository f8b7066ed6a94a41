package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/live"
	"github.com/rdbtool/rdbtool/internal/memory"
	"github.com/rdbtool/rdbtool/internal/term"
	"github.com/rdbtool/rdbtool/rdb"
)

// The limits of a server that does not let us ask for them: its defaults.
const (
	defaultMaxArgument = 512 << 20
	defaultMaxCommand  = 1 << 30
)

// A Server is where data goes: one server, or the primaries of a cluster.
type Server struct {
	// Target is the server's release line; in a cluster, that of the oldest shard.
	Target rdb.Target
	shards []*shard
	// bySlot holds the index of each slot's shard. It is nil outside a cluster.
	bySlot []int
}

// A shard is one primary.
type shard struct {
	node live.Node
	// client serves single questions, and link the keys.
	client *redis.Client
	link   *link
	info   live.Info
	// clockLead is how far the server's clock is ahead of ours.
	clockLead               time.Duration
	maxArgument, maxCommand int64
	packing                 memory.Packing
	// limitsKeys is set if the user may not write every key.
	limitsKeys bool
	// takesGroups is set if several strings may go in one MSET or MSETNX.
	takesGroups bool
	// libraries holds the code of the server's function libraries by name.
	libraries map[string]string
}

// Connect logs in to the server, or to every primary of its cluster.
func Connect(ctx context.Context, endpoint *live.Endpoint) (_ *Server, err error) {
	s := new(Server)
	nodes, err := s.findPrimaries(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	for i, node := range nodes {
		link, err := dial(ctx, node)
		if err != nil {
			return nil, err
		}
		sh := &shard{node: node, client: node.Client(), link: link}
		s.shards = append(s.shards, sh)
		if err := sh.look(ctx); err != nil {
			return nil, err
		}
		target, err := sh.info.Target()
		if err != nil {
			return nil, sh.refusal(Other, "cannot be written for: %v", err)
		}
		if all := rdb.Targets(); i == 0 || slices.Index(all, target) < slices.Index(all, s.Target) {
			s.Target = target
		}
	}
	return s, nil
}

func (s *Server) findPrimaries(ctx context.Context, endpoint *live.Endpoint) ([]live.Node, error) {
	node, err := endpoint.Node(ctx)
	if err != nil {
		return nil, err
	}
	info, err := node.Info(ctx)
	if err != nil || !info.InCluster() {
		return []live.Node{node}, err
	}
	shards, err := node.SteadyShards(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, nothingWasSet)
	}
	s.bySlot = make([]int, checksum.Slots)
	primaries := make([]live.Node, len(shards))
	for i, sh := range shards {
		primaries[i] = sh.Primary()
		for _, r := range sh.Slots {
			for slot := r.First; slot <= r.Last; slot++ {
				s.bySlot[slot] = i
			}
		}
	}
	return primaries, nil
}

// Close ends the connections.
func (s *Server) Close() {
	for _, sh := range s.shards {
		sh.link.close()
		_ = sh.client.Close() // it has nothing under way
	}
}

// String names the server for a summary.
func (s *Server) String() string {
	if s.bySlot == nil {
		return fmt.Sprintf("%v (%v)", s.shards[0].node, s.Target)
	}
	return fmt.Sprintf("a cluster of %s (%v)", term.Count(int64(len(s.shards)), "shard"), s.Target)
}

func (s *Server) shardOf(key []byte) int {
	if s.bySlot == nil {
		return 0
	}
	return s.bySlot[checksum.Slot(key)]
}

func (s *Server) drain() error {
	var errs []error
	for _, sh := range s.shards {
		errs = append(errs, sh.link.drain())
	}
	return errors.Join(errs...)
}

func (sh *shard) readInfo(ctx context.Context) (live.Info, error) {
	info, err := live.ReadInfo(ctx, sh.client)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", sh.node, err)
	}
	return info, nil
}

// look reads the server's state and limits.
func (sh *shard) look(ctx context.Context) (err error) {
	if sh.info, err = sh.readInfo(ctx); err != nil {
		return err
	}
	if micros := sh.info.Int("server_time_usec"); micros > 0 {
		sh.clockLead = time.Until(time.UnixMicro(micros))
	}
	switch {
	case !sh.info.IsPrimary():
		return sh.refusal(Other, "is a replica of %s:%s; restore into its primary", sh.info["master_host"], sh.info["master_port"])
	case sh.info.Int("loading") != 0:
		return sh.refusal(Other, "is still loading its data; try again when that is done")
	}
	sh.maxArgument = sh.setting(ctx, "proto-max-bulk-len", defaultMaxArgument)
	sh.maxCommand = sh.setting(ctx, "client-query-buffer-limit", defaultMaxCommand)
	if sh.packing = memory.DefaultPacking; sh.hasMemoryLimit() {
		sh.readPacking(ctx)
	}
	anyKey := rand.Text()
	for _, probe := range [][]string{setProbe(anyKey), restoreProbe(anyKey)} {
		r, err := sh.link.ask(probe...)
		if err != nil {
			return err
		}
		sh.limitsKeys = sh.limitsKeys || r.failedWith("NOPERM")
	}
	return nil
}

// readPacking uses the old names of the settings, which every release knows.
func (sh *shard) readPacking(ctx context.Context) {
	for prefix, limit := range map[string]*memory.PackingLimit{
		"hash-max-ziplist-": &sh.packing.Hash, "zset-max-ziplist-": &sh.packing.SortedSet, "set-max-listpack-": &sh.packing.Set,
	} {
		limit.Elements, limit.Item = sh.setting(ctx, prefix+"entries", limit.Elements), sh.setting(ctx, prefix+"value", limit.Item)
	}
	sh.packing.IntsetMembers = sh.setting(ctx, "set-max-intset-entries", sh.packing.IntsetMembers)
}

// setting returns a number from the configuration. Hosted servers forbid CONFIG.
func (sh *shard) setting(ctx context.Context, name string, otherwise int64) int64 {
	n, err := strconv.ParseInt(sh.client.ConfigGet(ctx, name).Val()[name], 10, 64)
	if err != nil {
		return otherwise
	}
	return n
}

func (sh *shard) now() int64 { return time.Now().Add(sh.clockLead).UnixMilli() }

func (sh *shard) refusal(cause Cause, format string, args ...any) error {
	return &RefusalError{Server: sh.node.String(), Reason: fmt.Sprintf(format, args...), Cause: cause}
}

// Reach fails if [Connect] would.
func Reach(ctx context.Context, endpoint *live.Endpoint) error {
	s, err := Connect(ctx, endpoint)
	if err == nil {
		s.Close()
	}
	return err
}

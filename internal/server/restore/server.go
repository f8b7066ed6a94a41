package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/checksum"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/memory"
	"github.com/rdbtool/rdbtool/internal/server/live"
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
	layout []live.Shard
}

// A shard is one primary.
type shard struct {
	node live.Node
	// questions serves single questions, and link the keys.
	questions *live.Link
	link      *link
	info      live.Info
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
		sh, err := connectShard(ctx, node)
		if err != nil {
			return nil, err
		}
		s.shards = append(s.shards, sh)
		if err := sh.look(); err != nil {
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

func connectShard(ctx context.Context, node live.Node) (*shard, error) {
	questions, err := node.Link(ctx, 0)
	if err != nil {
		return nil, err
	}
	keys, err := node.Link(ctx, cleanupTime)
	if err != nil {
		questions.Close()
		return nil, err
	}
	return &shard{node: node, questions: questions, link: &link{Link: keys, node: node}}, nil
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
	if s.layout, err = node.SteadyShards(ctx); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, nothingWasSet)
	}
	s.bySlot = make([]int, checksum.Slots)
	primaries := make([]live.Node, len(s.layout))
	for i, sh := range s.layout {
		primaries[i] = sh.Primary()
		for _, r := range sh.Slots {
			for slot := r.First; slot <= r.Last; slot++ {
				s.bySlot[slot] = i
			}
		}
	}
	return primaries, nil
}

// checkLayout fails if slots have begun to move, or have moved, since [Connect].
func (s *Server) checkLayout(ctx context.Context) error {
	if s.layout == nil {
		return nil
	}
	if err := s.shards[0].node.StillSteady(ctx, s.layout); err != nil {
		return fmt.Errorf("%w\n%s", err, nothingWasSet)
	}
	return nil
}

// Close ends the connections.
func (s *Server) Close() {
	for _, sh := range s.shards {
		sh.link.Close()
		sh.questions.Close()
	}
}

// String names the server for a summary.
func (s *Server) String() string {
	if s.bySlot == nil {
		return fmt.Sprintf("%v (%v)", s.shards[0].node, s.Target)
	}
	return fmt.Sprintf("a cluster of %s (%v)", display.Count(int64(len(s.shards)), "shard"), s.Target)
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
		errs = append(errs, sh.link.Drain())
	}
	return errors.Join(errs...)
}

// look reads the server's state and limits.
func (sh *shard) look() (err error) {
	if sh.info, err = sh.questions.Info(); err != nil {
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
	sh.maxArgument = sh.setting("proto-max-bulk-len", defaultMaxArgument)
	sh.maxCommand = sh.setting("client-query-buffer-limit", defaultMaxCommand)
	if sh.packing = memory.DefaultPacking; sh.hasMemoryLimit() {
		sh.readPacking()
	}
	anyKey := rand.Text()
	for _, probe := range [][]string{setProbe(anyKey), restoreProbe(anyKey)} {
		r, err := sh.link.Ask(probe...)
		if err != nil {
			return err
		}
		sh.limitsKeys = sh.limitsKeys || r.FailedWith("NOPERM")
	}
	return nil
}

// readPacking uses the old names of the settings, which every release knows.
func (sh *shard) readPacking() {
	for prefix, limit := range map[string]*memory.PackingLimit{
		"hash-max-ziplist-": &sh.packing.Hash, "zset-max-ziplist-": &sh.packing.SortedSet, "set-max-listpack-": &sh.packing.Set,
	} {
		limit.Elements, limit.Item = sh.setting(prefix+"entries", limit.Elements), sh.setting(prefix+"value", limit.Item)
	}
	sh.packing.IntsetMembers = sh.setting("set-max-intset-entries", sh.packing.IntsetMembers)
}

// setting returns a number from the configuration. Hosted servers forbid CONFIG.
func (sh *shard) setting(name string, otherwise int64) int64 {
	r, _ := sh.questions.Ask("CONFIG", "GET", name) // a broken connection shows at the next question
	n, err := strconv.ParseInt(string(r.Field(name).Text), 10, 64)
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

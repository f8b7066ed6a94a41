package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/release"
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
	Target  rdb.Target
	layout  live.Layout
	shards  []*shard
	isProxy bool
}

// A shard is one primary.
type shard struct {
	node live.Node
	// questions serves single questions, and link the keys.
	questions *link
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
	// noRestore is the server's answer to RESTORE, if it has none for this user.
	noRestore         string
	takesTransactions bool
	// proxy is nil for a server that is reached directly.
	proxy *proxy
	// unchecked names the checks that could not be made.
	unchecked []string
	// libraries holds the code of the server's function libraries by name.
	libraries map[string]string
}

// Connect logs in to the server, or to every primary of its cluster.
func Connect(ctx context.Context, endpoint *live.Endpoint) (_ *Server, err error) {
	s := new(Server)
	if err := s.findLayout(ctx, endpoint); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	for i, place := range s.layout.Shards {
		sh, err := connectShard(ctx, place.Primary(), s.isProxy)
		if err != nil {
			return nil, err
		}
		s.shards = append(s.shards, sh)
		if err := sh.look(); err != nil {
			return nil, err
		}
		target, err := sh.target()
		if err != nil {
			return nil, sh.refusal(Other, "cannot be written for: %v", err)
		}
		if i == 0 || release.Of(target) < release.Of(s.Target) {
			s.Target = target
		}
	}
	return s, nil
}

func (sh *shard) target() (rdb.Target, error) {
	if sh.proxy != nil {
		return sh.proxy.oldest, nil
	}
	return sh.info.Target()
}

func connectShard(ctx context.Context, node live.Node, isProxy bool) (*shard, error) {
	questions, err := node.Link(ctx, 0)
	if err != nil {
		return nil, err
	}
	keys, err := node.Link(ctx, cleanupTime)
	if err != nil {
		questions.Close()
		return nil, err
	}
	sh := &shard{node: node, questions: &link{Link: questions, node: node, isProxy: isProxy}, link: &link{Link: keys, node: node, isProxy: isProxy}}
	if isProxy {
		sh.proxy = new(proxy)
	}
	return sh, nil
}

func (s *Server) findLayout(ctx context.Context, endpoint *live.Endpoint) error {
	node, err := endpoint.Node(ctx)
	if err != nil {
		return err
	}
	info, err := node.Info(ctx)
	if s.isProxy = errors.Is(err, live.ErrNoInfo); s.isProxy {
		s.layout = node.AsProxy().Alone()
		return confirmProxy(ctx, node, err)
	} else if err != nil {
		return err
	}
	if s.layout, err = node.Layout(ctx, info); err != nil {
		return beforeWriteError{err}
	}
	return nil
}

// checkLayout fails if slots have begun to move, or have moved, since [Connect].
func (s *Server) checkLayout(ctx context.Context) error {
	if !s.layout.InCluster() {
		return nil
	}
	if err := s.shards[0].node.StillSteady(ctx, s.layout.Shards); err != nil {
		return beforeWriteError{err}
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
	if s.isProxy {
		behind := "servers"
		if n := len(s.shards[0].proxy.keys); n > 0 {
			behind = display.Count(int64(n), "server")
		}
		return fmt.Sprintf("%s behind the proxy %v (%v)", behind, s.shards[0].node, s.Target)
	} else if !s.layout.InCluster() {
		return fmt.Sprintf("%v (%v)", s.shards[0].node, s.Target)
	}
	return fmt.Sprintf("a cluster of %s (%v)", display.Count(int64(len(s.shards)), "shard"), s.Target)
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
	if sh.proxy != nil {
		err = sh.lookBehindProxy()
	} else if sh.info, err = sh.questions.Info(); err == nil {
		err = sh.needWritable(sh.info, "")
	}
	if err != nil {
		return err
	}
	if micros := sh.info.Int("server_time_usec"); micros > 0 {
		sh.clockLead = time.Until(time.UnixMicro(micros))
	}
	sh.maxArgument = sh.setting("proto-max-bulk-len", defaultMaxArgument)
	sh.maxCommand = sh.setting("client-query-buffer-limit", defaultMaxCommand)
	sh.packing = memory.DefaultPacking
	if sh.hasMemoryLimit() {
		sh.readPacking()
	}
	return sh.findWays()
}

func (sh *shard) needWritable(info live.Info, subject string) error {
	switch {
	case !info.IsPrimary():
		return sh.refusal(Other, "%sis a replica of %s:%s; restore into its primary", subject, info["master_host"], info["master_port"])
	case info.Int("loading") != 0:
		return sh.refusal(Other, "%sis still loading its data; try again when that is done", subject)
	}
	return nil
}

// findWays asks which kinds of write the server has for this user.
func (sh *shard) findWays() error {
	anyKey := rand.Text()
	set, setErr := sh.link.Ask(setProbe(anyKey)...)
	restore, err := sh.link.Ask(restoreProbe(anyKey)...)
	if err := cmp.Or(setErr, err); err != nil {
		return err
	}
	sh.limitsKeys = set.FailedWith("NOPERM") || restore.FailedWith("NOPERM") && !lacksCommand(restore)
	if !lacksCommand(restore) || sh.proxy != nil && !sh.proxy.takesScripts() {
		return nil // the check refuses what needs RESTORE, if there is no other way
	}
	sh.noRestore, _, _ = strings.Cut(restore.Failure, ", with args")
	if sh.proxy != nil {
		return nil
	}
	return sh.findTransactions()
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
	if sh.proxy != nil {
		return otherwise
	}
	r, _ := sh.questions.Ask("CONFIG", "GET", name) // a broken connection shows at the next question
	n, err := strconv.ParseInt(string(r.Field(name).Text), 10, 64)
	if err != nil {
		return otherwise
	}
	return n
}

func (sh *shard) now() int64 { return time.Now().Add(sh.clockLead).UnixMilli() }

func (sh *shard) refusal(cause Cause, format string, args ...any) error {
	return beforeWriteError{&RefusalError{Server: sh.node.String(), Reason: fmt.Sprintf(format, args...), Cause: cause}}
}

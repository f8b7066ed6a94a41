package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/retry"
)

// ErrNoReplica is the cause of a refusal of a primary that has no replica which is up to date.
var ErrNoReplica = fault.Data(errors.New("it has no replica that is up to date"))

const (
	// catchUpTime is how long a replica may take to reach what its primary had.
	catchUpTime = 10 * time.Second
	// replicaTimeout is how long one may take to say how far it is.
	replicaTimeout = 3 * time.Second
)

// Replica returns a replica of the node that has all the writes which the node has now. It tries those that
// are given first, and then those that the node lists. A node that is a replica itself stands for itself.
func (n Node) Replica(ctx context.Context, known ...Node) (Node, error) {
	info, err := n.Info(ctx)
	switch {
	case err != nil:
		return Node{}, err
	case info.IsCutOff():
		return Node{}, fmt.Errorf("%s is a replica that has lost its primary, so %w", n, ErrNoReplica)
	case !info.IsPrimary():
		return n, nil
	}
	var faults []string
	candidates := slices.Clone(known)
	for _, listed := range n.listedReplicas(info) {
		if !slices.Contains(candidates, listed) {
			candidates = append(candidates, listed)
		}
	}
	for _, candidate := range candidates {
		err := candidate.awaitOffsetOf(ctx, info)
		if err == nil || ctx.Err() != nil {
			return candidate, ctx.Err()
		}
		faults = append(faults, "\n  "+err.Error())
	}
	return Node{}, fmt.Errorf("%s: %w%s", n, ErrNoReplica, strings.Join(faults, ""))
}

// listedReplicas leaves out those with no port, as which backups attach.
func (n Node) listedReplicas(info Info) (replicas []Node) {
	for i := range min(info.Int("connected_slaves"), int64(len(info))) {
		field := "slave" + strconv.FormatInt(i, 10)
		host, _, _ := strings.Cut(strings.TrimPrefix(info[field], "ip="), ",")
		if port := info.Part(field, "port"); port > 0 {
			replicas = append(replicas, n.endpoint.announcedNode(strconv.FormatInt(port, 10), host))
		}
	}
	return replicas
}

// awaitOffsetOf goes by the replication ID, so an address that leads to some other server is not taken.
func (n Node) awaitOffsetOf(ctx context.Context, primary Info) error {
	for deadline := time.Now().Add(catchUpTime); ; {
		brief, cancel := context.WithTimeout(ctx, replicaTimeout)
		info, err := n.Info(brief)
		cancel()
		behind := primary.Int("master_repl_offset") - info.Int("master_repl_offset")
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%s gives no answer in %v", n, replicaTimeout)
		case err != nil:
			return err
		case info.IsPrimary() || info.IsCutOff() || info["master_replid"] != primary["master_replid"]:
			return fmt.Errorf("%s has no link to that primary", n)
		case behind <= 0:
			return nil
		case time.Now().After(deadline) || !retry.Sleep(ctx, 20*time.Millisecond):
			return fmt.Errorf("%s is still %d bytes behind after %v", n, behind, catchUpTime)
		}
	}
}

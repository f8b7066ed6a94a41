package backup

import (
	"context"
	"sync/atomic"

	"github.com/rdbtool/rdbtool/internal/server/live"
)

// A locator names the nodes of a server or a shard: the primary, and then any replicas that are known.
type locator func(context.Context) ([]live.Node, error)

// findSource returns the function by which a follower finds the node to attach to.
func findSource(fromReplicas bool, locate locator) func(context.Context) (live.Node, error) {
	var last atomic.Pointer[live.Node]
	return func(ctx context.Context) (live.Node, error) {
		nodes, err := locate(ctx)
		if err != nil {
			return live.Node{}, err
		} else if !fromReplicas {
			return nodes[0], nil
		}
		known := nodes[1:]
		if present := last.Load(); present != nil { // It stays with one for as long as that will do.
			known = append([]live.Node{*present}, known...)
		}
		replica, err := nodes[0].Replica(ctx, known...)
		if err == nil {
			last.Store(&replica)
		}
		return replica, err
	}
}

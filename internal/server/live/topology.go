package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/fault"
)

const sentinelTimeout = 3 * time.Second

// Node returns the server that the URL names or, through a Sentinel, the
// present primary: the first that a Sentinel names and that says so itself.
func (e *Endpoint) Node(ctx context.Context) (Node, error) {
	if e.pinned != nil {
		return *e.pinned, nil
	}
	if e.service == "" {
		return Node{Addr: e.addrs[0], network: e.network, login: e.login, endpoint: e}, nil
	}
	var (
		failures []error
		tried    []Node
	)
	for _, addr := range e.addrs {
		primary, err := e.ask(ctx, e.tcpNode(addr, login{}))
		if errors.Is(err, ErrLogin) {
			primary, err = e.ask(ctx, e.tcpNode(addr, e.sentinel))
		}
		switch {
		case errors.Is(err, ErrLogin):
			err = fmt.Errorf("%w (a Sentinel's own password goes in %s)", err, sentinelPasswordVariable)
		case err == nil && !slices.Contains(tried, primary):
			if tried, err = append(tried, primary), primary.confirmPrimary(ctx, addr); err == nil {
				return primary, nil
			}
		}
		failures = append(failures, err)
	}
	return Node{}, errors.Join(failures...)
}

// confirmPrimary is needed because a Sentinel learns late of a failover that it took no part in.
func (n Node) confirmPrimary(ctx context.Context, sentinel string) error {
	info, err := n.Info(ctx)
	if err == nil && !info.IsPrimary() {
		return fault.Dataf("the Sentinel %s names %s as the primary, but that is a replica of %s; try again when the failover is done",
			sentinel, n, net.JoinHostPort(info["master_host"], info["master_port"]))
	}
	return err
}

func (e *Endpoint) ask(ctx context.Context, watcher Node) (Node, error) {
	watcher.role = sentinel
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	addr, err := watcher.Do(ctx, "SENTINEL", "get-master-addr-by-name", e.service)
	if err != nil {
		return Node{}, err
	}
	return e.namedPrimary(watcher, addr)
}

func (e *Endpoint) namedPrimary(watcher Node, addr Reply) (Node, error) {
	if len(addr.Items) != 2 {
		return Node{}, fmt.Errorf("%s: the Sentinel knows no primary named %q", watcher, e.service)
	}
	return e.announcedNode(string(addr.Items[1].Text), string(addr.Items[0].Text)), nil
}

// Identify returns the server that locate names, and its INFO.
func Identify(ctx context.Context, locate func(context.Context) (Node, error)) (Node, Info, error) {
	node, err := locate(ctx)
	if err != nil {
		return node, nil, err
	}
	info, err := node.Info(ctx)
	return node, info, err
}

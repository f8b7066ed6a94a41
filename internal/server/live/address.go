package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// firstTry is how long an announced address may stay silent when its node has another.
const firstTry = 3 * time.Second

// An AddressMap gives the reachable address for an announced one. A host with no port stands for all its ports.
type AddressMap map[address]address

type address struct{ host, port string }

func (a address) String() string { return net.JoinHostPort(a.host, a.port) }

// Add reads ANNOUNCED=REACHABLE, where each is a host, with or without a port.
func (m AddressMap) Add(text string) error {
	left, right, _ := strings.Cut(text, "=")
	from, fromOK := parseAddress(strings.ToLower(strings.TrimSpace(left)))
	to, toOK := parseAddress(strings.TrimSpace(right))
	switch known, has := m[from]; {
	case !fromOK || !toOK:
		return errors.New("give the announced address, =, and the reachable one, such as 10.0.0.5:6379=localhost:7001")
	case has && known != to:
		return fmt.Errorf("%s is mapped twice", left)
	}
	m[from] = to
	return nil
}

func (m AddressMap) find(announced address) (address, bool) {
	host := strings.ToLower(announced.host)
	to, ok := m[address{host, announced.port}]
	if !ok {
		to, ok = m[address{host: host}]
	}
	return address{to.host, cmp.Or(to.port, announced.port)}, ok
}

// A route is what has been announced of a node. It is kept apart from the Node, which stays comparable.
type route struct {
	// addrs are tried in order. The last one that answered is first.
	addrs []string
	// announced is the address before any mapping, and names are the hosts that a certificate may bear.
	announced string
	names     []string
}

// routes holds the route of each announced node by its Addr.
type routes struct {
	mu     sync.Mutex
	byAddr map[string]route
}

func (r *routes) get(addr string) (route, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, ok := r.byAddr[addr]
	return found, ok
}

// learn keeps the order of a known route's addresses, if they are the same ones.
func (r *routes) learn(addr string, news route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.byAddr[addr].addrs; slices.Equal(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(news.addrs))) {
		news.addrs = known
	}
	r.byAddr[addr] = news
}

func (r *routes) prefer(addr, answered string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.byAddr[addr]
	if i := slices.Index(known.addrs, answered); i > 0 {
		known.addrs = slices.Concat(known.addrs[i:], known.addrs[:i])
		r.byAddr[addr] = known
	}
}

// announcedNode returns the node that is announced on a port of one or more hosts, the preferred one first.
func (e *Endpoint) announcedNode(port string, hosts ...string) Node {
	r := route{announced: address{hosts[0], port}.String(), names: hosts}
	for _, host := range hosts {
		if to, ok := e.options.Addresses.find(address{host, port}); ok {
			r.addrs, r.names = []string{to.String()}, append(slices.Clone(hosts), to.host)
			break
		}
		r.addrs = append(r.addrs, address{host, port}.String())
	}
	// Clusters and Sentinels announce addresses, while their certificates often bear only the name in the URL.
	r.names = append(slices.Clone(r.names), hostOf(e.addrs[0]))
	e.routes.learn(r.addrs[0], r)
	return e.tcpNode(r.addrs[0], e.login)
}

// connect opens a socket to the first of the node's addresses that answers, and returns the names that the node goes by.
func (n Node) connect(ctx context.Context) (net.Conn, []string, error) {
	r, isAnnounced := n.endpoint.routes.get(n.Addr)
	if !isAnnounced {
		socket, err := new(net.Dialer).DialContext(ctx, n.network, n.Addr)
		return socket, []string{hostOf(n.Addr), hostOf(n.endpoint.addrs[0])}, err
	}
	var failures []error
	for i, addr := range r.addrs {
		var dialer net.Dialer
		if i < len(r.addrs)-1 {
			dialer.Timeout = firstTry
		}
		socket, err := dialer.DialContext(ctx, n.network, addr)
		if err == nil {
			n.endpoint.routes.prefer(n.Addr, addr)
			return socket, r.names, nil
		}
		failures = append(failures, err)
	}
	err := errors.Join(failures...)
	if r.announced != n.Addr {
		return nil, nil, fmt.Errorf("%w; this is where %s leads from %s", err, n.endpoint.options.flag("map-address"), r.announced)
	} else if slices.Contains(n.endpoint.addrs, n.Addr) {
		return nil, nil, err
	}
	return nil, nil, fmt.Errorf("%w; if this announced address is behind NAT or a port forward, add %s %s=HOST:PORT", err, n.endpoint.options.flag("map-address"), r.announced)
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

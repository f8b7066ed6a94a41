package live

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

const connectTimeout = 10 * time.Second

// ErrLogin is the cause of a refused or missing login.
var ErrLogin = errors.New("cannot log in")

// A Node is one server. Nodes of one Endpoint can be compared.
type Node struct {
	// Addr is host:port, or the path of a socket.
	Addr string

	network  string
	login    login
	endpoint *Endpoint
}

func (n Node) String() string { return n.Addr }

// GoString keeps the password from %#v.
func (n Node) GoString() string { return n.Addr }

func (e *Endpoint) tcpNode(addr string, as login) Node {
	return Node{Addr: addr, network: "tcp", login: as, endpoint: e}
}

// Dial connects and logs in. The connection outlasts ctx, and the caller must close it.
func (n Node) Dial(ctx context.Context) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	host := hostOf(n.Addr)
	socket, err := n.dialAs(ctx, host)
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName && net.ParseIP(host) != nil && hostOf(n.endpoint.addrs[0]) != host {
		// Clusters and Sentinels announce addresses, while their certificates often bear only the name in the URL.
		socket, err = n.dialAs(ctx, hostOf(n.endpoint.addrs[0]))
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return nil, fmt.Errorf("%w; name the authority that signed it with --cacert", err)
	} else if err != nil {
		return nil, err
	}
	conn := newConn(socket)
	stop := context.AfterFunc(ctx, conn.Close)
	err = conn.logIn(n.login)
	if !stop() {
		err = fmt.Errorf("waiting for the answer to AUTH: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func (n Node) dialAs(ctx context.Context, name string) (net.Conn, error) {
	if n.endpoint.tls == nil {
		return new(net.Dialer).DialContext(ctx, n.network, n.Addr)
	}
	config := n.endpoint.tls.Clone()
	config.ServerName = name
	return (&tls.Dialer{Config: config}).DialContext(ctx, n.network, n.Addr)
}

// Use calls do with a connection that is closed when do returns or ctx ends, which
// interrupts a wait for the server. An error gets the server's address.
func (n Node) Use(ctx context.Context, do func(*Conn) error) error {
	conn, err := n.Dial(ctx)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, conn.Close)()
		err = do(conn)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case n.endpoint.tls == nil && n.network == "tcp" && hungUp(err):
		err = fmt.Errorf("%w; if the server needs TLS, use rediss://", err)
	}
	return fmt.Errorf("%s: %w", n, err)
}

// Do is [Conn.Do] on a connection of its own.
func (n Node) Do(ctx context.Context, args ...string) (r Reply, err error) {
	err = n.Use(ctx, func(conn *Conn) error {
		r, err = conn.Do(args...)
		return err
	})
	return r, err
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

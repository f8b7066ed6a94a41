package live

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rdbtool/rdbtool/aof"
)

const (
	connectTimeout = 10 * time.Second
	// Patience is how long a server may stay silent, as in its own repl-timeout.
	Patience = 60 * time.Second
)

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

// Dial returns a connection that is logged in and speaks RESP2. It has no deadline.
func (n Node) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	host := hostOf(n.Addr)
	conn, err := n.dialAs(ctx, host)
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName && net.ParseIP(host) != nil && hostOf(n.endpoint.addrs[0]) != host {
		// Clusters and Sentinels announce addresses, while their certificates often bear only the name in the URL.
		conn, err = n.dialAs(ctx, hostOf(n.endpoint.addrs[0]))
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return nil, fmt.Errorf("%w; name the authority that signed it with --cacert", err)
	} else if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = n.login.send(conn)
	if !stop() {
		err = fmt.Errorf("waiting for the answer to AUTH: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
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

// send logs in. It never repeats the server's answer, which may quote the password.
func (l login) send(conn net.Conn) error {
	args := []string{"AUTH", l.user, l.password}
	switch {
	case l == login{}:
		return nil
	case l.user == "":
		args = []string{"AUTH", l.password}
	}
	if _, err := conn.Write(aof.AppendCommand(nil, args...)); err != nil {
		return err
	}
	line, err := bufio.NewReader(conn).ReadSlice('\n')
	switch answer := string(line); {
	case err != nil:
		return err
	case strings.HasPrefix(answer, "+"):
		return nil
	case strings.HasPrefix(answer, "-WRONGPASS"), strings.HasPrefix(answer, "-ERR invalid password"):
		return fmt.Errorf("%w: the user or password is wrong, or the user is disabled", ErrLogin)
	case strings.Contains(answer, "without any password configured"), strings.Contains(answer, "no password is set"):
		return fmt.Errorf("%w: the server has no password; leave it out of the URL and %s", ErrLogin, passwordVariable)
	case strings.HasPrefix(answer, "-ERR max number of clients"):
		return errors.New("the server has reached its limit of clients")
	case strings.HasPrefix(answer, "-DENIED"):
		return errors.New("the server is in protected mode, and takes only local connections")
	}
	return fmt.Errorf("%w: the server did not accept AUTH", ErrLogin)
}

var silenceClients = sync.OnceFunc(logging.Disable)

// Client returns a client of this server alone, which the caller must close.
// It never sends a command twice.
func (n Node) Client() *redis.Client {
	silenceClients()
	return redis.NewClient(&redis.Options{
		Network:                  n.network,
		Addr:                     n.Addr,
		Dialer:                   func(ctx context.Context, _, _ string) (net.Conn, error) { return n.Dial(ctx) },
		Protocol:                 2,
		MaxRetries:               -1,
		DialerRetries:            1,
		DialTimeout:              connectTimeout,
		ReadTimeout:              Patience,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// Use calls do with a client that is closed when do returns or ctx ends, which
// interrupts a wait for the server. An error gets the server's address.
func (n Node) Use(ctx context.Context, do func(*redis.Client) error) error {
	client := n.Client()
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	err := do(client)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case redis.HasErrorPrefix(err, "NOAUTH"):
		err = fmt.Errorf("%w: the server needs a password; put it in %s, or in the URL", ErrLogin, passwordVariable)
	case n.endpoint.tls == nil && n.network == "tcp" && hungUp(err):
		err = fmt.Errorf("%w; if the server needs TLS, use rediss://", err)
	}
	return fmt.Errorf("%s: %w", n, err)
}

package live

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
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
	role     role
	endpoint *Endpoint
	// id is set for a node of a cluster whose addresses are mapped, and is confirmed on every connection.
	id string
}

type role int

const (
	dataServer role = iota
	sentinel
	proxy
)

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
	socket, names, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	if n.endpoint.tls != nil {
		secured := tls.Client(socket, n.endpoint.tls.config(names))
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		socket = secured
	}
	conn := newConn(socket)
	stop := context.AfterFunc(ctx, conn.Close)
	err = n.greet(conn)
	if !stop() {
		err = fmt.Errorf("waiting for the answer to AUTH: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// greet makes a new connection ready for commands.
func (n Node) greet(conn *Conn) error {
	conn.passwordVariable = n.endpoint.options.ownPasswordVariable()
	if n.role == dataServer {
		conn.names = newPrivateNames(n.endpoint.options.Renames)
	}
	if err := conn.logIn(n.login); err != nil {
		return err
	}
	if err := conn.dropUnknownNames(); hungUp(err) {
		return noInfoError{err}
	} else if err != nil {
		return err
	}
	if n.id != "" {
		if err := n.confirmID(conn, n.id); err != nil {
			return err
		}
	}
	if n.endpoint.clientName == "" || n.role == proxy {
		return nil
	}
	_, err := conn.Ask("CLIENT", "SETNAME", n.endpoint.clientName)
	return err
}

// AsProxy returns the node as a proxy such as twemproxy, which hangs up on a command that it does not know.
// Its connections send none of their own but AUTH and PING.
func (n Node) AsProxy() Node {
	n.role = proxy
	return n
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

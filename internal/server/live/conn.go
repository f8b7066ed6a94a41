package live

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/rdbtool/rdbtool/aof"
)

// ReplyTimeout is how long a server may stay silent, as in its own repl-timeout.
const ReplyTimeout = 60 * time.Second

var errNotRESP = errors.New("the answer is not in the Redis protocol; check the host and port")

// A Conn is a connection that is logged in, and runs one command at a time. It never sends one twice.
type Conn struct {
	socket  *timedSocket
	replies *bufio.Reader
	names   privateNames
	// passwordVariable is the one that errors name.
	passwordVariable string
}

func newConn(conn net.Conn) *Conn {
	socket := &timedSocket{Conn: conn}
	return &Conn{passwordVariable: passwordVariable, socket: socket, replies: bufio.NewReaderSize(socket, 64<<10)}
}

// A timedSocket fails when the server has been silent for too long.
type timedSocket struct{ net.Conn }

func (s *timedSocket) Read(p []byte) (int, error) {
	if err := s.extendTimeout(); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

func (s *timedSocket) extendTimeout() error { return s.SetReadDeadline(time.Now().Add(ReplyTimeout)) }

// Close ends the connection, and any wait for the server. It may be called at any time.
func (c *Conn) Close() { _ = c.socket.Close() }

// Raw returns the bytes of the connection, for what is no exchange of commands and replies.
// A read fails after [ReplyTimeout]. A write must hold whole commands.
func (c *Conn) Raw() io.ReadWriter { return rawConn{c} }

type rawConn struct{ *Conn }

func (c rawConn) Read(p []byte) (int, error) { return c.socket.Read(p) }

func (c rawConn) Write(commands []byte) (int, error) {
	if err := c.write(commands); err != nil {
		return 0, err
	}
	return len(commands), nil
}

// write sends whole commands, under the server's names for them.
func (c *Conn) write(commands []byte) error {
	_, err := c.socket.Write(c.names.apply(commands))
	return err
}

// receive reads the next reply. An error reply is no error.
func (c *Conn) receive() (Reply, error) { return readReply(c.replies, 0) }

// Ask sends one command and waits for its reply. An error reply is no error.
func (c *Conn) Ask(args ...string) (Reply, error) {
	if err := c.write(aof.AppendCommand(nil, args...)); err != nil {
		return Reply{}, err
	}
	return c.receive()
}

// Do is [Conn.Ask] for a command that must succeed. A lack of rights is a [RightsError].
func (c *Conn) Do(args ...string) (Reply, error) {
	r, err := c.Ask(args...)
	switch {
	case err != nil:
		return r, err
	case r.FailedWith("NOAUTH"):
		return r, fmt.Errorf("%w: the server needs a password; put it in %s, or in the URL", ErrLogin, c.passwordVariable)
	case r.FailedWith("NOPERM"):
		right := "+" + args[0]
		if args[0] == "CLUSTER" {
			right += "|" + args[1]
		}
		return r, &RightsError{[]string{strings.ToLower(right)}}
	}
	return r, r.Err()
}

// Info asks for the default sections of INFO.
func (c *Conn) Info() (Info, error) {
	r, err := c.Do("INFO")
	return ParseInfo(string(r.Text)), err
}

// logIn never repeats the server's answer, which may quote the password.
func (c *Conn) logIn(as login) error {
	args := []string{"AUTH", as.user, as.password}
	switch {
	case as == login{}:
		return nil
	case as.user == "":
		args = []string{"AUTH", as.password}
	}
	switch r, err := c.Ask(args...); {
	case !r.Failed():
		return err
	case r.FailedWith("ERR unknown command") && c.names["AUTH"] != "":
		delete(c.names, "AUTH") // see dropUnknownNames
		return c.logIn(as)
	case r.FailedWith("WRONGPASS"), r.FailedWith("ERR invalid password"):
		return fmt.Errorf("%w: the user or password is wrong, or the user is disabled", ErrLogin)
	case strings.Contains(r.Failure, "without any password configured"), strings.Contains(r.Failure, "no password is set"):
		return fmt.Errorf("%w: the server has no password; leave it out of the URL and %s", ErrLogin, c.passwordVariable)
	case r.FailedWith("ERR max number of clients"):
		return errors.New("the server has reached its limit of clients")
	case r.FailedWith("DENIED"):
		return errors.New("the server is in protected mode, and takes only local connections")
	}
	return fmt.Errorf("%w: the server did not accept AUTH", ErrLogin)
}

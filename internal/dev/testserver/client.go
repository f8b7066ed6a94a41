package testserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// Reply is one answer of a server, in RESP2.
type Reply struct {
	Text  string  // a status, a bulk string, or the digits of an integer
	Int   int64   // an integer
	Array []Reply // the items of an array
	Nil   bool    // the null string or the null array
	Err   string  // the message of an error reply
}

// Strings returns the text of each item of an array.
func (r Reply) Strings() []string {
	texts := make([]string, len(r.Array))
	for i, item := range r.Array {
		texts[i] = item.Text
	}
	return texts
}

// Field returns the value of name in an array of alternating names and values,
// or a Nil reply if there is none.
func (r Reply) Field(name string) Reply {
	for i := 0; i+1 < len(r.Array); i += 2 {
		if r.Array[i].Text == name {
			return r.Array[i+1]
		}
	}
	return Reply{Nil: true}
}

// Client is one connection to a server. Arguments and replies may hold any
// bytes. It is not safe for concurrent use.
type Client struct {
	conn net.Conn
	in   *bufio.Reader
	out  *bufio.Writer
}

// Dial connects to a server over "unix" or "tcp".
func Dial(network, address string) (*Client, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, in: bufio.NewReaderSize(conn, 64<<10), out: bufio.NewWriterSize(conn, 64<<10)}, nil
}

// Close closes the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Do runs one command. An error reply is returned as an error.
func (c *Client) Do(args ...string) (Reply, error) {
	replies, err := c.DoAll([][]string{args})
	if err != nil {
		return Reply{}, err
	}
	return replies[0], nil
}

// DoAll is like Pipeline, but returns the first error reply as an error.
func (c *Client) DoAll(commands [][]string) ([]Reply, error) {
	replies, err := c.Pipeline(commands)
	if err != nil {
		return nil, err
	}
	for i, reply := range replies {
		if reply.Err != "" {
			return nil, fmt.Errorf("%.60q: %s", commands[i][:min(len(commands[i]), 12)], reply.Err)
		}
	}
	return replies, nil
}

// Pipeline sends all the commands and then reads their replies. Commands that
// the server rejects have Err set; only a broken connection is an error.
func (c *Client) Pipeline(commands [][]string) ([]Reply, error) {
	// Servers buffer replies without limit, so writing first cannot deadlock.
	var frame []byte
	for _, args := range commands {
		frame = AppendCommand(frame[:0], args...)
		if _, err := c.out.Write(frame); err != nil {
			return nil, err
		}
	}
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	replies := make([]Reply, len(commands))
	for i := range replies {
		if err := c.read(&replies[i]); err != nil {
			return nil, fmt.Errorf("reply to command %d, %.60q: %w", i, commands[i], err)
		}
	}
	return replies, nil
}

// AppendCommand appends a command in RESP, as it is sent and as it is logged.
func AppendCommand(dst []byte, args ...string) []byte {
	dst = append(strconv.AppendInt(append(dst, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		dst = append(strconv.AppendInt(append(dst, '$'), int64(len(arg)), 10), "\r\n"...)
		dst = append(append(dst, arg...), "\r\n"...)
	}
	return dst
}

func (c *Client) read(reply *Reply) error {
	line, err := c.in.ReadString('\n')
	if err != nil {
		return err
	}
	marker, text := line[0], strings.TrimSuffix(line[1:], "\r\n")
	switch marker {
	case '+':
		reply.Text = text
		return nil
	case '-':
		reply.Err = text
		return nil
	case ':':
		reply.Text = text
		reply.Int, err = strconv.ParseInt(text, 10, 64)
		if errors.Is(err, strconv.ErrRange) {
			return nil // array indexes are unsigned; Text holds them
		}
		return err
	case '$', '*':
		size, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		if reply.Nil = size < 0; reply.Nil {
			return nil
		}
		if marker == '*' {
			return c.readArray(reply, size)
		}
		data := make([]byte, size+2)
		_, err = io.ReadFull(c.in, data)
		reply.Text = string(data[:size])
		return err
	}
	return fmt.Errorf("not a RESP2 reply: %q", line)
}

func (c *Client) readArray(reply *Reply, size int) error {
	reply.Array = make([]Reply, size)
	for i := range reply.Array {
		if err := c.read(&reply.Array[i]); err != nil {
			return err
		}
	}
	return nil
}

// Info returns the fields of one section of INFO.
func (c *Client) Info(section string) (map[string]string, error) {
	reply, err := c.Do("INFO", section)
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.SplitSeq(reply.Text, "\r\n") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/keyspace/script"
)

// reply is one token of a RESP2 reply. An array's n elements follow it, each with its own elements.
type reply struct {
	kind script.ReplyKind
	n    int64
	text []byte
}

// Only a script, or the undo of a conditional command, wants a reply. Servers have logged no script since Redis 6.2, so
// the other commands of later releases give none. The methods return a nil error, so that a command can end with one.

func (c *call) emit(r reply) error {
	if c.wantsReply {
		c.replies = append(c.replies, r)
	}
	return nil
}

func (c *call) replyNil() error        { return c.emit(reply{kind: script.NilReply}) }
func (c *call) replyOK() error         { return c.replyStatus("OK") }
func (c *call) replyInt(n int64) error { return c.emit(reply{kind: script.IntReply, n: n}) }
func (c *call) replyCount(n int) error { return c.replyInt(int64(n)) }

func (c *call) replyBool(b bool) error {
	if b {
		return c.replyInt(1)
	}
	return c.replyInt(0)
}

func (c *call) replyStatus(text string) error {
	if !c.wantsReply {
		return nil
	}
	return c.emit(reply{kind: script.StatusReply, text: []byte(text)})
}

func (c *call) replyBulk(text []byte) error {
	c.addBulk(text)
	return nil
}

// The add methods append the parts of a longer reply.

func (c *call) addNil()        { _ = c.replyNil() }
func (c *call) addInt(n int64) { _ = c.replyInt(n) }
func (c *call) addArray(n int) { _ = c.emit(reply{kind: script.ArrayReply, n: int64(n)}) }

func (c *call) addBulk(text []byte) {
	if c.wantsReply {
		c.replies = append(c.replies, reply{kind: script.BulkReply, text: bytes.Clone(text)})
	}
}

// addBulkOrNil appends text if it was found.
func (c *call) addBulkOrNil(text []byte, found bool) {
	if found {
		c.addBulk(text)
	} else {
		c.addNil()
	}
}

// The methods below end a command whose lookup found no value: they return its error if there was
// one, and otherwise give the reply for a missing key.

func (c *call) replyZeroOr(err error) error {
	if err != nil {
		return err
	}
	return c.replyInt(0)
}

func (c *call) replyNilOr(err error) error {
	if err != nil {
		return err
	}
	return c.replyNil()
}

func (c *call) replyEmptyOr(err error) error {
	if err == nil {
		c.addArray(0)
	}
	return err
}

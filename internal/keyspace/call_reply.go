package keyspace

import "bytes"

type replyKind uint8

const (
	nilReply replyKind = iota
	intReply
	bulkReply
	statusReply
	arrayReply
)

// reply is one token of a RESP2 reply. An array's n elements follow it, each with its own elements.
type reply struct {
	kind replyKind
	n    int64
	text []byte
}

// The reply methods cost one branch unless a script is listening. They return a nil error so that a
// command can end with one.

func (c *call) emit(r reply) error {
	if c.wantsReply {
		c.replies = append(c.replies, r)
	}
	return nil
}

func (c *call) replyNil() error        { return c.emit(reply{kind: nilReply}) }
func (c *call) replyOK() error         { return c.replyStatus("OK") }
func (c *call) replyInt(n int64) error { return c.emit(reply{kind: intReply, n: n}) }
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
	return c.emit(reply{kind: statusReply, text: []byte(text)})
}

func (c *call) replyBulk(text []byte) error {
	c.addBulk(text)
	return nil
}

// The add methods append the parts of a longer reply.

func (c *call) addNil()        { _ = c.replyNil() }
func (c *call) addInt(n int64) { _ = c.replyInt(n) }
func (c *call) addArray(n int) { _ = c.emit(reply{kind: arrayReply, n: int64(n)}) }

func (c *call) addBulk(text []byte) {
	if c.wantsReply {
		c.replies = append(c.replies, reply{kind: bulkReply, text: bytes.Clone(text)})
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

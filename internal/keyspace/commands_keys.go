package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

func del(c *call) error {
	before := c.db.keys.len()
	for _, key := range c.args[1:] {
		c.db.remove(key)
	}
	return c.replyCount(before - c.db.keys.len())
}

func exists(c *call) error {
	found := 0
	for _, key := range c.args[1:] {
		if c.db.find(key) != nil {
			found++
		}
	}
	return c.replyCount(found)
}

func typeCommand(c *call) error {
	r := c.db.find(c.args[1])
	switch {
	case r == nil:
		return c.replyStatus("none")
	case r.value.kind() == rdb.TypeModule:
		return errModule
	}
	return c.replyStatus(r.value.kind().String())
}

func keysCommand(c *call) error {
	var matches [][]byte
	for key := range c.db.keys.inOrder() {
		if string(c.args[1]) == "*" || glob.Match(c.args[1], key) {
			matches = append(matches, key)
		}
	}
	c.addArray(len(matches))
	for _, key := range matches {
		c.addBulk(key)
	}
	return nil
}

func rename(c *call) error {
	r := c.db.keys.take(c.args[1])
	if r == nil {
		return errNoSuchKey
	}
	c.db.attach(c.args[2], r)
	return c.replyOK()
}

func renamenx(c *call) error {
	r := c.db.find(c.args[1])
	if r == nil {
		return errNoSuchKey
	}
	if c.db.find(c.args[2]) != nil {
		return c.replyInt(0)
	}
	c.db.remove(c.args[1])
	c.db.attach(c.args[2], r)
	return c.replyInt(1)
}

func (ks *Keyspace) parseDatabase(arg []byte) (*database, error) {
	number, err := parseDatabaseNumber(arg)
	if err != nil {
		return nil, err
	}
	return ks.database(number), nil
}

const errSameKey Failure = "ERR the source and the destination are the same"

func copyCommand(c *call) error {
	number, replace, err := command.ParseCopy(c.args[3:])
	if err != nil {
		return err
	}
	to := c.db
	if number != rdb.NoDB {
		to = c.ks.database(number)
	}
	if to == c.db && bytes.Equal(c.args[1], c.args[2]) {
		return errSameKey
	}
	r := c.db.find(c.args[1])
	if r == nil || !replace && to.find(c.args[2]) != nil {
		return c.replyInt(0)
	}
	// What a value takes shows only once it is decoded.
	if err := r.decode(); err != nil {
		return err
	}
	if err := c.ks.reserve(sizeOf(r.value)); err != nil {
		return err
	}
	to.attach(c.args[2], copyOfRecord(r))
	return c.replyInt(1)
}

func move(c *call) error {
	to, err := c.ks.parseDatabase(c.args[2])
	if err != nil {
		return err
	}
	if to == c.db {
		return errSameKey
	}
	key := c.args[1]
	r := c.db.find(key)
	if r == nil || to.find(key) != nil {
		return c.replyInt(0)
	}
	c.db.remove(key)
	to.attach(key, r)
	return c.replyInt(1)
}

package keyspace

import (
	"bytes"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/rdb"
)

var keyCommands = []Command{
	{Name: "DEL", Arity: -2, keys: allKeys, apply: del},
	{Name: "UNLINK", Arity: -2, keys: allKeys, apply: del},
	{Name: "RENAME", Arity: 3, keys: twoKeys, apply: rename},
	{Name: "RENAMENX", Arity: 3, keys: twoKeys, apply: renamenx},
	{Name: "COPY", Arity: -3, keys: twoKeys, apply: copyCommand},
	{Name: "MOVE", Arity: 3, keys: firstKey, apply: move},
	// A server logs the keys that left as a DEL. Whether they did depends on another server.
	{Name: "MIGRATE", Arity: -6, keys: migratedKeys},
	{Name: "EXISTS", Arity: -2, Flags: ReadOnly, keys: allKeys, apply: exists},
	{Name: "TOUCH", Arity: -2, Flags: ReadOnly, keys: allKeys, apply: exists},
	{Name: "TYPE", Arity: 2, Flags: ReadOnly, keys: firstKey, apply: typeCommand},
	{Name: "KEYS", Arity: 2, Flags: ReadOnly, unnamed: always, apply: keysCommand},
	{Name: "RANDOMKEY", Arity: 1, Flags: ReadOnly, unnamed: always},
	{Name: "SCAN", Arity: -2, Flags: ReadOnly, unnamed: always},
}

func migratedKeys(dst, args [][]byte) [][]byte {
	for i := 6; i < len(args) && len(args[3]) == 0; i++ {
		switch {
		case isWord(args[i], "KEYS"):
			return append(dst, args[i+1:]...)
		case isWord(args[i], "AUTH"):
			i++
		case isWord(args[i], "AUTH2"):
			i += 2
		}
	}
	return append(dst, args[3])
}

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

// parseDatabaseNumber takes any number that a server can be set to have, since the log does not say how many it had.
func parseDatabaseNumber(arg []byte) (int, error) {
	number, err := parseIntIn(arg, 0, rdb.MaxDB)
	return int(number), err
}

func (ks *Keyspace) parseDatabase(arg []byte) (*database, error) {
	number, err := parseDatabaseNumber(arg)
	if err != nil {
		return nil, err
	}
	return ks.database(number), nil
}

// Destination returns the database that a MOVE or COPY names.
func (c *Command) Destination(args [][]byte) (db int, ok bool) {
	var err error
	switch {
	case !c.Accepts(len(args)):
	case c.Name == "MOVE":
		db, err = parseDatabaseNumber(args[2])
		return db, err == nil
	case c.Name == "COPY":
		db, _, err = parseCopyOptions(args[3:])
		return db, err == nil && db != rdb.NoDB
	}
	return 0, false
}

func parseCopyOptions(args [][]byte) (to int, replace bool, err error) {
	for to = rdb.NoDB; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case isWord(args[0], "REPLACE"):
			replace = true
		case isWord(args[0], "DB") && len(args) > 1:
			args = args[1:]
			to, err = parseDatabaseNumber(args[0])
		default:
			err = errSyntax
		}
	}
	return to, replace, err
}

// parseCopy reads the options of COPY. A nil database means the selected one.
func (ks *Keyspace) parseCopy(args [][]byte) (to *database, replace bool, err error) {
	number, replace, err := parseCopyOptions(args[3:])
	if err == nil && number != rdb.NoDB {
		to = ks.database(number)
	}
	return to, replace, err
}

const errSameKey Failure = "ERR the source and the destination are the same"

func copyCommand(c *call) error {
	to, replace, err := c.ks.parseCopy(c.args)
	if err != nil {
		return err
	}
	if to == nil {
		to = c.db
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
	twin := *r
	twin.value = r.value.clone()
	to.attach(c.args[2], &twin)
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

package keyspace

import "strconv"

// hash maps fields to values, each with a deadline or none.
type hash struct {
	fields dict[hashField]
	values arena
}

type hashField struct {
	value    ref
	deadline int64
}

// noDeadline marks a field that does not expire. Real deadlines are never negative.
const noDeadline = -1

func (h *hash) clone() object { return &hash{h.fields.copy(), h.values.copy()} }

func (h *hash) len() int { return h.fields.len() }

// field returns a field, or nil if it or the whole hash is missing.
func (h *hash) field(name []byte) *hashField {
	if h == nil {
		return nil
	}
	return h.fields.find(name)
}

// get returns a field's value, which lasts until the hash next changes.
func (h *hash) get(name []byte) ([]byte, bool) {
	if f := h.field(name); f != nil {
		return h.values.get(f.value), true
	}
	return nil, false
}

// set gives a field a value. One that exists keeps its deadline.
func (h *hash) set(name, value []byte) *hashField {
	f, added := h.fields.insert(name)
	if added {
		*f = hashField{h.values.add(value), noDeadline}
		return f
	}
	if old := h.values.get(f.value); len(old) == len(value) {
		copy(old, value)
		return f
	}
	h.values.release(f.value)
	f.value = h.values.add(value)
	h.tidy()
	return f
}

func (h *hash) remove(name []byte) {
	if f, found := h.fields.remove(name); found {
		h.values.release(f.value)
		h.tidy()
	}
}

func (h *hash) tidy() {
	if !h.values.wasteful() {
		return
	}
	values := h.values.successor()
	for _, f := range h.fields.all() {
		f.value = values.add(h.values.get(f.value))
	}
	h.values = values
}

var hashCommands = []Command{
	{Name: "HSET", Arity: -4, keys: firstKey, apply: hset},
	{Name: "HMSET", Arity: -4, keys: firstKey, apply: hmset},
	{Name: "HSETNX", Arity: 4, keys: firstKey, apply: hsetnx},
	{Name: "HDEL", Arity: -3, keys: firstKey, apply: hdel},
	{Name: "HINCRBY", Arity: 4, keys: firstKey, apply: hincrby},
	{Name: "HINCRBYFLOAT", Arity: 4, keys: firstKey, apply: hincrbyfloat},
	{Name: "HGET", Arity: 3, Flags: ReadOnly, keys: firstKey, apply: hget},
	{Name: "HMGET", Arity: -3, Flags: ReadOnly, keys: firstKey, apply: hmget},
	{Name: "HEXISTS", Arity: 3, Flags: ReadOnly, keys: firstKey, apply: hexists},
	{Name: "HSTRLEN", Arity: 3, Flags: ReadOnly, keys: firstKey, apply: hstrlen},
	{Name: "HLEN", Arity: 2, Flags: ReadOnly, keys: firstKey, apply: lengthOf[*hash]},
	{Name: "HKEYS", Arity: 2, Flags: ReadOnly, keys: firstKey, apply: showHash(true, false)},
	{Name: "HVALS", Arity: 2, Flags: ReadOnly, keys: firstKey, apply: showHash(false, true)},
	{Name: "HGETALL", Arity: 2, Flags: ReadOnly, keys: firstKey, apply: showHash(true, true)},
	{Name: "HRANDFIELD", Arity: -2, Flags: ReadOnly, keys: firstKey},
	{Name: "HSCAN", Arity: -3, Flags: ReadOnly, keys: firstKey},
}

// setFields does the work of HSET and returns the number of new fields.
func (c *call) setFields() (int, error) {
	if len(c.args)%2 != 0 {
		return 0, errArity
	}
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil {
		return 0, err
	}
	before := h.len()
	for i := 2; i < len(c.args); i += 2 {
		h.set(c.args[i], c.args[i+1]).deadline = noDeadline
	}
	return h.len() - before, nil
}

func hset(c *call) error {
	added, err := c.setFields()
	if err != nil {
		return err
	}
	return c.replyCount(added)
}

func hmset(c *call) error {
	if _, err := c.setFields(); err != nil {
		return err
	}
	return c.replyOK()
}

func hsetnx(c *call) error {
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil || h.field(c.args[2]) != nil {
		return c.replyZeroOr(err)
	}
	h.set(c.args[2], c.args[3])
	return c.replyInt(1)
}

func hdel(c *call) error {
	h, err := lookup[*hash](c, c.args[1])
	if h == nil {
		return c.replyZeroOr(err)
	}
	before := h.len()
	for _, name := range c.args[2:] {
		h.remove(name)
	}
	c.dropIfEmpty(c.args[1], h)
	return c.replyCount(before - h.len())
}

func hincrby(c *call) error {
	n, err := parseInt(c.args[3])
	if err != nil {
		return err
	}
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil {
		return err
	}
	if text, found := h.get(c.args[2]); found {
		old, err := parseInt(text)
		if err != nil {
			return err
		}
		if n, err = addInts(old, n); err != nil {
			return err
		}
	}
	var digits [20]byte
	h.set(c.args[2], strconv.AppendInt(digits[:0], n, 10))
	return c.replyInt(n)
}

func hincrbyfloat(c *call) error {
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil {
		return err
	}
	old, found := h.get(c.args[2])
	sum, err := addLongDoubles(old, found, c.args[3])
	if err != nil {
		c.dropIfEmpty(c.args[1], h)
		return err
	}
	h.set(c.args[2], sum)
	return c.replyBulk(sum)
}

func hget(c *call) error {
	h, err := lookup[*hash](c, c.args[1])
	if err == nil {
		c.addBulkOrNil(h.get(c.args[2]))
	}
	return err
}

func hmget(c *call) error {
	h, err := lookup[*hash](c, c.args[1])
	if err != nil {
		return err
	}
	c.addArray(len(c.args) - 2)
	for _, name := range c.args[2:] {
		c.addBulkOrNil(h.get(name))
	}
	return nil
}

func hexists(c *call) error {
	h, err := lookup[*hash](c, c.args[1])
	if err != nil {
		return err
	}
	return c.replyBool(h.field(c.args[2]) != nil)
}

func hstrlen(c *call) error {
	h, err := lookup[*hash](c, c.args[1])
	if err != nil {
		return err
	}
	value, _ := h.get(c.args[2])
	return c.replyCount(len(value))
}

func showHash(names, values bool) func(*call) error {
	return func(c *call) error {
		h, err := lookup[*hash](c, c.args[1])
		if h == nil {
			return c.replyEmptyOr(err)
		}
		if names && values {
			c.addArray(2 * h.len())
		} else {
			c.addArray(h.len())
		}
		for name, f := range h.fields.all() {
			if names {
				c.addBulk(name)
			}
			if values {
				c.addBulk(h.values.get(f.value))
			}
		}
		return nil
	}
}

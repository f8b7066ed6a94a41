package keyspace

import (
	"encoding/binary"
	"iter"
	"strconv"
)

// hash maps fields to values, each with an expiry time or none.
type hash struct {
	// The payload of a field is its value, its expiry time if it has had one, and a byte with the size of that.
	fields members
}

// hashField is what a field holds. The value lasts until the hash next changes.
type hashField struct {
	value     []byte
	expiresAt int64
}

// noExpiry marks a field that does not expire. Real expiry times are never negative.
const noExpiry = -1

const expirySize = 8

func readField(payload []byte) hashField {
	last := len(payload) - 1
	if payload[last] == 0 {
		return hashField{payload[:last:last], noExpiry}
	}
	end := last - expirySize
	return hashField{payload[:end:end], int64(binary.LittleEndian.Uint64(payload[end:]))}
}

func (h *hash) clone() object { return &hash{h.fields.copy()} }

func (h *hash) len() int { return h.fields.len() }

// field returns a field. One that is missing, as all of a nil hash are, is empty and has no expiry time.
func (h *hash) field(name []byte) (hashField, bool) {
	if h != nil {
		if payload, found := h.fields.find(name); found {
			return readField(payload), true
		}
	}
	return hashField{expiresAt: noExpiry}, false
}

func (h *hash) get(name []byte) ([]byte, bool) {
	f, found := h.field(name)
	return f.value, found
}

func (h *hash) has(name []byte) bool {
	_, found := h.field(name)
	return found
}

// set gives a field an expiry time and a value, which must not be borrowed from another field.
func (h *hash) set(name, value []byte, expiresAt int64) {
	tail := 0
	if expiresAt != noExpiry {
		tail = expirySize
	}
	payload := h.fields.put(name, len(value)+tail+1)
	rest := payload[copy(payload, value):]
	rest[tail] = byte(tail)
	if tail > 0 {
		binary.LittleEndian.PutUint64(rest, uint64(expiresAt))
	}
}

// setExpiry changes the expiry time of a field that exists. Only its first one costs a copy of the value.
func (h *hash) setExpiry(name []byte, expiresAt int64) {
	payload, _ := h.fields.find(name)
	if value := readField(payload).value; len(payload) > len(value)+1 {
		binary.LittleEndian.PutUint64(payload[len(value):], uint64(expiresAt))
	} else if expiresAt != noExpiry {
		h.set(name, value, expiresAt)
	}
}

func (h *hash) remove(name []byte) { h.fields.remove(name) }

func (h *hash) all() iter.Seq2[[]byte, hashField] {
	return func(yield func([]byte, hashField) bool) {
		for name, payload := range h.fields.all() {
			if !yield(name, readField(payload)) {
				return
			}
		}
	}
}

func (h *hash) hasExpiries() bool {
	for _, f := range h.all() {
		if f.expiresAt != noExpiry {
			return true
		}
	}
	return false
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
		h.set(c.args[i], c.args[i+1], noExpiry)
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
	if err != nil || h.has(c.args[2]) {
		return c.replyZeroOr(err)
	}
	h.set(c.args[2], c.args[3], noExpiry)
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
	c.forgetMemberTTLs()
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
	f, found := h.field(c.args[2])
	if found {
		old, err := parseInt(f.value)
		if err != nil {
			return err
		}
		if n, err = addInts(old, n); err != nil {
			return err
		}
	}
	var digits [20]byte
	h.set(c.args[2], strconv.AppendInt(digits[:0], n, 10), f.expiresAt)
	return c.replyInt(n)
}

func hincrbyfloat(c *call) error {
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil {
		return err
	}
	f, found := h.field(c.args[2])
	sum, err := addLongDoubles(f.value, found, c.args[3])
	if err != nil {
		c.dropIfEmpty(c.args[1], h)
		return err
	}
	h.set(c.args[2], sum, f.expiresAt)
	return c.replyBulk(sum)
}

func hget(c *call, h *hash) error {
	c.addBulkOrNil(h.get(c.args[2]))
	return nil
}

func hmget(c *call, h *hash) error {
	c.addArray(len(c.args) - 2)
	for _, name := range c.args[2:] {
		c.addBulkOrNil(h.get(name))
	}
	return nil
}

func hexists(c *call, h *hash) error {
	return c.replyBool(h.has(c.args[2]))
}

func hstrlen(c *call, h *hash) error {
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
		for name, f := range h.all() {
			if names {
				c.addBulk(name)
			}
			if values {
				c.addBulk(f.value)
			}
		}
		return nil
	}
}

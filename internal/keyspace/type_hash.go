package keyspace

import "iter"

// hash maps fields to values, each with an expiry time or none.
type hash struct {
	// The payload of a field is its value, its expiry time if it has had one, and a byte with the width of
	// that. The byte also has integerValue if the value is packed as one.
	fields members
}

const integerValue = 0x80

// hashField is what a field holds. The value lasts until the hash next changes.
type hashField struct {
	value     []byte
	expiresAt int64
}

// noExpiry marks a field that does not expire. Real expiry times are never negative.
const noExpiry = -1

// splitField returns the parts of a payload. The expiry time may be empty.
func splitField(payload []byte) (value item, expiry []byte) {
	last := len(payload) - 1
	end := last - int(payload[last]&^integerValue)
	value.body = payload[:end]
	if payload[last]&integerValue != 0 {
		value.head = longHead + byte(end)
	}
	return value, payload[end:last]
}

// expiryOf returns the expiry time in a payload, which is empty for a missing field.
func expiryOf(payload []byte) int64 {
	if len(payload) > 0 {
		if _, expiry := splitField(payload); len(expiry) > 0 {
			return readInt(expiry)
		}
	}
	return noExpiry
}

func readField(payload []byte, digits *numerals) hashField {
	value, _ := splitField(payload)
	return hashField{value.text(digits), expiryOf(payload)}
}

func (h *hash) clone() object { return &hash{h.fields.copy()} }

func (h *hash) len() int { return h.fields.len() }

// field returns a field. One that is missing, as all of a nil hash are, is empty and has no expiry time.
func (h *hash) field(name []byte) (hashField, bool) {
	if h != nil {
		if payload, found := h.fields.find(name); found {
			return readField(payload, nil), true
		}
	}
	return hashField{expiresAt: noExpiry}, false
}

func (h *hash) get(name []byte) ([]byte, bool) {
	f, found := h.field(name)
	return f.value, found
}

func (h *hash) has(name []byte) bool { return h != nil && h.fields.seek(name).found }

// set gives a field an expiry time and a value, which must not be borrowed from the hash.
func (h *hash) set(name, value []byte, expiresAt int64) {
	var room [8]byte
	h.setAt(new(h.fields.seek(name)), name, itemOf(value, &room), expiresAt)
}

// setAt is set for a field that has been sought.
func (h *hash) setAt(s *spot, name []byte, value item, expiresAt int64) {
	width := 0
	if expiresAt != noExpiry {
		width = intWidth(expiresAt)
	} else if spare := len(s.payload) - len(value.body) - 1; spare > 0 && spare <= 8 {
		width = spare // A field that keeps its size stays where it is.
	}
	payload := h.fields.put(s, name, len(value.body)+width+1, mostFields)
	rest := payload[copy(payload, value.body):]
	writeInt(rest[:width], expiresAt)
	rest[width] = byte(width)
	if value.head > longHead {
		rest[width] |= integerValue
	}
}

// setExpiry changes the expiry time of a field that was found. Only a wider one costs a copy of the value.
func (h *hash) setExpiry(s *spot, name []byte, expiresAt int64) {
	if value, expiry := splitField(s.payload); len(expiry) >= intWidth(expiresAt) {
		writeInt(expiry, expiresAt)
	} else if expiresAt != noExpiry {
		var room [64]byte
		h.setAt(s, name, item{value.head, append(room[:0], value.body...)}, expiresAt)
	}
}

func (h *hash) remove(name []byte) { h.fields.remove(name) }

func (h *hash) all() iter.Seq2[[]byte, hashField] {
	return func(yield func([]byte, hashField) bool) {
		var digits numerals
		for name, payload := range h.fields.each(&digits) {
			if !yield(name, readField(payload, &digits)) {
				return
			}
		}
	}
}

// latestExpiry is noExpiry if no field has a TTL.
func (h *hash) latestExpiry() int64 {
	latest := int64(noExpiry)
	for _, payload := range h.fields.each(&numerals{skipped: true}) {
		latest = max(latest, expiryOf(payload))
	}
	return latest
}

// hset is HSET, or the older HMSET, which does not reply with a count.
func hset(counts bool) func(*call) error {
	return func(c *call) error {
		if len(c.args)%2 != 0 {
			return errArity
		}
		h, err := lookupOrCreate[hash](c, c.args[1])
		if err != nil {
			return err
		}
		before := h.len()
		for i := 2; i < len(c.args); i += 2 {
			h.set(c.args[i], c.args[i+1], noExpiry)
		}
		if !counts {
			return c.replyOK()
		}
		return c.replyCount(h.len() - before)
	}
}

func hsetnx(c *call) error {
	h, err := lookupOrCreate[hash](c, c.args[1])
	if err != nil || h.has(c.args[2]) {
		return c.replyZeroOr(err)
	}
	h.set(c.args[2], c.args[3], noExpiry)
	return c.replyInt(1)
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
	s := h.fields.seek(c.args[2])
	if s.found {
		old, _ := splitField(s.payload)
		if old.head <= longHead {
			return errNotInteger
		}
		if n, err = addInts(readInt(old.body), n); err != nil {
			return err
		}
	}
	var room [8]byte
	h.setAt(&s, c.args[2], intItem(n, &room), expiryOf(s.payload))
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

func hget(c *call, h *hash, name []byte) { c.addBulkOrNil(h.get(name)) }

func hexists(c *call, h *hash, name []byte) { _ = c.replyBool(h.has(name)) }

func hstrlen(c *call, h *hash, name []byte) {
	value, _ := h.get(name)
	c.addInt(int64(len(value)))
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

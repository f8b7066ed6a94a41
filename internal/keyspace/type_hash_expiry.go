package keyspace

import (
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// parseFields finds "FIELDS n ..." among args, with width arguments to a field. Redis 8 takes options
// on either side of it. They go to option, which returns how many arguments it took, or 0 to refuse.
func parseFields(args [][]byte, width int, option func([][]byte) int) (fields [][]byte, err error) {
	for len(args) > 0 {
		taken := 0
		if fields == nil && len(args) > 1 && isWord(args[0], "FIELDS") {
			n, err := parseIntIn(args[1], 1, int64((len(args)-2)/width))
			if err != nil {
				return nil, err
			}
			taken = 2 + int(n)*width
			fields = args[2:taken]
		} else if option != nil {
			taken = option(args)
		}
		if taken == 0 {
			return nil, errSyntax
		}
		args = args[taken:]
	}
	if fields == nil {
		return nil, errSyntax
	}
	return fields, nil
}

// resolveFieldTTL works out a field's new expiry time, which is noExpiry if no time was given.
func (c *call) resolveFieldTTL(ttl *ttlChange) error {
	ttl.expiresAt = noExpiry
	err := ttl.resolve(c, 0)
	// Valkey has no such limit, and may have written an AOF that does not name its server.
	if err == nil && ttl.expiresAt > rdb.MaxRedisFieldExpiry && c.ks.Writer.Has(release.FieldExpiryLimit) {
		return errExpireTime
	}
	return err
}

// eachField calls change for each of the named fields that exists, with where it is.
func (c *call) eachField(names [][]byte, change func(h *hash, s spot, name []byte)) error {
	h, err := lookup[*hash](c, c.args[1])
	if h == nil {
		return err
	}
	for _, name := range names {
		if s := h.fields.seek(name); s.found {
			change(h, s, name)
		}
	}
	c.dropIfEmpty(c.args[1], h)
	return nil
}

func hexpire(form timeForm) func(*call) error {
	return func(c *call) error {
		var condition expiryCondition
		names, err := parseFields(c.args[3:], 1, func(args [][]byte) int {
			if condition.take(args[0]) && !condition.contradictory() {
				return 1
			}
			return 0
		})
		if err != nil {
			return err
		}
		ttl := ttlChange{time: c.args[2], form: form}
		if err := c.resolveFieldTTL(&ttl); err != nil {
			return err
		}
		return c.eachField(names, func(h *hash, s spot, name []byte) {
			if expiresAt := expiryOf(s.payload); condition.allows(expiresAt != noExpiry, expiresAt, ttl.expiresAt) {
				h.setExpiry(&s, name, ttl.expiresAt)
			}
		})
	}
}

// changeFields is for the commands that take fields and no option.
func changeFields(change func(h *hash, s spot, name []byte)) func(*call) error {
	return func(c *call) error {
		names, err := parseFields(c.args[2:], 1, nil)
		if err != nil {
			return err
		}
		return c.eachField(names, change)
	}
}

func persistField(h *hash, s spot, name []byte) { h.setExpiry(&s, name, noExpiry) }

func deleteField(h *hash, _ spot, name []byte) { h.remove(name) }

func hgetex(c *call) error {
	var ttl ttlChange
	names, err := parseFields(c.args[2:], 1, func(args [][]byte) int { return ttl.take(args, "PERSIST") })
	if err != nil {
		return err
	}
	if err := c.resolveFieldTTL(&ttl); err != nil {
		return err
	}
	return c.eachField(names, func(h *hash, s spot, name []byte) {
		if ttl.timed() || ttl.persist {
			h.setExpiry(&s, name, ttl.expiresAt)
		}
	})
}

type hsetexOptions struct {
	// nx and xx ask about the key, fnx and fxx about every field.
	nx, xx, fnx, fxx bool
	ttl              ttlChange
}

func (o *hsetexOptions) take(args [][]byte) int {
	switch word := args[0]; {
	case isWord(word, "NX") && !o.xx:
		o.nx = true
	case isWord(word, "XX") && !o.nx:
		o.xx = true
	case isWord(word, "FNX") && !o.fxx:
		o.fnx = true
	case isWord(word, "FXX") && !o.fnx:
		o.fxx = true
	default:
		return o.ttl.take(args, "KEEPTTL")
	}
	return 1
}

func hsetex(c *call) error {
	var o hsetexOptions
	pairs, err := parseFields(c.args[2:], 2, o.take)
	if err != nil {
		return err
	}
	if err := c.resolveFieldTTL(&o.ttl); err != nil {
		return err
	}
	h, err := lookup[*hash](c, c.args[1])
	if err != nil || o.nx && h != nil || o.xx && h == nil {
		return c.replyZeroOr(err)
	}
	for i := 0; i < len(pairs) && (o.fnx || o.fxx); i += 2 {
		if h.has(pairs[i]) != o.fxx {
			return c.replyInt(0)
		}
	}
	if h == nil {
		h = &hash{}
		c.db.put(c.args[1], h)
	}
	for i := 0; i < len(pairs); i += 2 {
		s, expiresAt := h.fields.seek(pairs[i]), o.ttl.expiresAt
		if o.ttl.keep {
			expiresAt = expiryOf(s.payload)
		}
		var room [8]byte
		h.setAt(&s, pairs[i], itemOf(pairs[i+1], &room), expiresAt)
	}
	return c.replyInt(1)
}

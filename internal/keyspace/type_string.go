package keyspace

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
)

// maxStringSize is the servers' default limit on a string that a command grows.
const maxStringSize = 512 << 20

// farthestOffset is beyond any memory, and leaves room for arithmetic.
const farthestOffset = 1 << 56

// str is a string value. Commands change data in place.
type str struct{ data []byte }

func (s *str) clone() object { return &str{bytes.Clone(s.data)} }

// assign copies data into the string, in its old memory where that is a fair fit.
func (s *str) assign(data []byte) {
	if len(data) > cap(s.data) || cap(s.data) > 4*len(data)+flatBytes {
		s.data = bytes.Clone(data)
		return
	}
	s.data = s.data[:len(data)] // Unlike append, this stores no pointer for the garbage collector to look at.
	copy(s.data, data)
}

// padded returns the string at key, created if need be, with zero bytes added until it has at least size.
func (c *call) padded(key []byte, size int64) (*str, error) {
	s, err := lookup[*str](c, key)
	old := s.bytes()
	switch {
	case err != nil || size <= int64(len(old)):
		return s, err
	case size > maxStringSize && c.wantsReply:
		// A logged command did succeed, on a server with a higher limit. A script's may not have.
		return nil, errTooLong
	}
	if err := c.ks.reserve(size - int64(len(old))); err != nil {
		return nil, err
	}
	if s == nil {
		s = &str{}
		c.db.put(key, s)
	}
	if size > 2*int64(cap(old)) {
		// Unlike append, make leaves fresh pages untouched, so they take no memory.
		s.data = make([]byte, size)
		copy(s.data, old)
	} else {
		s.data = append(old, make([]byte, int(size)-len(old))...)
	}
	return s, nil
}

// bytes returns the contents, which are empty for a missing key.
func (s *str) bytes() []byte {
	if s == nil {
		return nil
	}
	return s.data
}

func (s *str) digest() []byte { return fmt.Appendf(nil, "%016x", xxh3.Hash(s.data)) }

// setString makes a key a string, whatever it held.
func (db *database) setString(key, data []byte, ttl *ttlChange) {
	next := expiryAt(ttl.expiresAt, ttl.timed())
	if !ttl.keep && db.overwrite(key, data, next) {
		return
	}
	slot, added := db.place(key)
	r, s := *slot, (*str)(nil)
	if !added {
		s, _ = r.value.(*str)
	}
	if s == nil {
		*slot = db.blank(formString)
		if !added {
			(*slot).expiry = r.expiry
		}
		r = *slot
		s = r.value.(*str)
	}
	s.assign(data)
	r.extras = nil
	if !ttl.keep {
		r.expiry = next
	}
}

// valueTest is one of the conditions IFEQ, IFNE, IFDEQ and IFDNE.
type valueTest struct {
	given, byDigest, wantEqual bool
	operand                    []byte
}

func parseValueTest(name, operand []byte) valueTest {
	t := valueTest{operand: operand}
	t.byDigest = isWord(name, "IFDEQ") || isWord(name, "IFDNE")
	t.wantEqual = isWord(name, "IFDEQ") || isWord(name, "IFEQ")
	t.given = t.byDigest || t.wantEqual || isWord(name, "IFNE")
	return t
}

func (t valueTest) passes(s *str) (bool, error) {
	switch {
	case s == nil:
		return !t.wantEqual, nil
	case !t.byDigest:
		return bytes.Equal(s.data, t.operand) == t.wantEqual, nil
	case len(t.operand) != 16:
		return false, errSyntax
	}
	return bytes.EqualFold(s.digest(), t.operand) == t.wantEqual, nil
}

type setOptions struct {
	nx, xx, get bool
	test        valueTest
	ttl         ttlChange
}

func (o *setOptions) parse(c *call, args [][]byte) error {
	for len(args) > 0 {
		n := 1
		switch taken := o.ttl.take(args, "KEEPTTL"); {
		case taken > 0:
			n = taken
		case isWord(args[0], "NX") && !o.xx && !o.test.given:
			o.nx = true
		case isWord(args[0], "XX") && !o.nx && !o.test.given:
			o.xx = true
		case isWord(args[0], "GET"):
			o.get = true
		case len(args) > 1 && !o.nx && !o.xx && !o.test.given:
			if o.test, n = parseValueTest(args[0], args[1]), 2; !o.test.given {
				return errSyntax
			}
		default:
			return errSyntax
		}
		args = args[n:]
	}
	return o.ttl.resolve(c, 1)
}

func setCommand(c *call) error {
	var o setOptions
	if err := o.parse(c, c.args[3:]); err != nil {
		return err
	}
	key, allowed := c.args[1], true
	if o.nx || o.xx {
		allowed = (c.db.find(key) != nil) == o.xx
	}
	if o.get || o.test.given {
		old, err := lookup[*str](c, key)
		if err == nil && o.test.given {
			allowed, err = o.test.passes(old)
		}
		if err != nil {
			return err
		}
		if o.get {
			c.addBulkOrNil(old.bytes(), old != nil)
		}
	}
	if allowed {
		c.db.setString(key, c.args[2], &o.ttl)
	}
	switch {
	case o.get:
		return nil
	case !allowed:
		return c.replyNil()
	}
	return c.replyOK()
}

func setex(form timeForm) func(*call) error {
	return func(c *call) error {
		ttl := ttlChange{time: c.args[2], form: form}
		if err := ttl.resolve(c, 1); err != nil {
			return err
		}
		c.db.setString(c.args[1], c.args[3], &ttl)
		return c.replyOK()
	}
}

// setPairs sets all of the keys, or none if one of them fails NX or XX.
func (c *call) setPairs(pairs [][]byte, o *setOptions) bool {
	for i := 0; i < len(pairs) && (o.nx || o.xx); i += 2 {
		if (c.db.find(pairs[i]) != nil) != o.xx {
			return false
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		c.db.setString(pairs[i], pairs[i+1], &o.ttl)
	}
	return true
}

func mset(c *call) error {
	if len(c.args)%2 == 0 {
		return errArity
	}
	c.setPairs(c.args[1:], &setOptions{})
	return c.replyOK()
}

func msetnx(c *call) error {
	if len(c.args)%2 == 0 {
		return errArity
	}
	return c.replyBool(c.setPairs(c.args[1:], &setOptions{nx: true}))
}

func msetex(c *call) error {
	n, err := parseIntIn(c.args[1], 1, int64(len(c.args)-2)/2)
	if err != nil {
		return err
	}
	var o setOptions
	if err := o.parse(c, c.args[2+2*n:]); err != nil {
		return err
	}
	if o.get || o.test.given {
		return errSyntax
	}
	return c.replyBool(c.setPairs(c.args[2:2+2*n], &o))
}

func getCommand(c *call) error {
	s, err := lookup[*str](c, c.args[1])
	if err == nil {
		c.addBulkOrNil(s.bytes(), s != nil)
	}
	return err
}

func getset(c *call) error {
	err := getCommand(c)
	if err == nil {
		c.db.setString(c.args[1], c.args[2], &ttlChange{})
	}
	return err
}

func getdel(c *call) error {
	err := getCommand(c)
	if err == nil {
		c.db.remove(c.args[1])
	}
	return err
}

func getex(c *call) error {
	var ttl ttlChange
	for args := c.args[2:]; len(args) > 0; {
		n := ttl.take(args, "PERSIST")
		if n == 0 {
			return errSyntax
		}
		args = args[n:]
	}
	r := c.db.find(c.args[1])
	if r == nil {
		return c.replyNil()
	}
	if err := ttl.resolve(c, 1); err != nil {
		return err
	}
	err := getCommand(c)
	if err == nil && (ttl.timed() || ttl.persist) {
		r.expiry = expiryAt(ttl.expiresAt, ttl.timed())
	}
	return err
}

func delex(c *call) error {
	if len(c.args) == 2 {
		return del(c)
	}
	if len(c.args) != 4 {
		return errArity
	}
	return c.deleteIf(parseValueTest(c.args[2], c.args[3]))
}

func delifeq(c *call) error {
	return c.deleteIf(valueTest{given: true, wantEqual: true, operand: c.args[2]})
}

func (c *call) deleteIf(test valueTest) error {
	s, err := lookup[*str](c, c.args[1])
	if s == nil {
		return c.replyZeroOr(err)
	}
	if !test.given {
		return errSyntax
	}
	passes, err := test.passes(s)
	if err != nil {
		return err
	}
	return c.replyBool(passes && c.db.remove(c.args[1]))
}

func appendCommand(c *call) error {
	s, err := lookupOrCreate[str](c, c.args[1])
	if err != nil {
		return err
	}
	// The size is not limited: these bytes really are in the AOF, so the server was set to allow them.
	s.data = append(s.data, c.args[2]...)
	return c.replyCount(len(s.data))
}

func setrange(c *call) error {
	offset, err := parseCount(c.args[2])
	if err != nil {
		return err
	}
	patch := c.args[3]
	if len(patch) == 0 {
		return strlen(c)
	}
	s, err := c.padded(c.args[1], min(offset, farthestOffset)+int64(len(patch)))
	if err != nil {
		return err
	}
	copy(s.data[offset:], patch)
	return c.replyCount(len(s.data))
}

func mget(c *call) error {
	c.addArray(len(c.args) - 1)
	for _, key := range c.args[1:] {
		s, err := lookup[*str](c, key)
		if err != nil && !errors.Is(err, errWrongType) {
			return err
		}
		c.addBulkOrNil(s.bytes(), s != nil)
	}
	return nil
}

var strlen = reading(func(c *call, s *str) error { return c.replyCount(len(s.bytes())) })

func getrange(c *call, s *str) error {
	data, err := c.bytesInRange(s)
	if err != nil {
		return err
	}
	return c.replyBulk(data)
}

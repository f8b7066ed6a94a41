package keyspace

import "math"

// expiry is a key's expiry time or, as the zero value, none. It takes one word, to keep a record small.
type expiry struct{ biased uint64 }

// expiryAt returns the expiry for an expiry time in Unix milliseconds, if there is one.
func expiryAt(expiresAt int64, expires bool) expiry {
	if !expires {
		return expiry{}
	}
	return expiry{max(uint64(expiresAt)+1<<63, 1)}
}

func (e expiry) expires() bool { return e.biased != 0 }

// expiresAt returns Unix milliseconds, or 0 if there is none.
func (e expiry) expiresAt() int64 {
	if !e.expires() {
		return 0
	}
	return int64(e.biased - 1<<63)
}

// timeForm says how a command writes an expiry time.
type timeForm struct {
	unit     int64 // milliseconds in one unit
	relative bool
}

var (
	inSeconds      = timeForm{1000, true}
	inMilliseconds = timeForm{1, true}
	atSecond       = timeForm{1000, false}
	atMillisecond  = timeForm{1, false}
)

// timeOption recognises EX, PX, EXAT and PXAT.
func timeOption(arg []byte) (timeForm, bool) {
	switch {
	case isWord(arg, "PXAT"):
		return atMillisecond, true
	case isWord(arg, "EX"):
		return inSeconds, true
	case isWord(arg, "PX"):
		return inMilliseconds, true
	case isWord(arg, "EXAT"):
		return atSecond, true
	}
	return timeForm{}, false
}

// parseExpiry turns a time of at least least units into Unix milliseconds.
func (c *call) parseExpiry(arg []byte, form timeForm, least int64) (int64, error) {
	n, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	if n < least || n > math.MaxInt64/form.unit || n < math.MinInt64/form.unit {
		return 0, errExpireTime
	}
	n *= form.unit
	if !form.relative {
		return n, nil
	}
	if n, err = addInts(n, c.ks.Now); err != nil {
		return 0, errExpireTime
	}
	return n, nil
}

// ttlChange is the choice among EX, PX, EXAT, PXAT, KEEPTTL and PERSIST that many commands offer.
type ttlChange struct {
	time          []byte
	form          timeForm
	keep, persist bool
	expiresAt     int64
}

func (t *ttlChange) timed() bool { return t.form.unit != 0 }

// take consumes a time option, or the word other (KEEPTTL or PERSIST), from the start of args. It
// returns how many arguments that was: none for another word, or one that clashes with an earlier choice.
func (t *ttlChange) take(args [][]byte, other string) int {
	if isWord(args[0], other) && !t.timed() {
		t.keep, t.persist = other == "KEEPTTL", other == "PERSIST"
		return 1
	}
	form, ok := timeOption(args[0])
	if !ok || len(args) < 2 || t.keep || t.persist || t.timed() && form != t.form {
		return 0
	}
	t.form, t.time = form, args[1]
	return 2
}

// resolve works out the expiry time once all options are read.
func (t *ttlChange) resolve(c *call, least int64) (err error) {
	if t.timed() {
		t.expiresAt, err = c.parseExpiry(t.time, t.form, least)
	}
	return err
}

// expiryCondition is a combination of NX, XX, GT and LT.
type expiryCondition struct{ nx, xx, gt, lt bool }

func (e *expiryCondition) take(arg []byte) bool {
	switch {
	case isWord(arg, "NX"):
		e.nx = true
	case isWord(arg, "XX"):
		e.xx = true
	case isWord(arg, "GT"):
		e.gt = true
	case isWord(arg, "LT"):
		e.lt = true
	default:
		return false
	}
	return true
}

func (e expiryCondition) contradictory() bool { return e.nx && (e.xx || e.gt || e.lt) || e.gt && e.lt }

// allows reports whether next may replace the current expiry time. Having none counts as the latest of all.
func (e expiryCondition) allows(expires bool, current, next int64) bool {
	if !expires {
		return !e.xx && !e.gt
	}
	return !e.nx && (!e.gt || next > current) && (!e.lt || next < current)
}

func expire(form timeForm) func(*call) error {
	return func(c *call) error {
		var condition expiryCondition
		for _, arg := range c.args[3:] {
			if !condition.take(arg) || condition.contradictory() {
				return errSyntax
			}
		}
		expiresAt, err := c.parseExpiry(c.args[2], form, math.MinInt64)
		if err != nil {
			return err
		}
		r := c.db.find(c.args[1])
		if r == nil || !condition.allows(r.expires(), r.expiresAt(), expiresAt) {
			return c.replyInt(0)
		}
		// An RDB reads a negative time as none at all, and the key must still count as expired.
		r.expiry = expiryAt(max(expiresAt, 0), true)
		return c.replyInt(1)
	}
}

func persist(c *call) error {
	r := c.db.find(c.args[1])
	if r == nil || !r.expires() {
		return c.replyInt(0)
	}
	r.expiry = expiry{}
	return c.replyInt(1)
}

// The replies to a question about an expiry time, when there is none to give.
const (
	replyNoExpiry = -1
	replyMissing  = -2
)

func ttl(form timeForm) func(*call) error {
	return func(c *call) error {
		r := c.db.find(c.args[1])
		switch {
		case r == nil:
			return c.replyInt(replyMissing)
		case !r.expires():
			return c.replyInt(replyNoExpiry)
		}
		return c.replyInt((max(r.expiresAt()-c.ks.Now, 0) + form.unit/2) / form.unit)
	}
}

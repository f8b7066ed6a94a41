package keyspace

import (
	"cmp"
	"math"
	"math/big"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/release"
)

func incrby(sign int64) func(*call) error {
	return func(c *call) error {
		by, err := parseInt(c.args[2])
		if err != nil {
			return err
		}
		if sign < 0 && by == math.MinInt64 && !c.ks.Writer.Lacks(release.DecrementOverflowCheck) {
			return errOverflow
		}
		return c.increment(sign * by)
	}
}

func (c *call) increment(by int64) error {
	s, err := lookup[*str](c, c.args[1])
	if err != nil {
		return err
	}
	var n int64
	if s == nil {
		r := c.db.blank(formString)
		s = r.value.(*str)
		c.db.attach(c.args[1], r)
	} else if n, err = parseInt(s.data); err != nil {
		return err
	}
	if n, err = addInts(n, by); err != nil {
		return err
	}
	var digits [20]byte
	s.assign(strconv.AppendInt(digits[:0], n, 10))
	return c.replyInt(n)
}

func incrbyfloat(c *call) error {
	s, err := lookup[*str](c, c.args[1])
	if err != nil {
		return err
	}
	sum, err := addLongDoubles(s.bytes(), s != nil, c.args[2])
	if err != nil {
		return err
	}
	c.db.setString(c.args[1], sum, &ttlChange{keep: true})
	return c.replyBulk(sum)
}

type increxOptions struct {
	by, low, high          []byte
	float, saturate, ifNew bool
	ttl                    ttlChange
}

func (o *increxOptions) parse(c *call, args [][]byte) error {
	for len(args) > 0 {
		word, n := args[0], 2
		switch {
		case isWord(word, "SATURATE") && !o.saturate:
			o.saturate, n = true, 1
		case isWord(word, "ENX") && !o.ifNew:
			o.ifNew, n = true, 1
		case len(args) > 1 && o.by == nil && (isWord(word, "BYINT") || isWord(word, "BYFLOAT")):
			o.by, o.float = args[1], isWord(word, "BYFLOAT")
		case len(args) > 1 && o.low == nil && isWord(word, "LBOUND"):
			o.low = args[1]
		case len(args) > 1 && o.high == nil && isWord(word, "UBOUND"):
			o.high = args[1]
		case o.ttl.timed() || o.ttl.persist:
			return errSyntax
		default:
			if n = o.ttl.take(args, "PERSIST"); n == 0 {
				return errSyntax
			}
		}
		args = args[n:]
	}
	if o.ifNew && !o.ttl.timed() {
		return errSyntax
	}
	return o.ttl.resolve(c, 1)
}

// number reads an operand, or gives absent for a nil one. A long double holds any 64-bit integer
// exactly, and a sum that it must round is out of bounds anyway, so one path serves both modes.
func (o *increxOptions) number(text []byte, absent *big.Float) (*big.Float, error) {
	switch {
	case text == nil:
		return absent, nil
	case o.float:
		return parseLongDouble(text)
	}
	n, err := parseInt(text)
	return longDouble(n), err
}

func increx(c *call) error {
	var o increxOptions
	if err := o.parse(c, c.args[2:]); err != nil {
		return err
	}
	r := c.db.find(c.args[1])
	s, err := valueOf[*str](r)
	if err != nil {
		return err
	}
	if s != nil && len(s.data) == 0 {
		return errNotInteger
	}
	low, high := longDouble(math.MinInt64), longDouble(math.MaxInt64)
	if o.float {
		low, high = new(big.Float).Neg(maxLongDouble), maxLongDouble
	}
	old, oldErr := o.number(s.bytes(), longDouble(0))
	by, byErr := o.number(o.by, longDouble(1))
	low, lowErr := o.number(o.low, low)
	high, highErr := o.number(o.high, high)
	if err := cmp.Or(oldErr, byErr, lowErr, highErr); err != nil {
		return err
	}
	if old.IsInf() || by.IsInf() || low.Cmp(high) > 0 {
		return errOutOfRange
	}

	sum := longDouble(0).Add(old, by)
	bounded := sum
	if sum.Cmp(low) < 0 {
		bounded = low
	} else if sum.Cmp(high) > 0 {
		bounded = high
	}
	if bounded != sum && !o.saturate {
		return nil
	}
	change := longDouble(0).Sub(bounded, old)
	if _, accuracy := change.Int64(); bounded.IsInf() || !o.float && accuracy != big.Exact {
		return errOverflow
	}
	o.ttl.keep = !o.ttl.persist && (!o.ttl.timed() || o.ifNew && r != nil && r.expires())
	c.db.setString(c.args[1], formatLongDouble(bounded), &o.ttl)
	return nil
}

package keyspace

import (
	"cmp"
	"math"
)

func listPush(to side) func(*call) error {
	return func(c *call) error {
		l, err := lookupOrCreate[list](c, c.args[1])
		if err != nil {
			return err
		}
		for _, element := range c.args[2:] {
			l.push(element, to)
		}
		return c.replyCount(l.len())
	}
}

func ifExists(apply func(*call) error) func(*call) error {
	return func(c *call) error {
		if c.db.find(c.args[1]) == nil {
			return c.replyInt(0)
		}
		return apply(c)
	}
}

func listPop(from side) func(*call) error {
	return func(c *call) error {
		count, err := popCount(c.args)
		if err != nil {
			return err
		}
		l, err := lookup[*list](c, c.args[1])
		if l == nil {
			return c.replyNilOr(err)
		}
		n := int(min(count, int64(l.len())))
		if len(c.args) == 3 {
			c.addArray(n)
		}
		for i := 0; i < n && c.wantsReply; i++ {
			c.addBulk(l.at(l.index(from, i)))
		}
		l.drop(from, n)
		c.dropIfEmpty(c.args[1], l)
		return nil
	}
}

func lmove(c *call) error {
	from, to, err := parseMoveSides(c.args)
	if err != nil {
		return err
	}
	source, err := lookup[*list](c, c.args[1])
	if source == nil {
		return c.replyNilOr(err)
	}
	destination, err := lookupOrCreate[list](c, c.args[2])
	if err != nil {
		return err
	}
	if c.wantsReply {
		c.addBulk(source.at(source.index(from, 0)))
	}
	source.move(from, destination, to)
	c.dropIfEmpty(c.args[1], source)
	return nil
}

func linsert(c *call) error {
	where, err := parseSide(c.args[2], "BEFORE", "AFTER")
	if err != nil {
		return err
	}
	l, err := lookup[*list](c, c.args[1])
	if l == nil {
		return c.replyZeroOr(err)
	}
	pivots := l.positionsOf(c.args[3], left, 1)
	if len(pivots) == 0 {
		return c.replyInt(-1)
	}
	if where == right {
		pivots[0]++
	}
	l.insert(pivots[0], c.args[4])
	return c.replyCount(l.len())
}

// listPosition finds the list and index that LSET and LINDEX name. The index is negative if out of range.
func (c *call) listPosition() (*list, int, error) {
	l, err := lookup[*list](c, c.args[1])
	if l == nil {
		return nil, -1, err
	}
	i, err := parseInt(c.args[2])
	if i < 0 {
		i += int64(l.len())
	}
	if err != nil || i < 0 || i >= int64(l.len()) {
		return l, -1, err
	}
	return l, int(i), nil
}

func lset(c *call) error {
	l, i, err := c.listPosition()
	if i < 0 {
		return cmp.Or[error](err, errOutOfRange)
	}
	l.replace(i, c.args[3])
	return c.replyOK()
}

func lindex(c *call) error {
	l, i, err := c.listPosition()
	if i < 0 {
		return c.replyNilOr(err)
	}
	return c.replyBulk(l.at(i))
}

// removalOf returns the end from which LREM starts for a count, and how many elements it removes at most.
func removalOf(count int64) (from side, limit uint64) {
	return side(count < 0), cmp.Or(uint64(max(count, -count)), math.MaxUint64)
}

func lrem(c *call) error {
	count, err := parseIntIn(c.args[2], -math.MaxInt64, math.MaxInt64)
	if err != nil {
		return err
	}
	l, err := lookup[*list](c, c.args[1])
	if l == nil {
		return c.replyZeroOr(err)
	}
	from, limit := removalOf(count)
	removed := l.removeEqual(c.args[3], from, limit)
	c.dropIfEmpty(c.args[1], l)
	return c.replyCount(removed)
}

// listRange finds the list, nil if missing, and the half-open range that LTRIM and LRANGE name.
func (c *call) listRange() (l *list, from, to int, err error) {
	start, stop, err := parseIntPair(c.args[2], c.args[3])
	if err != nil {
		return nil, 0, 0, err
	}
	if l, err = lookup[*list](c, c.args[1]); l != nil {
		from, to = clampRange(start, stop, l.len())
	}
	return l, from, to, err
}

func ltrim(c *call) error {
	l, from, to, err := c.listRange()
	if err != nil {
		return err
	}
	if l != nil {
		l.drop(right, l.len()-to)
		l.drop(left, from)
		c.dropIfEmpty(c.args[1], l)
	}
	return c.replyOK()
}

func lrange(c *call) error {
	l, from, to, err := c.listRange()
	if err != nil {
		return err
	}
	c.addArray(to - from)
	if l != nil {
		for element := range l.between(from, to, &numerals{reused: true}) {
			c.addBulk(element)
		}
	}
	return nil
}

func lpos(c *call, l *list) (err error) {
	rank, count, reach := int64(1), int64(-1), int64(0)
	for args := c.args[3:]; len(args) > 0; args = args[2:] {
		switch {
		case len(args) < 2:
			err = errSyntax
		case isWord(args[0], "RANK"):
			rank, err = parseIntIn(args[1], -math.MaxInt64, math.MaxInt64)
		case isWord(args[0], "COUNT"):
			count, err = parseCount(args[1])
		case isWord(args[0], "MAXLEN"):
			reach, err = parseCount(args[1])
		default:
			err = errSyntax
		}
		if err != nil || rank == 0 {
			return cmp.Or[error](err, errOutOfRange)
		}
	}
	var found []int
	skip, wanted := max(rank, -rank)-1, cmp.Or(max(count, -count), math.MaxInt64)
	if l != nil {
		within := int(min(cmp.Or(reach, math.MaxInt64), int64(l.len())))
		found = l.appendPositions(nil, within, c.args[2], side(rank < 0), uint64(skip)+uint64(wanted))
		found = found[min(skip, int64(len(found))):]
	}
	if count >= 0 {
		c.addArray(len(found))
	} else if len(found) == 0 {
		c.addNil()
	}
	for _, i := range found {
		c.addInt(int64(i))
	}
	return nil
}

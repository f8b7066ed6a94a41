package keyspace

import "math"

var zsetCommands = handlers{
	"ZADD":     zaddCommand,
	"ZINCRBY":  zincrby,
	"ZREM":     zrem,
	"ZPOPMIN":  zpop(left),
	"ZPOPMAX":  zpop(right),
	"BZPOPMIN": blocking(-1, zpopAny(left)),
	"BZPOPMAX": blocking(-1, zpopAny(right)),
	"ZMPOP":    zmpop,
	"BZMPOP":   blocking(1, zmpop),
	"ZCARD":    lengthOf[*zset],
	"ZSCORE":   zscore(false),
	"ZMSCORE":  zscore(true),
	"ZRANK":    zrank(left),
	"ZREVRANK": zrank(right),
}

type zaddOptions struct{ nx, xx, gt, lt, ch, incr bool }

func (o *zaddOptions) take(arg []byte) bool {
	switch {
	case isWord(arg, "NX"):
		o.nx = true
	case isWord(arg, "XX"):
		o.xx = true
	case isWord(arg, "GT"):
		o.gt = true
	case isWord(arg, "LT"):
		o.lt = true
	case isWord(arg, "CH"):
		o.ch = true
	case isWord(arg, "INCR"):
		o.incr = true
	default:
		return false
	}
	return true
}

func zaddCommand(c *call) error {
	var o zaddOptions
	pairs := c.args[2:]
	for len(pairs) > 0 && o.take(pairs[0]) {
		pairs = pairs[1:]
	}
	if len(pairs) == 0 || len(pairs)%2 != 0 || o.nx && (o.xx || o.gt || o.lt) || o.gt && o.lt || o.incr && len(pairs) > 2 {
		return errSyntax
	}
	return c.addScored(pairs, o)
}

func zincrby(c *call) error { return c.addScored(c.args[2:], zaddOptions{incr: true}) }

func (c *call) addScored(pairs [][]byte, o zaddOptions) error {
	scores := make([]float64, 0, 8)
	for i := 0; i < len(pairs); i += 2 {
		score, err := parseFloat(pairs[i])
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	z, err := lookupOrCreate[zset](c, c.args[1])
	if err != nil {
		return err
	}
	z.large = z.large || len(scores) > compactZsetLen
	counted, skipped := 0, false
	for i, score := range scores {
		member := pairs[2*i+1]
		old, exists := z.score(member)
		if exists && o.incr && !o.nx {
			if score += old; math.IsNaN(score) {
				return errNotFloat
			}
		}
		scores[i] = score
		skipped = !exists && o.xx || exists && (o.nx || o.gt && score <= old || o.lt && score >= old)
		if skipped || exists && score == old {
			continue
		}
		z.set(member, score)
		if score == 0 {
			z.set(member, c.storedScore(z, score))
		}
		if !exists || o.ch {
			counted++
		}
	}
	c.dropIfEmpty(c.args[1], z)
	switch {
	case !o.incr:
		return c.replyCount(counted)
	case skipped:
		return c.replyNil()
	}
	c.addScore(scores[0])
	return nil
}

func zrem(c *call) error {
	z, err := lookup[*zset](c, c.args[1])
	if z == nil {
		return c.replyZeroOr(err)
	}
	before := z.len()
	for _, member := range c.args[2:] {
		z.remove(member)
	}
	c.dropIfEmpty(c.args[1], z)
	return c.replyCount(before - z.len())
}

// popScored pops a member, and adds it and its score to the reply.
func (c *call) popScored(key []byte, z *zset, from side) {
	rank := 0
	if from == right {
		rank = z.len() - 1
	}
	item := z.removeAt(rank)
	c.addBulk(item.member)
	c.addScore(item.score)
	c.dropIfEmpty(key, z)
}

func zpop(from side) func(*call) error {
	return func(c *call) (err error) {
		count := int64(1)
		if len(c.args) > 3 {
			return errSyntax
		}
		if len(c.args) == 3 {
			if count, err = parseCount(c.args[2]); err != nil {
				return err
			}
		}
		z, err := lookup[*zset](c, c.args[1])
		if z == nil {
			return c.replyEmptyOr(err)
		}
		n := int(min(count, int64(z.len())))
		c.addArray(2 * n)
		for range n {
			c.popScored(c.args[1], z, from)
		}
		return nil
	}
}

func zpopAny(from side) func(*call) error {
	return func(c *call) error {
		key, z, err := firstPresent[*zset](c, c.args[1:])
		if z == nil {
			return c.replyNilOr(err)
		}
		c.addArray(3)
		c.addBulk(key)
		c.popScored(key, z, from)
		return nil
	}
}

func zmpop(c *call) error {
	pop, err := parseMultiPop(c.args[1:], "MIN", "MAX")
	if err != nil {
		return err
	}
	key, z, err := firstPresent[*zset](c, pop.keys)
	if z == nil {
		return c.replyNilOr(err)
	}
	n := int(min(pop.count, int64(z.len())))
	c.addArray(2)
	c.addBulk(key)
	c.addArray(n)
	for range n {
		c.addArray(2)
		c.popScored(key, z, pop.from)
	}
	return nil
}

func zscore(many bool) func(*call) error {
	return func(c *call) error {
		z, err := lookup[*zset](c, c.args[1])
		if err != nil {
			return err
		}
		if many {
			c.addArray(len(c.args) - 2)
		}
		for _, member := range c.args[2:] {
			if score, found := z.score(member); found {
				c.addScore(score)
			} else {
				c.addNil()
			}
		}
		return nil
	}
}

func zrank(from side) func(*call) error {
	return func(c *call) error {
		withScore := len(c.args) == 4 && isWord(c.args[3], "WITHSCORE")
		if len(c.args) > 3 && !withScore {
			return errSyntax
		}
		z, err := lookup[*zset](c, c.args[1])
		score, found := z.score(c.args[2])
		if !found {
			return c.replyNilOr(err)
		}
		rank := z.search(func(item scored) bool { return compareScored(item, scored{score, c.args[2]}) >= 0 })
		if from == right {
			rank = z.len() - 1 - rank
		}
		if !withScore {
			return c.replyCount(rank)
		}
		c.addArray(2)
		c.addInt(int64(rank))
		c.addScore(score)
		return nil
	}
}

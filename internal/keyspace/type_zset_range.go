package keyspace

import (
	"bytes"
	"cmp"
	"slices"
)

type rangeKind uint8

const (
	byRank rangeKind = iota
	byScore
	byLex
)

// zsetBound is one end of a range of scores or members.
type zsetBound struct {
	scored
	exclusive bool
	// infinite is -1 for the lexical bound "-", and 1 for "+".
	infinite int
}

func parseZsetBound(arg []byte, by rangeKind) (b zsetBound, err error) {
	text, exclusive := bytes.CutPrefix(arg, []byte("("))
	b.exclusive = exclusive
	switch {
	case by == byScore && len(text) > 0:
		b.score, err = parseFloat(text)
	case by == byScore:
	case exclusive || bytes.HasPrefix(arg, []byte("[")):
		b.member = arg[1:]
	case string(arg) == "-":
		b.infinite = -1
	case string(arg) == "+":
		b.infinite = 1
	default:
		err = errSyntax
	}
	return b, err
}

// zsetQuery describes a range of a sorted set.
type zsetQuery struct {
	by rangeKind
	// open means that options may still choose the kind and direction.
	open, reverse, withScores bool
	offset, limit             int64

	start, stop int64
	low, high   zsetBound
}

// parse reads the two ends of the range and the options after them.
func (q *zsetQuery) parse(args [][]byte) (err error) {
	q.limit = -1
	for options := args[2:]; len(options) > 0; options = options[1:] {
		switch word := options[0]; {
		case isWord(word, "WITHSCORES"):
			q.withScores = true
		case isWord(word, "LIMIT") && len(options) > 2:
			if q.offset, q.limit, err = parseIntPair(options[1], options[2]); err != nil {
				return err
			}
			options = options[2:]
		case isWord(word, "REV") && q.open && !q.reverse:
			q.reverse = true
		case isWord(word, "BYSCORE") && q.open && q.by == byRank:
			q.by = byScore
		case isWord(word, "BYLEX") && q.open && q.by == byRank:
			q.by = byLex
		default:
			return errSyntax
		}
	}
	if q.by == byRank && q.limit != -1 || q.by == byLex && q.withScores {
		return errSyntax
	}
	low, high := args[0], args[1]
	if q.by == byRank {
		q.start, q.stop, err = parseIntPair(low, high)
		return err
	}
	if q.reverse {
		low, high = high, low
	}
	if q.low, err = parseZsetBound(low, q.by); err == nil {
		q.high, err = parseZsetBound(high, q.by)
	}
	return err
}

// compare is for lexical bounds.
func (b *zsetBound) compare(item scored) int {
	return cmp.Or(-b.infinite, bytes.Compare(item.member, b.member))
}

func (q *zsetQuery) reachesLow(item scored) bool {
	order := q.low.compare(item)
	return order > 0 || order == 0 && !q.low.exclusive
}

func (q *zsetQuery) passesHigh(item scored) bool {
	order := q.high.compare(item)
	return order > 0 || order == 0 && q.high.exclusive
}

// ranks returns the half-open range of ranks that the query selects.
func (q *zsetQuery) ranks(z *zset) (from, to int) {
	n := z.len()
	switch {
	case q.by == byRank:
		from, to = clampRange(q.start, q.stop, n)
		if q.reverse {
			return n - to, n - from
		}
		return from, to
	case q.by == byScore:
		from, to = z.rankOfScore(q.low.score, q.low.exclusive), z.rankOfScore(q.high.score, !q.high.exclusive)
	case z.at(0).score != z.at(n-1).score:
		from, to = q.walk(z)
	default:
		from, to = z.search(q.reachesLow), z.search(q.passesHigh)
	}
	size := int64(to - from)
	if q.offset < 0 || q.offset >= size {
		return 0, 0
	}
	size -= q.offset
	if q.limit >= 0 {
		size = min(size, q.limit)
	}
	if q.reverse {
		to -= int(q.offset)
		return to - int(size), to
	}
	from += int(q.offset)
	return from, from + int(size)
}

// walk finds a lexical range among unequal scores, where members are not in lexical order. Servers
// leave the result unspecified; this is the run that they reach by walking a small set from one end.
func (q *zsetQuery) walk(z *zset) (from, to int) {
	n := z.len()
	if !q.reachesLow(z.at(n-1)) || q.passesHigh(z.at(0)) {
		return 0, 0
	}
	if q.reverse {
		for to = n; q.passesHigh(z.at(to - 1)); {
			to--
		}
		for from = to; from > 0 && q.reachesLow(z.at(from-1)); {
			from--
		}
		return from, to
	}
	for !q.reachesLow(z.at(from)) {
		from++
	}
	for to = from; to < n && !q.passesHigh(z.at(to)); {
		to++
	}
	return from, to
}

// query runs q on "key low high options...". The set is nil, and the range empty, if the key is missing.
func (c *call) query(q *zsetQuery, args [][]byte) (z *zset, from, to int, err error) {
	if err = q.parse(args[1:]); err != nil {
		return nil, 0, 0, err
	}
	if z, err = lookup[*zset](c, args[0]); z != nil {
		from, to = q.ranks(z)
	}
	return z, from, to, err
}

func zremrange(by rangeKind) func(*call) error {
	return func(c *call) error {
		z, from, to, err := c.query(&zsetQuery{by: by}, c.args[1:])
		if z == nil {
			return c.replyZeroOr(err)
		}
		z.removeRanks(from, to)
		c.dropIfEmpty(c.args[1], z)
		return c.replyCount(to - from)
	}
}

func zcount(by rangeKind) func(*call) error {
	return func(c *call) error {
		_, from, to, err := c.query(&zsetQuery{by: by}, c.args[1:])
		if err != nil {
			return err
		}
		return c.replyCount(to - from)
	}
}

func zrangestore(c *call) error {
	q := zsetQuery{open: true}
	z, from, to, err := c.query(&q, c.args[2:])
	if err != nil {
		return err
	}
	if q.withScores {
		return errSyntax
	}
	result := &zset{}
	for member, score := range z.between(from, to) {
		result.set(member, score)
	}
	return c.storeZset(c.args[1], result)
}

func zrange(preset zsetQuery) func(*call) error {
	return func(c *call) error {
		q := preset
		z, from, to, err := c.query(&q, c.args[1:])
		if err != nil {
			return err
		}
		c.addRange(z, from, to, side(q.reverse), q.withScores)
		return nil
	}
}

// addRange appends the members of a half-open range of ranks, starting from one of its ends.
func (c *call) addRange(z *zset, from, to int, start side, withScores bool) {
	if !c.wantsReply {
		return
	}
	items := make([]scored, 0, to-from)
	for member, score := range z.between(from, to) {
		items = append(items, scored{score, member})
	}
	if start == right {
		slices.Reverse(items)
	}
	if withScores {
		c.addArray(2 * len(items))
	} else {
		c.addArray(len(items))
	}
	for _, item := range items {
		c.addBulk(item.member)
		if withScores {
			c.addScore(item.score)
		}
	}
}

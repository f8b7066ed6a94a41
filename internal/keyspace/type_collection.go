package keyspace

import (
	"math"
	"slices"
)

// collection is a value made of elements. A key never holds an empty one.
type collection interface {
	object
	len() int
}

// store makes value the result of a command such as SUNIONSTORE, and replies with its length.
func (c *call) store(key []byte, value collection) error {
	if err := c.ks.reserve(sizeOf(value)); err != nil {
		return err
	}
	if value.len() == 0 {
		c.db.remove(key)
	} else {
		c.db.put(key, value)
	}
	return c.replyCount(value.len())
}

// dropIfEmpty deletes a key whose last element has gone.
func (c *call) dropIfEmpty(key []byte, value collection) {
	if value.len() == 0 {
		c.db.remove(key)
	}
}

// lengthOf is LLEN, SCARD and their like.
func lengthOf[T interface {
	comparable
	collection
}](c *call) error {
	var missing T
	value, err := lookup[T](c, c.args[1])
	if value == missing {
		return c.replyZeroOr(err)
	}
	return c.replyCount(value.len())
}

// firstPresent returns the first of the keys that exists, as the pops over several keys need.
func firstPresent[T object](c *call, keys [][]byte) (key []byte, value T, err error) {
	for _, key := range keys {
		if r := c.db.find(key); r != nil {
			value, err = valueOf[T](r)
			return key, value, err
		}
	}
	return nil, value, nil
}

// side is an end of a list or of a sorted set, whose lowest score is on the left.
type side bool

const (
	left  side = false
	right side = true
)

// position turns a distance from this end of n elements into a position from the left.
func (s side) position(distance, n int) int {
	if s == right {
		return n - 1 - distance
	}
	return distance
}

func parseSide(arg []byte, leftWord, rightWord string) (side, error) {
	if !isWord(arg, leftWord) && !isWord(arg, rightWord) {
		return left, errSyntax
	}
	return side(isWord(arg, rightWord)), nil
}

// multiPop holds the arguments of LMPOP and ZMPOP.
type multiPop struct {
	keys  [][]byte
	from  side
	count int64
}

// parseMultiPop reads "numkeys key... side [COUNT n]".
func parseMultiPop(args [][]byte, leftWord, rightWord string) (multiPop, error) {
	n, err := parseIntIn(args[0], 1, int64(len(args)-2))
	if err != nil {
		return multiPop{}, err
	}
	pop := multiPop{keys: args[1 : 1+n], count: 1}
	if pop.from, err = parseSide(args[1+n], leftWord, rightWord); err != nil {
		return pop, err
	}
	switch rest := args[2+n:]; {
	case len(rest) == 2 && isWord(rest[0], "COUNT"):
		pop.count, err = parseIntIn(rest[1], 1, math.MaxInt64)
	case len(rest) != 0:
		err = errSyntax
	}
	return pop, err
}

// blocking runs a blocking command, which never waits in an AOF, as apply without its timeout.
// That is the argument at timeoutAt, or the last one if timeoutAt is negative.
func blocking(timeoutAt int, apply func(*call) error) func(*call) error {
	return func(c *call) error {
		at := timeoutAt
		if at < 0 {
			at = len(c.args) - 1
		}
		if seconds, err := parseFloat(c.args[at]); err != nil || seconds < 0 || seconds > math.MaxInt64/1000 {
			return errOutOfRange
		}
		c.args = slices.Concat(c.args[:at], c.args[at+1:])
		return apply(c)
	}
}

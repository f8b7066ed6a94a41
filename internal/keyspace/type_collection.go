package keyspace

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/rdb"
)

// collection is a value made of elements. A key never holds an empty one.
type collection interface {
	object
	len() int
}

// newCollection returns an empty one of a type, or nil if the type is no collection.
func newCollection(kind rdb.Type) collection {
	switch kind {
	case rdb.TypeHash:
		return &hash{}
	case rdb.TypeSet:
		return &set{}
	case rdb.TypeSortedSet:
		return &zset{}
	case rdb.TypeList:
		return &list{}
	case rdb.TypeArray:
		return &array{}
	}
	return nil
}

// membersOf returns what a hash, a set or a sorted set is made of, and nil for any other value.
func membersOf(value object) *members {
	switch v := value.(type) {
	case *set:
		return &v.members
	case *hash:
		return &v.fields
	case *zset:
		return &v.scores
	}
	return nil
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

// reading makes a command of a function that reads the value of the first key, which is nil if that is missing.
func reading[T object](read func(*call, T) error) func(*call) error {
	return func(c *call) error {
		value, err := lookup[T](c, c.args[1])
		if err != nil {
			return err
		}
		return read(c, value)
	}
}

// readOne is reading for a command that asks about one member.
func readOne[T object](answer func(c *call, value T, name []byte)) func(*call) error {
	return reading(func(c *call, value T) error {
		answer(c, value, c.args[2])
		return nil
	})
}

// readEach is readOne for a command that asks about several.
func readEach[T object](answer func(c *call, value T, name []byte)) func(*call) error {
	return reading(func(c *call, value T) error {
		c.addArray(len(c.args) - 2)
		for _, name := range c.args[2:] {
			answer(c, value, name)
		}
		return nil
	})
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

// removeMembers is HDEL, SREM or ZREM.
func removeMembers[T interface {
	comparable
	collection
	remove(name []byte)
}](c *call) error {
	var missing T
	value, err := lookup[T](c, c.args[1])
	if value == missing {
		return c.replyZeroOr(err)
	}
	before := value.len()
	for _, name := range c.args[2:] {
		value.remove(name)
	}
	c.forgetMemberTTLs()
	c.dropIfEmpty(c.args[1], value)
	return c.replyCount(before - value.len())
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

// span returns the half-open range of the positions of count elements at this end of n.
func (s side) span(count, n int) (from, to int) {
	if s == right {
		return n - count, n
	}
	return 0, count
}

func parseSide(arg []byte, leftWord, rightWord string) (side, error) {
	if !isWord(arg, leftWord) && !isWord(arg, rightWord) {
		return left, errSyntax
	}
	return side(isWord(arg, rightWord)), nil
}

// parseMoveSides reads the ends of LMOVE and BLMOVE. RPOPLPUSH and BRPOPLPUSH have fewer arguments, and name none.
func parseMoveSides(args [][]byte) (from, to side, err error) {
	if len(args) < 5 {
		return right, left, nil
	}
	from, fromErr := parseSide(args[3], "LEFT", "RIGHT")
	to, toErr := parseSide(args[4], "LEFT", "RIGHT")
	return from, to, cmp.Or(fromErr, toErr)
}

// popCount reads the count that may follow the key of a pop.
func popCount(args [][]byte) (int64, error) {
	switch len(args) {
	case 2:
		return 1, nil
	case 3:
		return parseCount(args[2])
	}
	return 0, errSyntax
}

// multiPop is a pop from the first of several keys that exists.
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

// popOf describes any pop from a list or a sorted set, as far as its arguments are right.
func popOf(command *Command, args [][]byte) (pop multiPop) {
	switch name := command.Name; name {
	case "LMPOP", "BLMPOP":
		pop, _ = parseMultiPop(args[len(name)-len("MPOP"):], "LEFT", "RIGHT")
	case "ZMPOP", "BZMPOP":
		pop, _ = parseMultiPop(args[len(name)-len("MPOP"):], "MIN", "MAX")
	default:
		pop = multiPop{from: side(strings.HasSuffix(name, "RPOP") || strings.HasSuffix(name, "MAX")), count: 1}
		if name[0] != 'B' {
			pop.count, _ = popCount(args)
		}
	}
	return pop
}

// twoEnded is a list or a sorted set.
type twoEnded interface {
	collection
	// drop removes count elements from one end.
	drop(from side, count int)
}

func popFirst[T twoEnded](c *call, pop multiPop) error {
	for _, key := range pop.keys {
		if r := c.db.find(key); r != nil {
			value, err := valueOf[T](r)
			if err == nil {
				value.drop(pop.from, int(min(pop.count, int64(value.len()))))
				c.dropIfEmpty(key, value)
			}
			return err
		}
	}
	return nil
}

// blockingPop is BLPOP, BZPOPMIN and their like.
func blockingPop[T twoEnded](from side) func(*call) error {
	return blocking(-1, func(c *call) error { return popFirst[T](c, multiPop{c.args[1:], from, 1}) })
}

// mpop is LMPOP or ZMPOP.
func mpop[T twoEnded](leftWord, rightWord string) func(*call) error {
	return func(c *call) error {
		pop, err := parseMultiPop(c.args[1:], leftWord, rightWord)
		if err != nil {
			return err
		}
		return popFirst[T](c, pop)
	}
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

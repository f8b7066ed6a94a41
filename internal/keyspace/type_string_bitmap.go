package keyspace

import (
	"crypto/subtle"
	"math/bits"
)

// bitmap numbers the bits of a string from the top bit of its first byte.
type bitmap []byte

// lookupBitmap takes a missing key for an empty string.
func lookupBitmap(c *call, key []byte) (bitmap, error) {
	s, err := lookup[*str](c, key)
	return s.bytes(), err
}

// bit is 0 beyond the end.
func (b bitmap) bit(at int64) uint64 {
	if at/8 >= int64(len(b)) {
		return 0
	}
	return uint64(b[at/8] >> (7 - at%8) & 1)
}

func (b bitmap) setBit(at int64, bit uint64) {
	shift := 7 - at%8
	b[at/8] = b[at/8]&^(1<<shift) | byte(bit&1)<<shift
}

// parseBitOffset reads a count of units, each of so many bits.
func parseBitOffset(c *call, arg []byte, unit int64) (int64, error) {
	n, err := parseCount(arg)
	if err == nil && c.wantsReply && n > (maxStringSize*8-1)/unit {
		return 0, errOutOfRange
	}
	return min(n, farthestOffset) * unit, err
}

func setbitCommand(c *call) error {
	at, err := parseBitOffset(c, c.args[2], 1)
	if err != nil {
		return err
	}
	bit, err := parseIntIn(c.args[3], 0, 1)
	if err != nil {
		return err
	}
	s, err := c.padded(c.args[1], at/8+1)
	if err != nil {
		return err
	}
	old := bitmap(s.data).bit(at)
	bitmap(s.data).setBit(at, uint64(bit))
	return c.replyInt(int64(old))
}

func getbit(c *call, s *str) error {
	at, err := parseBitOffset(c, c.args[2], 1)
	if err != nil {
		return err
	}
	return c.replyInt(int64(bitmap(s.bytes()).bit(at)))
}

// bitOperation computes bytes of the result from those of the first source and the others.
type bitOperation struct {
	name        string
	least, most int // sources; 0 for any number
	combine     func(result bitmap, others []bitmap)
}

var bitOperations = []bitOperation{
	{"AND", 1, 0, func(result bitmap, others []bitmap) {
		for _, other := range others {
			for i, b := range other {
				result[i] &= b
			}
			clear(result[len(other):])
		}
	}},
	{"OR", 1, 0, orBitmaps},
	{"XOR", 1, 0, func(result bitmap, others []bitmap) {
		for _, other := range others {
			subtle.XORBytes(result, result, other)
		}
	}},
	{"NOT", 1, 1, withUnion(func(first, _ byte) byte { return ^first })},
	{"DIFF", 2, 0, withUnion(func(first, union byte) byte { return first &^ union })},
	{"DIFF1", 2, 0, withUnion(func(first, union byte) byte { return union &^ first })},
	{"ANDOR", 2, 0, withUnion(func(first, union byte) byte { return first & union })},
	{"ONE", 1, 0, func(result bitmap, others []bitmap) {
		repeated := make(bitmap, len(result))
		for _, other := range others {
			for i, b := range other {
				repeated[i] |= result[i] & b
				result[i] = (result[i] | b) &^ repeated[i]
			}
		}
	}},
}

func orBitmaps(result bitmap, others []bitmap) {
	for _, other := range others {
		for i, b := range other {
			result[i] |= b
		}
	}
}

func withUnion(combine func(first, union byte) byte) func(bitmap, []bitmap) {
	return func(result bitmap, others []bitmap) {
		union := make(bitmap, len(result))
		orBitmaps(union, others)
		for i := range result {
			result[i] = combine(result[i], union[i])
		}
	}
}

func bitopCommand(c *call) error {
	for _, op := range bitOperations {
		if n := len(c.args) - 3; isWord(c.args[1], op.name) && n >= op.least && (op.most == 0 || n <= op.most) {
			return op.apply(c, c.args[2], c.args[3:])
		}
	}
	return errSyntax
}

func (op bitOperation) apply(c *call, destination []byte, keys [][]byte) error {
	sources, size := make([]bitmap, len(keys)), 0
	for i, key := range keys {
		var err error
		if sources[i], err = lookupBitmap(c, key); err != nil {
			return err
		}
		size = max(size, len(sources[i]))
	}
	if size == 0 {
		c.db.remove(destination)
		return c.replyCount(0)
	}
	if err := c.ks.reserve(int64(size)); err != nil {
		return err
	}
	result := make(bitmap, size)
	copy(result, sources[0])
	op.combine(result, sources[1:])
	c.db.put(destination, &str{result})
	return c.replyCount(size)
}

// parseByteRange reads "[start [end]]" as a half-open range of so many bytes. Unlike a list's range, one that ends
// before the first byte still takes that byte. The units BYTE and BIT are newer than any server that logs scripts.
func parseByteRange(size int64, args [][]byte) (from, to int64, err error) {
	ends := [2]int64{0, -1}
	if len(args) > len(ends) {
		return 0, 0, errSyntax
	}
	for i := 0; i < len(args) && err == nil; i++ {
		ends[i], err = parseInt(args[i])
	}
	for i, end := range ends {
		if end < 0 {
			ends[i] = max(end+size, 0)
		}
	}
	from = min(ends[0], size)
	return from, max(min(ends[1], size-1)+1, from), err
}

// bytesInRange returns those that a GETRANGE or a BITCOUNT names.
func (c *call) bytesInRange(s *str) ([]byte, error) {
	from, to, err := parseByteRange(int64(len(s.bytes())), c.args[2:])
	if err != nil || len(c.args) == 3 {
		return nil, errSyntax
	}
	if len(c.args) > 3 {
		// Two ends before the start of the string would both be clamped to its first byte.
		if start, end, _ := parseIntPair(c.args[2], c.args[3]); end < start && start < 0 {
			return nil, nil
		}
	}
	return s.bytes()[from:to], nil
}

func bitcount(c *call, s *str) error {
	data, err := c.bytesInRange(s)
	if err != nil {
		return err
	}
	count := 0
	for _, b := range data {
		count += bits.OnesCount8(b)
	}
	return c.replyCount(count)
}

func bitpos(c *call, s *str) error {
	wanted, err := parseIntIn(c.args[2], 0, 1)
	if err != nil {
		return err
	}
	if s == nil {
		return c.replyInt(-wanted)
	}
	from, to, err := parseByteRange(int64(len(s.data)), c.args[3:])
	if err != nil {
		return err
	}
	for at := 8 * from; at < 8*to; at++ {
		if bitmap(s.data).bit(at) == uint64(wanted) {
			return c.replyInt(at)
		}
	}
	if openEnded := len(c.args) < 5; wanted == 0 && openEnded && from < to {
		return c.replyInt(8 * to)
	}
	return c.replyInt(-1)
}

package keyspace

import (
	"cmp"
	"slices"
)

// set is a set of strings.
type set struct{ members }

func (s *set) clone() object { return &set{s.copy()} }

func (s *set) has(member []byte) bool { return s != nil && s.seek(member).found }

func (s *set) insert(member []byte) { s.put(new(s.seek(member)), member, 0, mostMembers) }

func sadd(c *call) error {
	s, err := lookupOrCreate[set](c, c.args[1])
	if err != nil {
		return err
	}
	before := s.len()
	for _, member := range c.args[2:] {
		s.insert(member)
	}
	return c.replyCount(s.len() - before)
}

func smove(c *call) error {
	source, err := lookup[*set](c, c.args[1])
	if source == nil {
		return c.replyZeroOr(err)
	}
	destination, err := lookup[*set](c, c.args[2])
	if err != nil {
		return err
	}
	member := c.args[3]
	if source == destination || !source.has(member) {
		return c.replyBool(source.has(member))
	}
	source.remove(member)
	c.dropIfEmpty(c.args[1], source)
	if destination == nil {
		destination = &set{}
		c.db.put(c.args[2], destination)
	}
	destination.insert(member)
	return c.replyInt(1)
}

// spop handles the cases that leave nothing to chance. A server logs the others as SREM.
func spop(c *call) error {
	count, err := popCount(c.args)
	if err != nil {
		return err
	}
	counted := len(c.args) == 3
	s, err := lookup[*set](c, c.args[1])
	switch {
	case s == nil && !counted:
		return c.replyNilOr(err)
	case s == nil || count == 0:
		return c.replyEmptyOr(err)
	case count < int64(s.len()):
		return errRandom
	case counted:
		c.addArray(s.len())
	}
	c.addMembers(s)
	c.db.remove(c.args[1])
	return nil
}

func (c *call) addMembers(s *set) {
	for member := range s.all() {
		c.addBulk(member)
	}
}

func sismember(c *call, s *set, member []byte) { _ = c.replyBool(s.has(member)) }

// combineSets applies an operation to the sets at keys, a missing one being empty.
func (c *call) combineSets(keys [][]byte, operation func([]*set) *set) (*set, error) {
	sets := make([]*set, len(keys))
	for i, key := range keys {
		s, err := lookup[*set](c, key)
		if err != nil {
			return nil, err
		}
		sets[i] = cmp.Or(s, &set{})
	}
	return operation(sets), nil
}

func storeSets(operation func([]*set) *set) func(*call) error {
	return func(c *call) error {
		result, err := c.combineSets(c.args[2:], operation)
		if err != nil {
			return err
		}
		return c.store(c.args[1], result)
	}
}

func showSets(operation func([]*set) *set) func(*call) error {
	return func(c *call) error {
		result, err := c.combineSets(c.args[1:], operation)
		if err == nil {
			c.addArray(result.len())
			c.addMembers(result)
		}
		return err
	}
}

func uniteSets(sets []*set) *set {
	result := &set{}
	for _, s := range sets {
		for member := range s.all() {
			result.insert(member)
		}
	}
	return result
}

func intersectSets(sets []*set) *set {
	slices.SortStableFunc(sets, func(a, b *set) int { return a.len() - b.len() })
	return filterSet(sets[0], sets[1:], true)
}

func subtractSets(sets []*set) *set { return filterSet(sets[0], sets[1:], false) }

// filterSet returns the members of first that are in all of the others, or else in none of them.
func filterSet(first *set, others []*set, inOthers bool) *set {
	result := &set{}
	for member := range first.all() {
		if !slices.ContainsFunc(others, func(s *set) bool { return s.has(member) != inOthers }) {
			result.insert(member)
		}
	}
	return result
}

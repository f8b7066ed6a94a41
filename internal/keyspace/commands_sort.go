package keyspace

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/partsort"
	"github.com/rdbtool/rdbtool/internal/codec/score"
	"github.com/rdbtool/rdbtool/internal/command"
	"github.com/rdbtool/rdbtool/rdb"
)

type sortQuery struct{ command.Sort }

func sortCommand(c *call) error {
	options, err := command.ParseSort(c.args[2:])
	q := sortQuery{options}
	if err != nil || !q.Stores && !c.wantsReply {
		return err
	}
	elements, err := q.arrange(c, c.db.find(c.args[1]))
	if err != nil {
		return err
	}
	if q.Gets == nil {
		q.Gets = [][]byte{[]byte("#")}
	}
	if err := q.reserveResult(c, elements); err != nil {
		return err
	}
	result := new(list)
	if !q.Stores {
		c.addArray(len(elements) * len(q.Gets))
	}
	for _, element := range elements {
		for _, pattern := range q.Gets {
			value, found, err := followPattern(c, pattern, element)
			switch {
			case err != nil:
				return err
			case q.Stores:
				result.push(value, right)
			default:
				c.addBulkOrNil(value, found)
			}
		}
	}
	if !q.Stores {
		return nil
	}
	return c.store(q.Destination, result)
}

// reserveResult makes room for the result, which GET can make many times the size of the input.
func (q *sortQuery) reserveResult(c *call, elements [][]byte) error {
	size := int64(len(elements)) * int64(len(q.Gets)) * elementOverhead
	if err := c.ks.reserve(size); err != nil {
		return err
	}
	for _, element := range elements {
		for _, pattern := range q.Gets {
			value, _, err := followPattern(c, pattern, element)
			if err != nil {
				return err
			}
			size += int64(len(value))
		}
	}
	return c.ks.reserve(size)
}

// window returns the part of n elements that LIMIT keeps.
func (q *sortQuery) window(n int) (from, to int) {
	from = int(min(max(q.Offset, 0), int64(n)))
	if q.Count < 0 {
		return from, n
	}
	return from, from + int(min(q.Count, int64(n-from)))
}

// arrange returns the elements of the result, in order.
func (q *sortQuery) arrange(c *call, r *record) ([][]byte, error) {
	if r == nil {
		return nil, nil
	}
	if r.value.kind() == rdb.TypeSet {
		s, err := valueOf[*set](r)
		if err != nil {
			return nil, err
		}
		if q.Unsorted { // A set has no order of its own, so a server gives it a repeatable one.
			q.Unsorted, q.Alpha, q.By = false, true, nil
		}
		// Ties keep the order in which the members lie, which for a small set is a server's.
		members := make([][]byte, 0, s.len())
		for member := range s.all() {
			members = append(members, member)
		}
		return q.sort(c, members)
	}
	n, between, err := ranked(r)
	if err != nil {
		return nil, err
	}
	if !q.Unsorted {
		return q.sort(c, between(0, n))
	}
	from, to := q.window(n)
	if !q.Descending {
		return between(from, to), nil
	}
	elements := between(n-to, n-from)
	slices.Reverse(elements)
	return elements, nil
}

// ranked gives the elements of a list or sorted set by position.
func ranked(r *record) (n int, between func(from, to int) [][]byte, err error) {
	if r.value.kind() == rdb.TypeList {
		l, err := valueOf[*list](r)
		if err != nil {
			return 0, nil, err
		}
		return l.len(), func(from, to int) [][]byte {
			return slices.Collect(l.between(from, to, new(numerals)))
		}, nil
	}
	z, err := valueOf[*zset](r)
	if err != nil {
		return 0, nil, err
	}
	return z.len(), func(from, to int) (elements [][]byte) {
		for member := range z.between(from, to) {
			elements = append(elements, member)
		}
		return elements
	}, nil
}

type sortItem struct {
	element []byte
	// text breaks ties in weight. With ALPHA, weight only puts elements that have no text first.
	weight float64
	text   []byte
}

func (q *sortQuery) sort(c *call, elements [][]byte) ([][]byte, error) {
	items := make([]sortItem, len(elements))
	for i, element := range elements {
		var err error
		if items[i], err = q.weigh(c, element); err != nil {
			return nil, err
		}
	}
	compare := func(a, b sortItem) int {
		if q.Descending {
			a, b = b, a
		}
		if order := cmp.Compare(a.weight, b.weight); order != 0 {
			return order
		}
		return bytes.Compare(a.text, b.text)
	}
	from, to := q.window(len(items))
	partsort.Range(items, from, to, compare)
	elements = elements[:0]
	for _, item := range items[from:to] {
		elements = append(elements, item.element)
	}
	return elements, nil
}

func (q *sortQuery) weigh(c *call, element []byte) (item sortItem, err error) {
	by, found := element, true
	if q.By != nil {
		if by, found, err = followPattern(c, q.By, element); err != nil {
			return item, err
		}
	}
	if q.Alpha {
		if !found {
			return sortItem{element, -1, nil}, nil
		}
		return sortItem{element, 0, by}, nil
	}
	// Servers read weights as C strings, allowing leading space, and take an empty one for zero.
	item = sortItem{element, 0, element}
	if by, _, _ = bytes.Cut(by, []byte{0}); len(by) > 0 {
		if item.weight, found = score.Parse(bytes.TrimLeft(by, " \t\n\v\f\r")); !found {
			return item, errNotFloat
		}
	}
	return item, nil
}

// followPattern finds the string, or with "->" the hash field, whose key is pattern with element in
// place of its first "*". The pattern "#" is the element itself.
func followPattern(c *call, pattern, element []byte) (value []byte, found bool, err error) {
	if string(pattern) == "#" {
		return element, true, nil
	}
	prefix, suffix, found := bytes.Cut(pattern, []byte("*"))
	if !found {
		return nil, false, nil
	}
	keyEnd, field, _ := bytes.Cut(suffix, []byte("->"))
	if len(field) == 0 {
		keyEnd = suffix
	}
	var short [64]byte
	switch r := c.db.keys.peek(append(append(append(short[:0], prefix...), element...), keyEnd...)); {
	case r == nil:
	case len(field) > 0 && r.value.kind() == rdb.TypeHash:
		h, err := valueOf[*hash](r)
		value, found = h.get(field)
		return value, found, err
	case len(field) == 0 && r.value.kind() == rdb.TypeString:
		s, err := valueOf[*str](r)
		if err != nil {
			return nil, false, err
		}
		return s.data, true, nil
	}
	return nil, false, nil
}

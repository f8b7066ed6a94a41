package rdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/codec/packed"
)

// Since Redis 8.10, hashes with the same field names may share a template of those names.
// An RDB stores each template once, under an ID. In a DUMP payload the names come with the hash.

func (cv *converter) addTemplate(c *cursor) {
	id := c.length()
	names := c.nameList()
	c.checkNames(names)
	if known := cv.templates[id]; known != nil && (!cv.rereads || !slices.EqualFunc(known, names, bytes.Equal)) {
		c.fail(fmt.Errorf("hash template %d is there twice", id))
	}
	if c.err != nil {
		return
	}
	if cv.templates == nil {
		cv.templates = map[uint64][][]byte{}
	}
	cv.templates[id] = names
}

func (c *cursor) nameList() (names [][]byte) {
	for range c.times {
		names = append(names, c.ownedText())
		c.checkNames(names[max(len(names)-2, 0):]) // so that noise ends early
	}
	return names
}

func (c *cursor) checkNames(names [][]byte) {
	if len(names) == 0 {
		c.fail(errors.New("a hash template has no fields"))
	}
	for i := 1; i < len(names); i++ {
		if cmp.Or(cmp.Compare(len(names[i-1]), len(names[i])), bytes.Compare(names[i-1], names[i])) >= 0 {
			c.fail(errors.New("the fields of a hash template are not in order"))
		}
	}
}

// ownNames reads the names that come with a hash.
func (cv *converter) ownNames(c *cursor) (names [][]byte) {
	const asListpack, asList = 0, 1
	switch form := c.byte(); form {
	case asListpack:
		for cv.items.Reset(packed.Listpack, c.text(&cv.dataRoom)); cv.items.Next(); {
			names = append(names, bytes.Clone(cv.items.Bytes(&cv.digits)))
		}
		cv.endItems(c)
	case asList:
		names = c.nameList()
	default:
		c.fail(fmt.Errorf("unknown form %d of a hash's field names", form))
	}
	c.checkNames(names)
	return names
}

func (cv *converter) template(c *cursor, id uint64) [][]byte {
	names := cv.templates[id]
	if names == nil {
		c.fail(fmt.Errorf("there is no hash template %d", id))
	}
	return names
}

func (cv *converter) endItems(c *cursor) {
	if err := cv.items.Err(); err != nil {
		c.fail(err)
	}
}

func (cv *converter) templateHash(c *cursor, layout release.Layout) Value {
	var names [][]byte
	switch layout {
	case release.HashWithNames, release.PackedHashWithNames:
		names = cv.ownNames(c)
	case release.HashWithTemplate:
		names = cv.template(c, c.length())
	}
	cv.builder.Begin(TypeHash, targets[0])
	if layout == release.PackedHashWithNames || layout == release.PackedHashWithTemplate {
		cv.addPackedValues(c, names)
		return cv.built(c)
	}
	for i := 0; i < len(names) && c.err == nil; i++ {
		cv.element = Element{Field: names[i], Data: c.text(&cv.dataRoom)}
		cv.builder.Add(&cv.element)
	}
	return cv.built(c)
}

// addPackedValues reads a listpack of a template's ID and the values. The ID counts only if there are no names yet.
func (cv *converter) addPackedValues(c *cursor, names [][]byte) {
	items := &cv.items
	items.Reset(packed.Listpack, c.text(&cv.dataRoom))
	if !items.Next() || !items.IsInt {
		cv.endItems(c)
		c.fail(errors.New("a packed hash does not start with the ID of its template"))
	} else if names == nil {
		names = cv.template(c, uint64(items.Int))
	}
	for ; c.err == nil && len(names) > 0 && items.Next(); names = names[1:] {
		cv.element = Element{Field: names[0], Data: items.Bytes(&cv.digits)}
		cv.builder.Add(&cv.element)
	}
	more := c.err == nil && len(names) == 0 && items.Next()
	cv.endItems(c)
	if more || len(names) > 0 {
		c.fail(errors.New("a hash does not have one value for each field of its template"))
	}
}

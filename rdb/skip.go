package rdb

import (
	"errors"
	"fmt"
)

// skipValue passes a value without decoding it. This is all the work that
// finding a record's end takes, since records do not state their length.
func (c *cursor) skipValue(e Encoding) {
	switch e {
	case EncodingList, EncodingSet, EncodingListQuicklistZiplist:
		for range c.times {
			c.skipString()
		}
	case EncodingListQuicklist:
		for range c.times {
			c.length()
			c.skipString()
		}
	case EncodingSortedSetText:
		for range c.times {
			c.skipString()
			if size := c.byte(); size < textScoreNaN {
				c.skip(uint64(size))
			}
		}
	case EncodingSortedSet:
		for range c.times {
			c.skipString()
			c.skip(8)
		}
	case EncodingHash, EncodingHashTTL, EncodingHashTTLDraft, EncodingHashTTLValkey:
		c.skipHash(e)
	case EncodingHashListpackTTL:
		c.skip(8)
		c.skipString()
	case EncodingStream1, EncodingStream2, EncodingStream3, EncodingStream4, EncodingStream5:
		c.skipStream(e)
	case EncodingArray:
		c.skipArray()
	case EncodingModule:
		c.length()
		c.skipModuleItems()
	default:
		c.skipString()
	}
}

func (c *cursor) skipHash(e Encoding) {
	if e == EncodingHashTTL {
		c.skip(8)
	}
	for range c.times {
		if e == EncodingHashTTL || e == EncodingHashTTLDraft {
			c.length()
		}
		c.skipString()
		c.skipString()
		if e == EncodingHashTTLValkey {
			c.skip(8)
		}
	}
}

func (c *cursor) skipStream(e Encoding) {
	for range c.times {
		c.skipString()
		c.skipString()
	}
	c.skipLengths(3)
	if e >= EncodingStream2 {
		c.skipLengths(5)
	}
	for range c.times {
		c.skipStreamGroup(e)
	}
	if e >= EncodingStream4 {
		c.skipLengths(2)
		for range c.times {
			c.skipString()
			for range c.times {
				c.skipString()
				c.skipLengths(2)
			}
		}
		c.skipLengths(2)
	}
}

func (c *cursor) skipStreamGroup(e Encoding) {
	skipIDs := func() {
		for range c.times {
			c.skip(rawIDSize)
		}
	}
	c.skipString()
	c.skipLengths(2)
	if e >= EncodingStream2 {
		c.length()
	}
	for range c.times {
		c.skip(rawIDSize + 8)
		c.length()
	}
	for range c.times {
		c.skipString()
		c.skip(8)
		if e >= EncodingStream3 {
			c.skip(8)
		}
		skipIDs()
	}
	if e >= EncodingStream5 {
		skipIDs()
	}
}

func (c *cursor) skipArray() {
	n, _, _ := c.arrayHead()
	for ; n > 0 && c.err == nil; n-- {
		c.length()
		switch tag := c.length(); tag {
		case arrayText, arrayShortText:
			c.skipString()
		case arrayInt, arrayFloat:
			c.skip(8)
		default:
			c.fail(fmt.Errorf("unknown array element tag %d", tag))
		}
	}
}

// longestEmpty is the size of an empty listpack after an expiry time.
const longestEmpty = 16

// isEmptyCollection reports whether an encoded value is a list, set, sorted
// set or hash with nothing in it. Old servers wrote such keys; loading drops them.
func isEmptyCollection(v *Value) bool {
	if len(v.data) > longestEmpty || v.tail != nil || v.Type() == TypeString || v.Type() > TypeHash {
		return false
	}
	return v.Elements(func(*Element) error { return errNotEmpty }) == nil
}

var errNotEmpty = errors.New("not empty")

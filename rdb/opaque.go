package rdb

import "slices"

// opaqueValue returns the bytes that read passes as a module value of one string. Beyond a
// window's size they go to a temporary file, which the caller must release.
func opaqueValue(c *cursor, name string, version int, read func()) Value {
	var (
		held []byte
		tail *blob
		size int
	)
	c.passTo(read, func(p []byte) (err error) {
		size += len(p)
		switch {
		case size > MaxString:
			return errTooLongToKeep
		case size <= largestWindow:
			held = append(held, p...)
			return nil
		case tail == nil:
			if tail, err = newTemporaryBlob(); err != nil {
				return err
			}
		}
		return tail.append(p)
	})
	if tail == nil {
		return moduleOfStrings(name, version, held)
	}
	if err := tail.append([]byte{moduleEnd}); err != nil {
		c.stop(err)
	}
	empty := moduleOfStrings(name, version).data
	start := appendCount(append(empty[:len(empty)-1], moduleString), size)
	return Value{data: slices.Concat(start, held), tail: tail, encoding: EncodingModule}
}

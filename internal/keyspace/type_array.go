package keyspace

import (
	"bytes"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rdbtool/rdbtool/rdb"
)

// array is a sparse array. Its items are never changed in place.
type array struct {
	items btree.Map[uint64, []byte]
	// next is where ARINSERT writes: one past the cursor, or 0 if there is none.
	next uint64
}

const highestIndex = math.MaxUint64 - 1

func (*array) kind() rdb.Type  { return rdb.TypeArray }
func (a *array) len() int      { return a.items.Len() }
func (a *array) clone() object { return &array{*a.items.Copy(), a.next} }

func (a *array) set(index uint64, value []byte) { a.items.Load(index, bytes.Clone(value)) }

func decodeArray(v *rdb.Value) (object, error) {
	a := &array{}
	last, hasCursor, err := v.ArrayCursor()
	if err != nil {
		return nil, err
	}
	if hasCursor {
		a.next = last + 1
	}
	return a, v.Elements(func(el *rdb.Element) error {
		a.set(el.Index, el.Data)
		return nil
	})
}

func (a *array) encode(b *rdb.Builder, target rdb.Target) (rdb.Value, error) {
	b.Begin(rdb.TypeArray, target)
	a.items.Scan(func(index uint64, value []byte) bool {
		b.Add(&rdb.Element{Index: index, Data: value})
		return true
	})
	if a.next > 0 {
		b.SetArrayCursor(a.next - 1)
	}
	return b.Value()
}

// parseIndexes reads every step-th argument as an index.
func parseIndexes(args [][]byte, step int) ([]uint64, error) {
	indexes := make([]uint64, 0, len(args)/step)
	for i := 0; i < len(args); i += step {
		index, err := parseUint(args[i])
		if err != nil || index > highestIndex {
			return nil, errOutOfRange
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

func runFits(start uint64, values [][]byte) bool { return uint64(len(values)) <= math.MaxUint64-start }

func (a *array) setRun(start uint64, values [][]byte) {
	for i, value := range values {
		a.set(start+uint64(i), value)
	}
}

func arset(c *call) error {
	start, err := parseUint(c.args[2])
	if err != nil || !runFits(start, c.args[3:]) {
		return errOutOfRange
	}
	a, err := lookupOrCreate[array](c, c.args[1])
	if err != nil {
		return err
	}
	a.setRun(start, c.args[3:])
	return nil
}

func armset(c *call) error {
	if len(c.args)%2 != 0 {
		return errArity
	}
	indexes, err := parseIndexes(c.args[2:], 2)
	if err != nil {
		return err
	}
	a, err := lookupOrCreate[array](c, c.args[1])
	if err != nil {
		return err
	}
	for i, index := range indexes {
		a.set(index, c.args[3+2*i])
	}
	return nil
}

func arinsert(c *call) error {
	a, err := lookupOrCreate[array](c, c.args[1])
	if err != nil {
		return err
	}
	values := c.args[2:]
	if !runFits(a.next, values) {
		return errOverflow
	}
	a.setRun(a.next, values)
	a.next += uint64(len(values))
	return nil
}

func arring(c *call) error {
	n, err := parseIntIn(c.args[2], 1, math.MaxInt64)
	if err != nil {
		return err
	}
	a, err := lookupOrCreate[array](c, c.args[1])
	if err != nil {
		return err
	}
	size := uint64(n)
	if top, _, found := a.items.Max(); found {
		if span := top + 1; size < span || size > span && a.next > 0 && a.next < span {
			a.repack(size, span)
		}
	}
	for _, value := range c.args[3:] {
		a.set(a.next%size, value)
		a.next = a.next%size + 1
	}
	return nil
}

// repack keeps the newest unbroken run of a ring of span items, for a ring of another size.
func (a *array) repack(size, span uint64) {
	at := span - 1
	if a.next > 0 {
		at = (a.next - 1) % span
	}
	var kept [][]byte
	for uint64(len(kept)) < min(size, span) {
		value, found := a.items.Get(at)
		if !found {
			break
		}
		kept, at = append(kept, value), min(at-1, span-1)
	}
	slices.Reverse(kept)
	*a = array{next: uint64(len(kept))}
	a.setRun(0, kept)
}

func arseek(c *call) error {
	next, err := parseUint(c.args[2])
	if err != nil {
		return err
	}
	a, err := lookup[*array](c, c.args[1])
	if a != nil {
		a.next = next
	}
	return err
}

// ardel deletes ranges, each given by so many indexes.
func ardel(ends int) func(*call) error {
	return func(c *call) error {
		indexes, err := parseIndexes(c.args[2:], 1)
		if err != nil || len(indexes)%ends != 0 {
			return errSyntax
		}
		a, err := lookup[*array](c, c.args[1])
		if a == nil {
			return err
		}
		for span := range slices.Chunk(indexes, ends) {
			a.deleteRange(a, slices.Min(span), slices.Max(span))
		}
		c.dropIfEmpty(c.args[1], a)
		return nil
	}
}

// deleteRange deletes the indexes from first to last that are in use in an array, which may be a itself.
func (a *array) deleteRange(usedIn *array, first, last uint64) {
	var doomed []uint64
	usedIn.items.Ascend(first, func(index uint64, _ []byte) bool {
		if index <= last {
			doomed = append(doomed, index)
		}
		return index < last
	})
	for _, index := range doomed {
		a.items.Delete(index)
	}
}

package index

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/glob"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/rdb"
)

// Order is what keys are sorted by. Keys that tie stay in the order of the source.
type Order uint8

// The orders.
const (
	// ByMemory puts the largest first, and ByTTL the next to expire.
	ByMemory Order = iota
	ByName
	ByTTL
)

// A Query picks keys and sorts them.
type Query struct {
	// Group, unless it is nil, is a group of the snapshot that the keys must be in.
	Group *prefix.Group
	// Globs, unless there are none, has one that a name must match.
	Globs [][]byte
	// First has the names of keys that come before all others.
	First    [][]byte
	Order    Order
	Reversed bool
}

// An ID tells a key from all others, in every snapshot of one index. It grows in the order of the source.
type ID struct{ chunk, key int32 }

// A Row describes a key.
type Row struct {
	ID                ID
	DB                int
	Name              []byte
	Type              rdb.Type
	Memory, ExpiresAt int64

	isFirst bool
}

// A Page is a run of the keys that a query picks.
type Page struct {
	Rows []Row
	// Skipped is how many keys come before the rows, and Totals sums all the keys.
	Skipped int64
	prefix.Totals
	// MostMemory is that of the largest key.
	MostMemory int64
}

// An Anchor is a place in the order of a query. The zero value is the start.
type Anchor struct {
	Row *Row
	End bool
}

func (q *Query) compare(a, b *Row) int {
	if a.isFirst != b.isFirst {
		if a.isFirst {
			return -1
		}
		return 1
	}
	var order int
	switch q.Order {
	case ByMemory:
		order = cmp.Compare(b.Memory, a.Memory)
	case ByName:
		order = bytes.Compare(a.Name, b.Name)
	case ByTTL:
		order = cmp.Compare(a.ExpiresAt, b.ExpiresAt)
	}
	switch {
	case order == 0:
		return cmp.Or(cmp.Compare(a.ID.chunk, b.ID.chunk), cmp.Compare(a.ID.key, b.ID.key))
	case q.Reversed:
		return -order
	}
	return order
}

// Page returns up to n keys before the anchor, and up to n from it on. It looks at every key once,
// and sorts only those that it returns, so that its memory does not grow with the data.
func (s *Snapshot) Page(ctx context.Context, q Query, at Anchor, n int) (*Page, error) {
	var page Page
	before, after := nearest{query: &q, limit: n, direction: -1}, nearest{query: &q, limit: n, direction: 1}
	needsNames := q.Order == ByName || len(q.Globs)+len(q.First) > 0
	err := s.scan(ctx, &q, needsNames, func(row *Row) {
		page.Keys++
		page.Memory, page.MostMemory = page.Memory+row.Memory, max(page.MostMemory, row.Memory)
		if row.ExpiresAt != NoExpiry {
			page.WithTTL++
		}
		if at.End || at.Row != nil && q.compare(row, at.Row) < 0 {
			page.Skipped++
			before.offer(row)
		} else {
			after.offer(row)
		}
	})
	before.settle()
	after.settle()
	slices.Reverse(before.rows)
	page.Rows, page.Skipped = slices.Concat(before.rows, after.rows), page.Skipped-int64(len(before.rows))
	for i := 0; err == nil && !needsNames && i < len(page.Rows); i++ {
		err = s.readLabel(&page.Rows[i])
	}
	return &page, err
}

// nearest keeps the rows that come first in a direction.
type nearest struct {
	query            *Query
	limit, direction int
	rows             []Row
	// full is set once rows[limit-1] is a row that any newcomer must beat.
	full bool
}

func (n *nearest) offer(row *Row) {
	if n.full && n.direction*n.query.compare(row, &n.rows[n.limit-1]) > 0 {
		return
	}
	n.rows = append(n.rows, *row)
	n.rows[len(n.rows)-1].Name = bytes.Clone(row.Name)
	if len(n.rows) >= 2*n.limit {
		n.settle()
	}
}

func (n *nearest) settle() {
	slices.SortFunc(n.rows, func(a, b Row) int { return n.direction * n.query.compare(&a, &b) })
	if n.full = len(n.rows) >= n.limit; n.full {
		n.rows = n.rows[:n.limit]
	}
}

// scan lends each key that q picks to yield, in the order of the source.
func (s *Snapshot) scan(ctx context.Context, q *Query, withLabels bool, yield func(*Row)) error {
	c := s.newCursor(q, withLabels)
	for i := range s.chunks {
		if err := cmp.Or(ctx.Err(), c.scan(i, yield)); err != nil {
			return err
		}
	}
	return nil
}

// A cursor picks the keys of one chunk after another.
type cursor struct {
	*Snapshot
	query      *Query
	withLabels bool
	inGroup    []bool // by leaf
	labels     []byte
	row        Row
}

func (s *Snapshot) newCursor(q *Query, withLabels bool) *cursor {
	c := &cursor{Snapshot: s, query: q, withLabels: withLabels}
	if q.Group != nil {
		q.Group.EachLeaf(func(leaf prefix.Leaf) {
			c.inGroup = append(c.inGroup, make([]bool, max(int(leaf)+1-len(c.inGroup), 0))...)
			c.inGroup[leaf] = true
		})
	}
	return c
}

func (c *cursor) scan(number int, yield func(*Row)) error {
	chunk, q, row := &c.chunks[number], c.query, &c.row
	c.labels = c.labels[:0]
	for i := range chunk.keys {
		k := &chunk.keys[i]
		if q.Group != nil && (int(k.leaf) >= len(c.inGroup) || !c.inGroup[k.leaf]) {
			continue
		}
		row.ID, row.Memory, row.ExpiresAt = ID{int32(number), int32(i)}, k.memory, k.expiresAt
		if !c.withLabels {
			yield(row)
			continue
		}
		if len(c.labels) == 0 {
			size := int(chunk.keys[len(chunk.keys)-1].labelEnd)
			c.labels = slices.Grow(c.labels, size)[:size]
			if _, err := c.file.ReadAt(c.labels, chunk.labelsAt); err != nil {
				return err
			}
		}
		row.DB, row.Type, row.Name = parseLabel(c.labels[chunk.labelStart(i):k.labelEnd])
		row.isFirst = slices.ContainsFunc(q.First, func(name []byte) bool { return bytes.Equal(name, row.Name) })
		if row.isFirst || len(q.Globs) == 0 || slices.ContainsFunc(q.Globs, func(g []byte) bool { return glob.Match(g, row.Name) }) {
			yield(row)
		}
	}
	return nil
}

func (c *chunk) labelStart(i int) uint32 {
	if i == 0 {
		return 0
	}
	return c.keys[i-1].labelEnd
}

func (s *Snapshot) readLabel(row *Row) error {
	chunk := &s.chunks[row.ID.chunk]
	start := chunk.labelStart(int(row.ID.key))
	label := make([]byte, chunk.keys[row.ID.key].labelEnd-start)
	if _, err := s.file.ReadAt(label, chunk.labelsAt+int64(start)); err != nil {
		return err
	}
	row.DB, row.Type, row.Name = parseLabel(label)
	return nil
}

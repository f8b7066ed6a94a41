package browse

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
	"github.com/rdbtool/rdbtool/rdb"
)

// pageRows is how many keys are held on each side of the cursor.
const pageRows = 1000

// A keyList shows the keys of a group, or those that match a filter. It holds one page of them.
type keyList struct {
	position
	sorting
	path     path
	isFilter bool
	filter   string

	name string
	page *index.Page
	// awaitsJump is set while the page at hand is not the one that the user has asked for. Moves are then pending.
	awaitsJump bool
	pending    int
}

func (l *keyList) title() string {
	if l.isFilter {
		return "/" + escapeTyped(l.filter)
	}
	return l.name
}

// query takes a filter without wildcards to mean any name that holds it, and lists the key of just that name first.
func (l *keyList) query(m *model) (_ index.Query, ok bool) {
	q := index.Query{Order: m.order, Reversed: m.reversed}
	if len(l.path) > 0 {
		q.Group = l.path.find(m.state().snapshot)
		return q, q.Group != nil
	}
	if l.filter != "" {
		q.First, q.Globs = keyname.Meanings(l.filter), keyname.Globs(l.filter)
	}
	if !l.hasWildcards() {
		for i, g := range q.Globs {
			q.Globs[i] = slices.Concat([]byte("*"), g, []byte("*"))
		}
	}
	return q, true
}

func (l *keyList) hasWildcards() bool { return strings.ContainsAny(l.filter, "*?[") }

// namesMissingKey reports whether the filter is a whole name that no key has.
func (l *keyList) namesMissingKey() bool {
	first := l.at(0)
	if first == nil {
		return l.page != nil || !l.hasWildcards()
	}
	return !l.hasWildcards() && !slices.ContainsFunc(keyname.Meanings(l.filter), func(name []byte) bool { return bytes.Equal(name, first.Name) })
}

func (l *keyList) at(i int) *index.Row {
	if l.page == nil || i < int(l.page.Skipped) || i >= int(l.page.Skipped)+len(l.page.Rows) {
		return nil
	}
	return &l.page.Rows[i-int(l.page.Skipped)]
}

func (l *keyList) refresh(m *model) {
	if l.page == nil {
		l.cursor, l.length = 0, 0
	}
	if l.follow(m, &l.position) || l.page == nil {
		l.hasMoved, l.awaitsJump, l.pending = false, true, 0
	}
	l.show(m)
	if l.hasMoved && l.awaitsJump {
		l.fetch(m, index.Anchor{End: true})
	} else if l.hasMoved {
		l.fetch(m, index.Anchor{Row: l.at(l.cursor)})
	} else {
		l.fetch(m, index.Anchor{})
	}
}

func (l *keyList) fetch(m *model, at index.Anchor) {
	query, ok := l.query(m)
	if !ok {
		m.back()
		return
	}
	l.name = "All keys"
	if query.Group != nil {
		l.name = groupName(query.Group)
	}
	snapshot := m.state().snapshot
	m.jobs.start(&l.loading, func(ctx context.Context) change {
		page, err := snapshot.Page(ctx, query, at, pageRows)
		return func() {
			if !m.fail(err) {
				l.take(m, page, at)
			}
		}
	})
}

func (l *keyList) take(m *model, page *index.Page, at index.Anchor) {
	i := 0
	if was := l.at(l.cursor); l.hasMoved && !l.awaitsJump && was != nil {
		i = slices.IndexFunc(page.Rows, func(row index.Row) bool { return row.ID == was.ID })
	} else if at.End {
		i = len(page.Rows) - 1
	}
	pending := l.pending
	l.page, l.length, l.awaitsJump, l.pending = page, int(page.Keys), false, 0
	l.jumpTo(int(page.Skipped) + max(i, 0))
	switch {
	case m.list() != list(l):
	case pending != 0:
		l.move(m, pending)
	default:
		l.show(m)
	}
}

func (l *keyList) move(m *model, rows int) {
	isFar := rows <= -far || rows >= far
	if l.awaitsJump && !isFar {
		l.pending += rows
		return
	}
	var first, end int
	if l.page != nil {
		first, end = int(l.page.Skipped), int(l.page.Skipped)+len(l.page.Rows)
	}
	if isFar && (l.awaitsJump || rows < 0 && first > 0 || rows > 0 && end < l.length) {
		l.hasMoved, l.awaitsJump, l.pending, m.isSlow = rows > 0, true, 0, true
		l.fetch(m, index.Anchor{End: rows > 0})
		return
	}
	l.moveWithin(rows, first, end)
	l.show(m)
	if !l.loading.busy() && (first > 0 && l.cursor-first < pageRows/2 || end < l.length && end-l.cursor < pageRows/2) {
		l.fetch(m, index.Anchor{Row: l.at(l.cursor)})
	}
}

func (l *keyList) show(m *model) {
	row, s := l.at(l.cursor), m.state()
	if row == nil {
		m.detail.clear()
		return
	}
	snapshot, now := s.snapshot, s.view.Now
	m.detail.load(m, fmt.Sprintf("%p %v", s, row.ID), "", escapeName(row.Name), nil, func(context.Context) (content, error) {
		return readKey(snapshot, row, now)
	})
}

func (l *keyList) open(m *model) { m.zoomed = l.at(l.cursor) != nil }

func (l *keyList) selection(m *model, all bool) (explore.Selection, string) {
	row, snapshot := l.at(l.cursor), m.state().snapshot
	query, ok := l.query(m)
	switch {
	case row == nil || !ok:
		return nil, ""
	case all:
		return func() rdb.Source { return snapshot.Entries(query) }, display.Count(l.page.Keys, "key")
	}
	return func() rdb.Source { return snapshot.EntriesOf(*row) }, "the key"
}

// keyColumns are the widths in a row of keys. A column that there is no room or need for has none.
type keyColumns struct{ name, db, typ, bar, ttl int }

func keyColumnsFor(m *model, width int) keyColumns {
	const narrow, roomy = 40, 64
	var c keyColumns
	if m.state().snapshot.HasOtherDBs {
		c.db = len("  15")
	}
	if width >= narrow {
		c.ttl = len(" expired")
	}
	if width >= roomy {
		c.typ, c.bar = len("  string"), width/9+1
	}
	c.name = width - c.db - c.typ - sizeWidth - 1 - c.bar - c.ttl
	return c
}

func (l *keyList) heading(m *model, width int) string {
	c := keyColumnsFor(m, width-2)
	return "  " + pad(m.marked("KEY", index.ByName), c.name) + padLeft("DB", c.db) + pad("  TYPE", c.typ) +
		padLeft(m.marked("TTL", index.ByTTL), c.ttl) + padLeft(m.marked("MEMORY", index.ByMemory), sizeWidth+1) + pad("", c.bar)
}

func (l *keyList) row(m *model, i, width int) []cell {
	if row := l.at(i); row != nil {
		return append([]cell{{"  ", nil}}, keyCells(m, row, l.page.MostMemory, width-2)...)
	}
	return nil
}

func keyCells(m *model, row *index.Row, mostMemory int64, width int) []cell {
	c, db := keyColumnsFor(m, width), fmt.Sprint(row.DB)
	if c.db > 0 && len(db) >= c.db {
		c.name, c.db = c.name+c.db-len(db)-1, len(db)+1
	}
	return []cell{
		{pad(display.Shorten(escapeName(row.Name), c.name), c.name), nil},
		{padLeft(db, c.db) + pad("  "+row.Type.String(), c.typ), &m.styles.quiet},
		{padLeft(timeLeft(row.ExpiresAt, m.state().view.Now), c.ttl), &m.styles.quiet},
		{padLeft(display.Size(row.Memory), sizeWidth+1), nil},
		{pad(" "+display.Bar(row.Memory, mostMemory, max(c.bar-1, 1)), c.bar), &m.styles.memory},
	}
}

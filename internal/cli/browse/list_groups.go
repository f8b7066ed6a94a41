package browse

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
	"github.com/rdbtool/rdbtool/internal/inspect/prefix"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/rdb"
)

// A path names a group by the prefixes that lead to it, since each snapshot has its own tree.
type path []string

// find returns nil for a group that later keys have merged or split.
func (p path) find(s *index.Snapshot) *prefix.Group {
	g := &s.Root
	for _, name := range p {
		i := slices.IndexFunc(g.Children, func(child prefix.Group) bool { return child.Prefix == name })
		if i < 0 {
			return nil
		}
		g = &g.Children[i]
	}
	return g
}

func (p path) child(g *prefix.Group) path { return append(slices.Clip(p), g.Prefix) }

// A groupList shows the prefixes below one.
type groupList struct {
	position
	sorting
	path   path
	parent *prefix.Group
	groups []*prefix.Group
	// most has the figures that fill a bar.
	most prefix.Totals
}

func (l *groupList) title() string {
	if len(l.path) == 0 {
		return "All prefixes"
	}
	return groupName(l.parent)
}

func groupName(g *prefix.Group) string { return cmp.Or(escapeName(g.Prefix), `""`) }

func (l *groupList) selected() *prefix.Group {
	if l.cursor < len(l.groups) {
		return l.groups[l.cursor]
	}
	return nil
}

func (l *groupList) refresh(m *model) {
	was := l.selected()
	if l.parent = l.path.find(m.state().snapshot); l.parent == nil {
		m.back()
		return
	}
	l.groups, l.length = make([]*prefix.Group, len(l.parent.Children)), len(l.parent.Children)
	l.most = prefix.Totals{}
	for i := range l.groups {
		g := &l.parent.Children[i]
		l.groups[i], l.most.Keys, l.most.Memory = g, max(l.most.Keys, g.Keys), max(l.most.Memory, g.Memory)
	}
	slices.SortStableFunc(l.groups, func(a, b *prefix.Group) int {
		switch m.order {
		case index.ByName:
			return cmp.Compare(a.Prefix, b.Prefix)
		case index.ByTTL:
			return cmp.Compare(float64(b.WithTTL)/float64(b.Keys), float64(a.WithTTL)/float64(a.Keys))
		}
		return 0
	})
	if m.reversed {
		slices.Reverse(l.groups)
	}
	l.follow(m, &l.position)
	l.jumpTo(max(slices.IndexFunc(l.groups, func(g *prefix.Group) bool { return l.hasMoved && was != nil && g.Prefix == was.Prefix }), 0))
	l.show(m)
}

func (l *groupList) move(m *model, rows int) {
	l.moveWithin(rows, 0, l.length)
	l.show(m)
}

// show puts the sums of the selected group beside the list, with its first keys, or its only key.
func (l *groupList) show(m *model) {
	g, s := l.selected(), m.state()
	if g == nil {
		m.detail.clear()
		return
	}
	snapshot, view, query := s.snapshot, s.view, index.Query{Group: g, Order: m.order, Reversed: m.reversed}
	facts := groupFacts(g, &snapshot.Root)
	if g.Keys == 1 {
		facts = nil
	}
	subject := fmt.Sprintf("%p %q", s, l.path.child(g))
	m.detail.load(m, subject, fmt.Sprint(g.Totals, l.sorting), groupName(g), facts, func(ctx context.Context) (content, error) {
		const mostListed = 100
		page, err := snapshot.Page(ctx, query, index.Anchor{}, mostListed)
		if err != nil {
			return content{}, err
		}
		if len(page.Rows) == 1 {
			return readKey(snapshot, &page.Rows[0], view.Now)
		}
		return content{title: groupName(g), facts: facts, keys: page.Rows}, nil
	})
}

func groupFacts(g, root *prefix.Group) []string {
	facts := []string{
		fmt.Sprintf("%s, %s with a TTL", display.Count(g.Keys, "key"), report.Share(g.WithTTL, g.Keys)),
		fmt.Sprintf("%s, %s of all, %s a key", display.Size(g.Memory), report.Share(g.Memory, root.Memory), display.Size(g.Memory/g.Keys)),
	}
	if g.Approximate {
		facts = append(facts, "Rare names were folded into a *, so / may find more.")
	}
	return facts
}

func (l *groupList) open(m *model) {
	switch g := l.selected(); {
	case g == nil:
	case len(g.Children) > 0:
		l.hasMoved = true
		m.push(&groupList{path: l.path.child(g)})
	case g.Keys == 1:
		m.zoomed = true
	default:
		l.hasMoved = true
		m.push(&keyList{path: l.path.child(g)})
	}
}

func (m *model) listAll() {
	if l, ok := m.list().(*groupList); ok {
		m.push(&keyList{path: l.path})
	}
}

func (l *groupList) selection(m *model, all bool) (explore.Selection, string) {
	g, snapshot := l.selected(), m.state().snapshot
	if g == nil {
		return nil, ""
	} else if all {
		g = l.parent
	}
	return func() rdb.Source { return snapshot.Entries(index.Query{Group: g}) }, display.Count(g.Keys, "key")
}

// groupColumns returns the widths of the name and of each bar, and that of the TTL column if there is room for it.
func groupColumns(width int) (name, bar, ttl int) {
	const roomy = 64
	bar = max(width/9, 4)
	if width >= roomy {
		ttl = len("  100%")
	}
	return width - len("  ") - countWidth - sizeWidth - 2*(bar+2) - ttl, bar, ttl
}

func (l *groupList) heading(m *model, width int) string {
	name, bar, ttl := groupColumns(width)
	return "  " + pad(m.marked("PREFIX", index.ByName), name) + padLeft(m.marked("TTL", index.ByTTL), ttl) +
		padLeft("KEYS", countWidth+1) + pad("", bar+1) + padLeft(m.marked("MEMORY", index.ByMemory), sizeWidth+1) + pad("", bar+1)
}

func (l *groupList) row(m *model, i, width int) []cell {
	name, bar, ttl := groupColumns(width)
	g, mark := l.groups[i], "  "
	if g.Keys > 1 {
		mark = "› "
	}
	return []cell{
		{mark + pad(display.Shorten(groupName(g), name), name), nil},
		{padLeft(report.Share(g.WithTTL, g.Keys), ttl), &m.styles.quiet},
		{padLeft(shortCount(g.Keys), countWidth+1), nil},
		{pad(" "+display.Bar(g.Keys, l.most.Keys, bar), bar+1), &m.styles.keys},
		{padLeft(display.Size(g.Memory), sizeWidth+1), nil},
		{pad(" "+display.Bar(g.Memory, l.most.Memory, bar), bar+1), &m.styles.memory},
	}
}

package page

import (
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

// mostRows keeps the page quick to open. The JSON has the rest.
const mostRows = 500

// tileChange is what the script shows of a prefix's change.
type tileChange struct {
	Keys    int64  `json:"keys"`
	Memory  int64  `json:"memory"`
	Was     int64  `json:"was"`
	Size    string `json:"size"`
	Percent string `json:"percent"`
}

func changedTile(c report.Change) tile {
	t := tileOf(report.Prefix{Prefix: c.Name, Totals: c.New, Approximate: c.Approximate})
	t.Change = &tileChange{c.KeysChange, c.MemoryChange, c.Old.Memory, report.Signed(c.MemoryChange, display.Size), c.Percent()}
	for _, child := range c.Children {
		t.Children = append(t.Children, changedTile(child))
	}
	return t
}

func (p page) tree() tile {
	if p.Growth == nil {
		return tileOf(report.Prefix{Prefix: "All keys", Totals: p.Totals, Children: p.Prefixes})
	}
	all := p.Growth.Change
	all.Children = p.Growth.Prefixes
	return changedTile(all)
}

const changeHeads = "|>Keys|>Change|>Memory|>Change|>In percent"

func signedCell(n int64, format func(int64) string) g.Node {
	return numberCell(decimal(n), report.Signed(n, format))
}

func changeTable(title, head string, changes []report.Change) g.Node {
	if len(changes) > mostRows {
		changes = append(changes[:mostRows:mostRows], report.Sum(changes[mostRows:]))
	}
	return section(len(changes) > 0, title, table(head+changeHeads, g.Map(changes, func(c report.Change) g.Node {
		return h.Tr(keyCell(c.Name), countCell(c.New.Keys), signedCell(c.KeysChange, display.Number), sizeCell(c.New.Memory),
			signedCell(c.MemoryChange, display.Size), numberCell(ratio(c.MemoryChange, c.Old.Memory), c.Percent()))
	})))
}

// growthSections has the treemap, in the place of that by memory.
func (p page) growthSections() g.Node {
	growth := p.Growth
	if growth == nil {
		return nil
	}
	var against []string
	for _, s := range growth.Against {
		against = append(against, display.Escape(s.Name)+" ("+strings.Join(s.Describe(), ", ")+")")
	}
	keys := g.Map(growth.Keys, func(k report.GrownKey) g.Node {
		return h.Tr(keyCell(k.Name), indexCell(k.DB), cell(k.Type), sizeCell(k.OldMemory), sizeCell(k.Memory), signedCell(k.MemoryChange, display.Size))
	})
	return g.Group{
		section(true, "What grew", h.ID("growth"),
			h.P(g.Text("Against "+strings.Join(against, ", ")+": memory "), h.B(g.Text(report.Signed(growth.MemoryChange, display.Size))),
				g.Textf(" (%s), keys ", growth.Percent()), h.B(g.Text(report.Signed(growth.KeysChange, display.Number))),
				g.Textf(" (%s new, %s gone).", display.Number(growth.NewKeys), display.Number(growth.VanishedKeys))),
			g.If(len(growth.Prefixes) > 0, g.Group{
				h.Nav(h.ID("trail"), h.Aria("label", "Prefix path")), h.Div(h.ID("treemap")),
				note("Red grew and blue shrank, the stronger the more in percent. A tile has the larger of its two sizes. Click a prefix to open it."),
				table("Prefix"+changeHeads, nil, h.ID("prefixes")),
			})),
		changeTable("Change by group", "Group", growth.Groups),
		changeTable("New prefixes", "Prefix", growth.NewPrefixes),
		changeTable("Vanished prefixes", "Prefix", growth.VanishedPrefixes),
		section(len(keys) > 0, "Keys that grew most", table("Key|>DB|Type|>Was|>Memory|>Change", keys)),
		changeTable("Change by type", "Type", growth.Types),
	}
}

func (p page) groupSection() g.Node {
	if p.Grouping == nil {
		return nil
	}
	first, sums := p.Grouping.Rows(mostRows)
	rows := append(g.Map(first, func(r report.Group) g.Node { return h.Tr(keyCell(r.Group), p.sums(r.Totals)) }),
		g.Map(sums, func(r report.Group) g.Node { return h.Tr(cell(string(r.Group)), p.sums(r.Totals)) }))
	return section(true, "Groups", h.ID("groups"), note("By the first capture of "+display.Message(string(p.Grouping.By))), table("Group"+sumHeads, rows))
}

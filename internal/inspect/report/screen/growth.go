package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

// groupRows is how many groups are listed: they were asked for.
func (s screen) groupRows() int { return max(2*s.top, 20) }

func (s screen) groups() {
	grouping := s.report.Grouping
	if grouping == nil {
		return
	}
	var rows [][]string
	for _, g := range slices.Concat(grouping.Rows(s.groupRows())) {
		rows = append(rows, s.sumRow(name(g.Group), g.Totals))
	}
	s.table(s.sums("Groups"), rows)
}

func (s screen) growth(g *report.Growth) {
	s.line("")
	against := display.Escape(g.Against[0].Name)
	if len(g.Against) > 1 {
		against += " and " + display.Count(int64(len(g.Against)-1), "other")
	}
	s.line(s.strong.Render(display.Shorten("Against "+against, s.width)))
	s.flow(indent, ", ", g.Against[0].Describe())
	s.flow(indent, ", ", []string{
		fmt.Sprintf("memory %s (%s)", report.Signed(g.MemoryChange, display.Size), g.Percent()),
		fmt.Sprintf("keys %s (%s new, %s gone)", report.Signed(g.KeysChange, display.Number), display.Number(g.NewKeys), display.Number(g.VanishedKeys)),
	})
	s.changes("Groups", g.Groups, s.groupRows())
	s.prefixChanges(g.Prefixes)
	s.changes("New prefixes", g.NewPrefixes, s.top)
	s.changes("Vanished prefixes", g.VanishedPrefixes, s.top)
	s.changes("Types", g.Types, len(g.Types))

	var rows [][]string
	for _, k := range g.Keys[:min(len(g.Keys), s.top)] {
		was := "new"
		if k.OldMemory > 0 {
			was = display.Size(k.OldMemory)
		}
		rows = append(rows, []string{name(k.Name), strconv.Itoa(k.DB), k.Type, was, display.Size(k.Memory), report.Signed(k.MemoryChange, display.Size)})
	}
	s.table([]column{{"Keys that grew most", names}, {"db", numbers}, {"type", words}, {"was", numbers}, {"memory", numbers}, {"change", numbers}}, rows)
}

func (s screen) changeColumns(title string) []column {
	g := s.report.Growth
	keys := fmt.Sprintf("%*s", len(display.Number(max(g.Old.Keys, g.New.Keys)))+2, "± keys")
	return []column{{title, names}, {keys, numbers}, {"   ± memory", numbers}, {"      ", numbers}, {"     now", numbers}, {"", words}}
}

func (s screen) changeRow(margin string, c *report.Change) []string {
	const barColumns = 10
	var largest int64
	for _, changes := range [][]report.Change{s.report.Growth.Prefixes, s.report.Growth.Types} {
		for _, other := range changes {
			largest = max(largest, other.MemoryChange, -other.MemoryChange)
		}
	}
	style, about := s.grown, ""
	if c.MemoryChange < 0 {
		style = s.accent
	}
	if c.Approximate {
		about = "~"
	}
	bar := display.Bar(max(c.MemoryChange, -c.MemoryChange), largest, barColumns)
	return []string{
		margin + name(c.Name), about + report.Signed(c.KeysChange, display.Number), about + report.Signed(c.MemoryChange, display.Size),
		c.Percent(), display.Size(c.New.Memory), style.Render(bar),
	}
}

func (s screen) changes(title string, changes []report.Change, most int) {
	var rows [][]string
	for i := range min(len(changes), most) {
		rows = append(rows, s.changeRow("", &changes[i]))
	}
	if len(changes) > most {
		rows = append(rows, s.changeRow("", new(report.Sum(changes[most:]))))
	}
	s.table(s.changeColumns(title), rows)
}

// prefixChanges shows the largest changes of any depth, each under its parent.
func (s screen) prefixChanges(top []report.Change) {
	type candidate struct {
		*report.Change
		amount int64
	}
	var waiting []candidate
	offer := func(changes []report.Change) {
		for i := range changes {
			if amount := changes[i].Amount(); amount > 0 {
				waiting = append(waiting, candidate{&changes[i], amount})
			}
		}
		slices.SortStableFunc(waiting, func(a, b candidate) int { return cmp.Compare(b.amount, a.amount) })
	}
	shown := map[*report.Change]bool{}
	for offer(top); len(shown) < 2*s.top && len(waiting) > 0; {
		largest := waiting[0].Change
		shown[largest], waiting = true, waiting[1:]
		offer(largest.Children)
	}
	var (
		rows        [][]string
		rest        []report.Change
		approximate bool
		list        func(changes []report.Change, margin string)
	)
	list = func(changes []report.Change, margin string) {
		for i := range changes {
			if c := &changes[i]; shown[c] {
				rows, approximate = append(rows, s.changeRow(margin, c)), approximate || c.Approximate
				list(c.Children, margin+indent)
			} else if margin == "" {
				rest = append(rest, *c)
			}
		}
	}
	list(top, "")
	if len(rows) == 0 {
		s.line("")
		s.line("No prefix has changed in size.")
	} else if len(rest) > 0 {
		rows = append(rows, s.changeRow("", new(report.Sum(rest))))
	}
	s.table(s.changeColumns("Prefixes"), rows)
	if approximate {
		s.line(indent + s.quiet.Render(approximateNote))
	}
}

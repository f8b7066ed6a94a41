// Package screen draws a report for a terminal.
package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/charmbracelet/lipgloss"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

type screen struct {
	*canvas
	report *report.Report
	top    int
}

// Draw returns the report as text, with top rows in each ranking. The findings come last, where they stay in view.
// Width is that of the terminal, or 0. A report on growth shows that in the place of the usual tables.
func Draw(renderer *lipgloss.Renderer, r *report.Report, top, width int) string {
	s := screen{newCanvas(renderer, width), r, top}
	s.heading()
	if r.Growth != nil {
		s.growth(r.Growth)
		s.findings()
		return s.String()
	}
	s.databases()
	s.types()
	s.searchIndexes()
	s.groups()
	s.prefixes()
	s.largest("Largest by memory", r.LargestByMemory)
	s.largest("Largest by elements", r.LargestByElements)
	s.histogram("TTL when written", r.Expiry)
	s.histogram("Idle for", r.Idle)
	s.histogram("LFU counter", r.Frequency)
	for _, source := range r.Sources {
		if source.AOF != nil {
			s.aof(source)
		}
	}
	s.findings()
	return s.String()
}

func (s screen) heading() {
	r := s.report
	if len(r.Sources) == 1 {
		s.line(s.strong.Render(display.Shorten(display.Escape(r.Sources[0].Name), s.width)))
		s.flow(indent, ", ", r.Sources[0].Describe())
	} else {
		s.line(s.strong.Render(display.Count(int64(len(r.Sources)), "source")))
	}
	facts := []string{
		display.Count(r.Keys, "key"), report.Share(r.WithTTL, r.Keys) + " with a TTL", display.Number(r.Expired) + " expired",
		"about " + display.Size(r.Memory) + " on " + r.Targets(),
	}
	if r.Functions > 0 {
		facts = append(facts, "function libraries: "+display.Number(r.Functions))
	}
	s.flow(indent, ", ", facts)
	if len(r.Sources) == 1 {
		return
	}
	var rows [][]string
	for i, source := range r.Sources {
		written := ""
		if !source.WrittenAt.IsZero() {
			written = source.WrittenAt.UTC().Format("01-02 15:04")
		}
		rows = append(rows, []string{
			strconv.Itoa(i+1) + " " + display.Escape(source.Name), display.Number(source.Keys), display.Size(source.Memory),
			report.Share(source.Memory, r.Memory), display.Shorten(display.Escape(cmp.Or(source.Writer, source.Format.String())), 14), written,
		})
	}
	s.table([]column{{"Sources", names}, {"keys", numbers}, {"memory", numbers}, {"share", numbers}, {"writer", words}, {"UTC", words}}, rows)
}

// sums returns the headings for rows from sumRow. Their padding keeps one table in line with the next.
func (s screen) sums(title string) []column {
	keys := fmt.Sprintf("%*s", len(display.Number(s.report.Keys))+1, "keys")
	return []column{{title, names}, {keys, numbers}, {" TTL", numbers}, {"    memory", numbers}, {"share", numbers}, {"", words}}
}

func (s screen) sumRow(name string, t report.Totals) []string {
	return []string{
		name, display.Number(t.Keys), report.Share(t.WithTTL, t.Keys), display.Size(t.Memory),
		report.Share(t.Memory, s.report.Memory), s.bar(t.Memory, s.report.Memory),
	}
}

func (s screen) databases() {
	const most = 16
	var rows [][]string
	var rest report.Totals
	for i, db := range s.report.Databases {
		if i < most {
			rows = append(rows, s.sumRow("db "+strconv.Itoa(db.DB), db.Totals))
		} else {
			rest.Add(db.Totals)
		}
	}
	if rest.Keys > 0 {
		rows = append(rows, s.sumRow(fmt.Sprintf("%d more", len(s.report.Databases)-most), rest))
	}
	s.table(s.sums("Databases"), rows)
}

func (s screen) types() {
	var rows [][]string
	for _, t := range s.report.Types {
		if t.Type == "module" {
			for _, m := range s.report.Modules {
				rows = append(rows, s.sumRow("module "+s.quiet.Render(m.Module), m.Totals))
			}
			continue
		}
		for _, e := range t.Encodings {
			rows = append(rows, s.sumRow(fmt.Sprintf("%-6s %s", t.Type, s.quiet.Render(e.Encoding)), e.Totals))
		}
	}
	s.table(s.sums("Types and encodings"), rows)
}

const approximateNote = "~ approximate: some keys of a prefix may be counted under the * beside it"

// prefixes shows the largest prefixes of any depth, each under its parent.
func (s screen) prefixes() {
	shown, waiting := map[*report.Prefix]bool{}, pointersTo(s.report.Prefixes)
	for len(shown) < 2*s.top && len(waiting) > 0 {
		largest := slices.MaxFunc(waiting, func(a, b *report.Prefix) int { return cmp.Compare(a.Memory, b.Memory) })
		shown[largest] = true
		waiting = append(slices.DeleteFunc(waiting, func(p *report.Prefix) bool { return p == largest }), pointersTo(largest.Children)...)
	}
	var (
		rows        [][]string
		approximate bool
		list        func(prefixes []report.Prefix, margin string)
	)
	list = func(prefixes []report.Prefix, margin string) {
		var rest report.Totals
		more := 0
		for _, p := range pointersTo(prefixes) {
			if !shown[p] {
				rest.Add(p.Totals)
				more++
				continue
			}
			row := s.sumRow(margin+name(p.Prefix), p.Totals)
			if p.Approximate {
				row[1], row[3], approximate = "~"+row[1], "~"+row[3], true
			}
			rows = append(rows, row)
			list(p.Children, margin+indent)
		}
		if margin == "" && more > 0 && len(rows) > 0 {
			rows = append(rows, s.sumRow(fmt.Sprintf("(%d more)", more), rest))
		}
	}
	list(s.report.Prefixes, "")
	s.table(s.sums("Prefixes"), rows)
	if approximate {
		s.line(indent + s.quiet.Render(approximateNote))
	}
}

func pointersTo(prefixes []report.Prefix) []*report.Prefix {
	pointers := make([]*report.Prefix, len(prefixes))
	for i := range prefixes {
		pointers[i] = &prefixes[i]
	}
	return pointers
}

func name(n report.Name) string { return cmp.Or(display.Escape(n), `""`) }

func (s screen) largest(title string, keys []report.Key) {
	columns := []column{{title, names}, {"db", numbers}, {"type", words}, {"elements", numbers}, {"memory", numbers}, {"TTL", numbers}}
	several := len(s.report.Sources) > 1
	if several {
		columns = append(columns, column{"source", numbers})
	}
	var rows [][]string
	for _, k := range keys[:min(len(keys), s.top)] {
		row := []string{name(k.Name), strconv.Itoa(k.DB), k.Type, display.Number(k.Elements), display.Size(k.Memory), k.Left()}
		if several {
			row = append(row, strconv.Itoa(k.Source+1))
		}
		rows = append(rows, row)
	}
	s.table(columns, rows)
}

func (s screen) histogram(title string, bins []report.Bin) {
	bins = report.Occupied(bins)
	var keys int64
	for _, bin := range bins {
		keys += bin.Keys
	}
	var rows [][]string
	for _, bin := range bins {
		rows = append(rows, []string{bin.Label, display.Number(bin.Keys), report.Share(bin.Keys, keys), display.Size(bin.Memory), "", s.bar(bin.Keys, keys)})
	}
	columns := s.sums(title)
	columns[2].title, columns[4].title = "   %", "     "
	s.table(columns, rows)
}

func (s screen) findings() {
	s.line("")
	if len(s.report.Findings) == 0 {
		s.line(s.strong.Render("No findings."))
		return
	}
	const margin = indent + indent
	s.line(s.strong.Render(display.Count(int64(len(s.report.Findings)), "finding")))
	for i, f := range s.report.Findings {
		if i > 0 {
			s.line("")
		}
		s.line(indent + s.warning.Render("! "+f.ID))
		s.paragraph(margin, f.Evidence)
		if len(f.Examples) > 0 {
			examples := make([]string, len(f.Examples))
			for i, example := range f.Examples {
				examples[i] = name(example)
			}
			examples[0] = "Keys: " + examples[0]
			s.flow(margin, ", ", examples)
		}
		s.paragraph(margin, f.Cure)
		// A command stays whole however long it is, so that it can be copied.
		s.line(margin + indent + s.accent.Render(f.Command))
	}
}

func (s screen) searchIndexes() {
	for _, index := range s.report.SearchIndexes {
		title := "Search index " + display.Escape(index.Name)
		if len(s.report.Sources) > 1 {
			title += " in source " + strconv.Itoa(index.Source+1)
		}
		s.line("")
		s.line(s.strong.Render(display.Shorten(title, s.width)))
		s.paragraph(indent, index.Describe())
		for _, field := range index.Schema {
			name := display.Escape(field.Name)
			if field.Path != "" {
				name = display.Escape(field.Path) + " AS " + name
			}
			s.paragraph(indent+indent, name+" "+field.Definition)
		}
	}
	if s.report.OpaqueSearchIndexes {
		s.line("")
		s.line("There is search data in a layout that rdbtool cannot read.")
	}
}

package page

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

// name shows control characters and stray bytes as a terminal does. A text node then escapes the markup.
func name(n report.Name) string { return cmp.Or(display.Escape(n), `""`) }

func section(shown bool, title string, content ...g.Node) g.Node {
	return g.If(shown, h.Section(h.H2(g.Text(title)), g.Group(content)))
}

func note(text string) g.Node { return h.P(h.Class("quiet"), g.Text(text)) }

// table takes its headings divided by |. One that starts with > stands over numbers.
func table(heads string, rows g.Group, attributes ...g.Node) g.Node {
	return h.Table(g.Group(attributes), h.THead(h.Tr(g.Map(strings.Split(heads, "|"), func(head string) g.Node {
		head, isNumber := strings.CutPrefix(head, ">")
		return h.Th(g.If(isNumber, h.Class("n")), g.Text(head))
	}))), h.TBody(rows))
}

func cell(text string) g.Node             { return h.Td(g.Text(text)) }
func keyCell(n report.Name) g.Node        { return h.Td(h.Class("key"), g.Text(name(n))) }
func indexCell[T int | int64](n T) g.Node { return h.Td(h.Class("n"), g.Text(decimal(int64(n)))) }
func countCell(n int64) g.Node            { return numberCell(decimal(n), display.Number(n)) }
func sizeCell(n int64) g.Node             { return numberCell(decimal(n), display.Size(n)) }
func numberCell(sortBy, text string) g.Node {
	return h.Td(h.Class("n"), h.Data("v", sortBy), g.Text(text))
}

func decimal(n int64) string       { return strconv.FormatInt(n, 10) }
func ratio(part, all int64) string { return fmt.Sprintf("%.4f", float64(part)/float64(max(all, 1))) }

// bar is one column of a chart.
type bar struct {
	label, title string
	count        int64
}

func chart(bars []bar) g.Node {
	highest := int64(1)
	for _, b := range bars {
		highest = max(highest, b.count)
	}
	step := axisStep(highest)
	top := (highest + step - 1) / step * step
	percent := func(n int64) string { return fmt.Sprintf("%.1f%%", float64(n)*100/float64(top)) }
	var axis g.Group
	for n := int64(0); n <= top; n += step {
		axis = append(axis, h.B(h.Style("bottom: "+percent(n)), h.Small(g.Text(display.Number(n)))))
	}
	return g.Group{h.Div(h.Class("chart"), axis, g.Map(bars, func(b bar) g.Node {
		return h.Div(h.Title(b.title), g.If(b.count == highest, h.Class("highest")),
			g.If(b.count > 0, h.I(h.Style("height: "+percent(b.count)))), h.Span(g.Text(b.label)))
	})), h.P(h.Class("readout"))}
}

// axisStep returns a round number of which at most four reach highest.
func axisStep(highest int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{power, 2 * power, 5 * power} {
			if 4*step >= highest {
				return step
			}
		}
	}
}

func binChart(bins []report.Bin) g.Node {
	bins = report.Occupied(bins)
	bars := make([]bar, len(bins))
	for i, bin := range bins {
		bars[i] = bar{bin.Label, bin.Label + ": " + display.Count(bin.Keys, "key") + ", " + display.Size(bin.Memory), bin.Keys}
	}
	return chart(bars)
}

func writesChart(periods []report.Period) g.Node {
	const labelEvery = 5
	bars, format := make([]bar, len(periods)), time.TimeOnly
	if periods[len(periods)-1].From.Sub(periods[0].From) > 24*time.Hour {
		format = "01-02 15:04"
	}
	for i, p := range periods {
		bars[i] = bar{title: display.Time(p.From) + ": " + display.Count(p.Writes, "write"), count: p.Writes}
		if i%labelEvery == 0 {
			bars[i].label = p.From.Format(format)
		}
	}
	return chart(bars)
}

package screen

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"github.com/rdbtool/rdbtool/internal/base/display"
)

const (
	// usualWidth is for what is no terminal. Prose is never wider than proseWidth.
	usualWidth, leastWidth, proseWidth = 80, 60, 110
	indent                             = "  "
	gap                                = "  "
)

// canvas collects lines of at most width columns.
type canvas struct {
	strings.Builder
	width                                 int
	strong, quiet, accent, grown, warning lipgloss.Style
}

// newCanvas uses colours of middle brightness, which read on light and on dark without asking the terminal which it is.
func newCanvas(r *lipgloss.Renderer, width int) *canvas {
	return &canvas{
		width:   max(cmp.Or(width, usualWidth), leastWidth),
		grown:   r.NewStyle().Foreground(lipgloss.Color("166")),
		strong:  r.NewStyle().Bold(true),
		quiet:   r.NewStyle().Foreground(lipgloss.Color("243")),
		accent:  r.NewStyle().Foreground(lipgloss.Color("32")),
		warning: r.NewStyle().Foreground(lipgloss.Color("166")).Bold(true),
	}
}

func (c *canvas) line(text string) {
	c.WriteString(strings.TrimRight(text, " "))
	c.WriteByte('\n')
}

// flow writes pieces on as few lines as hold them, each line after margin.
func (c *canvas) flow(margin, between string, pieces []string) {
	line, width := "", min(c.width, proseWidth)
	for _, piece := range pieces {
		piece = display.Shorten(piece, c.width-len(margin))
		if line == "" {
			line = piece
		} else if lipgloss.Width(margin+line+between+piece) < width {
			line += between + piece
		} else {
			c.line(margin + line + between)
			line = piece
		}
	}
	c.line(margin + line)
}

func (c *canvas) paragraph(margin, text string) { c.flow(margin, " ", strings.Fields(text)) }

// column is a heading and how its cells are set. A table has one column of names, which gives way when room is short.
type column struct {
	title string
	kind  columnKind
}

type columnKind uint8

const (
	names columnKind = iota
	words
	numbers
)

// table writes a section. Its first heading is the section's title.
func (c *canvas) table(columns []column, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	titles, widths, spare := make([]string, len(columns)), make([]int, len(columns)), c.width
	for _, row := range rows {
		row[0] = indent + row[0]
	}
	for i, col := range columns {
		titles[i], widths[i] = col.title, lipgloss.Width(col.title)
		for _, row := range rows {
			widths[i] = max(widths[i], lipgloss.Width(row[i]))
		}
		spare -= widths[i] + min(i, 1)*len(gap)
	}
	// A first column of one width lines the sections up.
	const usualFirst = 24
	grown := max(min(usualFirst-widths[0], spare), 0)
	widths[0], spare = widths[0]+grown, spare-grown
	for i, col := range columns {
		if col.kind == names {
			widths[i] = max(widths[i]+min(spare, 0), len(indent)+1)
		}
	}
	c.line("")
	heading := fit(titles, columns, widths)
	c.line(c.strong.Render(heading[0]) + gap + c.quiet.Render(strings.TrimRight(strings.Join(heading[1:], gap), " ")))
	for _, row := range rows {
		c.line(strings.Join(fit(row, columns, widths), gap))
	}
}

func fit(row []string, columns []column, widths []int) []string {
	for i, col := range columns {
		switch col.kind {
		case names:
			if lipgloss.Width(row[i]) > widths[i] {
				row[i] = display.Shorten(ansi.Strip(row[i]), widths[i])
			}
			fallthrough
		case words:
			row[i] = lipgloss.PlaceHorizontal(widths[i], lipgloss.Left, row[i])
		case numbers:
			row[i] = lipgloss.PlaceHorizontal(widths[i], lipgloss.Right, row[i])
		}
	}
	return row
}

func (c *canvas) bar(part, whole int64) string {
	const columns = 16
	return c.accent.Render(display.Bar(part, whole, columns))
}

// spark draws one column for each value.
func (c *canvas) spark(values []int64, highest int64) string {
	levels, line := []rune(" ▁▂▃▄▅▆▇█"), make([]rune, len(values))
	for i, v := range values {
		line[i] = levels[(v*8+highest-1)/max(highest, 1)]
	}
	return c.accent.Render(string(line))
}

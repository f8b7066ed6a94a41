package browse

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
)

const (
	leastWidth, leastHeight = 60, 12
	divider                 = " │ "
)

// bodyRows leaves out the title bar, the status and the hints.
func (m *model) bodyRows() int { return m.height - 3 }

// listRows leaves out the list's title and heading.
func (m *model) listRows() int { return max(m.bodyRows()-2, 1) }

func (m *model) valueRows() int { return max(m.bodyRows()-len(m.detail.head(m)), 1) }

func (m *model) listWidth() int { return min(max(m.width*45/100, min(m.width*55/100, 46)), 96) }

func (m *model) detailWidth() int {
	if m.zoomed {
		return m.width - 2
	}
	return m.width - m.listWidth() - ansi.StringWidth(divider) - 1
}

// View implements tea.Model.
func (m *model) View() tea.View {
	view := tea.NewView("")
	view.AltScreen = true
	if m.width < leastWidth || m.height < leastHeight {
		view.Content = ansi.Wrap("The window is too small. Enlarge it, or press q.", m.width, "")
		return view
	}
	lines := append([]string{m.titleBar()}, m.body()...)
	status := spread(" "+m.status(), m.styles.quiet.Render(m.detail.place(m))+" ", m.width)
	last := pad(" "+m.hints(), m.width)
	if p := m.prompt; p != nil {
		last = " " + m.styles.strong.Render(p.label) + escapeTyped(p.text)
		last = ansi.TruncateLeft(last, ansi.StringWidth(last)-m.width+2, "…")
		view.Cursor = tea.NewCursor(ansi.StringWidth(last), m.height-1)
	}
	view.Content = strings.Join(append(lines, status, last), "\n")
	return view
}

func (m *model) titleBar() string {
	s, style := m.state(), m.styles.title
	totals := fmt.Sprintf("%s  %s ", display.Count(s.snapshot.Root.Keys, "key"), display.Size(s.snapshot.Root.Memory))
	about := ""
	if s.before != nil {
		style, about = m.styles.past, "before "+commandName(s.before)
	} else if s.view != nil {
		about = display.Escape(s.view.Description)
	}
	const program = " rdbtool  "
	room := max(m.width-len(program)-len(totals)-len(about)-4, 16)
	return style.Render(spread(program+display.Shorten(display.Escape(m.name), room)+"  "+about, totals, m.width))
}

func (m *model) body() []string {
	lines := make([]string, m.bodyRows())
	if m.showsHelp {
		copy(lines, m.help())
		return lines
	}
	right := make([]string, len(lines))
	copy(right, m.detail.lines(m))
	left, gap := m.listLines(), m.styles.quiet.Render(divider)
	for i := range lines {
		lines[i] = pad(right[i], m.detailWidth())
		if m.zoomed {
			lines[i] = " " + lines[i]
		} else {
			lines[i] = pad(left[i], m.listWidth()) + gap + lines[i]
		}
	}
	return lines
}

func (m *model) listLines() []string {
	l, width := m.list(), m.listWidth()
	p, lines, place := l.base(), make([]string, m.bodyRows()), ""
	switch {
	case p.length > 0:
		place = display.Number(int64(p.cursor+1)) + " of " + display.Number(int64(p.length))
	case !p.loading.busy() && !m.state().reading.busy():
		lines[2] = "  There are none."
	}
	title := display.Shorten(l.title(), width-len(place)-2)
	lines[0] = spread(" "+m.styles.strong.Render(title), m.styles.quiet.Render(place), width)
	lines[1] = m.styles.quiet.Render(l.heading(m, width))
	for i := p.top; i < min(p.top+m.listRows(), p.length); i++ {
		if cells := l.row(m, i, width); i == p.cursor {
			lines[2+i-p.top] = m.styles.highlight(cells)
		} else {
			lines[2+i-p.top] = m.styles.join(cells)
		}
	}
	return lines
}

// marked adds an arrow to the heading of the column that sorts.
func (m *model) marked(heading string, order index.Order) string {
	switch {
	case m.order != order:
		return heading
	case m.reversed == (order == index.ByMemory):
		return heading + "↑"
	}
	return heading + "↓"
}

func (m *model) status() string {
	s, notes := m.state(), m.session.Notes()
	switch {
	case m.message != "":
		return m.message
	case s.reading.busy():
		return m.progress.line(m.styles)
	case m.saving.busy():
		return "Saving…"
	case s.err != nil:
		return m.styles.warning.Render("INCOMPLETE: " + oneLine(s.err.Error()))
	case m.isSlow:
		return "Reading…"
	case s.before != nil:
		return m.styles.quiet.Render("The data" + ofShard(s.before) + " before " + s.before.Text)
	case len(notes) > 0:
		return m.styles.warning.Render(oneLine(notes[len(notes)-1]))
	case s.view != nil && s.view.Flushes > 0:
		return m.styles.warning.Render(fmt.Sprintf("The AOF has %s. F leads to the data from before.", display.Count(int64(s.view.Flushes), "flush")))
	}
	return m.styles.quiet.Render(fmt.Sprintf("Indexed in %.1f s.", s.took.Seconds()))
}

func (m *model) hints() string {
	hints := [][2]string{{"?", "help"}, {"q", "quit"}, {"→", "open"}, {"←", "back"}, {"/", "filter"}, {"n m t", "sort"}, {"s", "save"}}
	if _, isCommands := m.list().(*commandList); m.zoomed {
		hints = [][2]string{{"?", "help"}, {"q", "quit"}, {"←", "back"}, {"↓ ↑", "scroll"}, {"g G", "start, end"}, {"s", "save"}}
	} else if isCommands {
		hints = [][2]string{{"?", "help"}, {"q", "quit"}, {"→", "all the data before it"}, {"←", "back"}, {"Tab", "zoom"}, {"s", "save"}}
	} else if view := m.state().view; view != nil && view.IsAOF {
		hints = append(hints, [2]string{"H", "history"}, [2]string{"F", "flushes"})
	}
	line := ""
	for _, hint := range hints {
		if longer := line + m.styles.memory.Bold(true).Render(hint[0]) + " " + hint[1] + "  "; ansi.StringWidth(longer) <= m.width+1 {
			line = longer
		}
	}
	return strings.TrimRight(line, " ")
}

func (m *model) help() []string {
	lines := []string{"", " " + m.styles.strong.Render("Keys")}
	for _, b := range bindings() {
		if b.label != "" {
			lines = append(lines, pad("   "+m.styles.memory.Render(pad(b.label, 18))+b.help, m.width))
		}
	}
	return lines
}

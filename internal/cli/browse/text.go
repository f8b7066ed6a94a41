package browse

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

type styles struct {
	plain, strong, quiet, keys, memory, warning, selected, title, past lipgloss.Style
}

// newStyles uses colours of middle brightness, which read on light and on dark without asking the terminal which it is.
func newStyles() *styles {
	r := lipgloss.NewRenderer(io.Discard)
	r.SetColorProfile(termenv.ANSI256) // Bubble Tea reduces that to what the terminal has
	colored := func(color string) lipgloss.Style { return r.NewStyle().Foreground(lipgloss.Color(color)) }
	return &styles{
		plain: r.NewStyle(), strong: r.NewStyle().Bold(true), selected: colored("32").Reverse(true).Bold(true),
		quiet: colored("244"), keys: colored("36"), memory: colored("32"), warning: colored("166").Bold(true),
		title: colored("231").Background(lipgloss.Color("25")), past: colored("231").Background(lipgloss.Color("130")),
	}
}

// A cell is escaped text, with a style or nil.
type cell struct {
	text  string
	style *lipgloss.Style
}

func (*styles) join(cells []cell) string {
	var line strings.Builder
	for _, c := range cells {
		if c.style != nil && c.text != "" {
			c.text = c.style.Render(c.text)
		}
		line.WriteString(c.text)
	}
	return line.String()
}

// highlight reverses a row up to its first bar.
func (s *styles) highlight(cells []cell) string {
	for i := 0; i < len(cells) && cells[i].style != &s.keys && cells[i].style != &s.memory; i++ {
		cells[i].style = &s.selected
	}
	return s.join(cells)
}

// The widths of shortCount and display.Size.
const countWidth, sizeWidth = len("9,999"), len("1000 KiB")

// pad cuts or fills text to a width.
func pad(text string, width int) string {
	if width <= 0 {
		return ""
	}
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))
}

func padLeft(text string, width int) string {
	return pad(strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))+text, width)
}

// spread puts two texts at the ends of a line. The left one gives way.
func spread(left, right string, width int) string {
	return pad(pad(left, width-ansi.StringWidth(right)-1)+" "+right, width)
}

func wrap(text string, width, mostLines int) []string {
	lines := strings.Split(ansi.Wrap(text, width, ""), "\n")
	if len(lines) > mostLines {
		lines = append(lines[:mostLines-1], pad(lines[mostLines-1]+" "+lines[mostLines], width))
	}
	return lines
}

// escapeName leaves out the middle of a name that no screen could show, so that drawing stays quick.
func escapeName[T string | []byte](name T) string {
	const half = 256
	if len(name) > 2*half {
		return display.Escape(name[:half]) + "…" + display.Escape(name[len(name)-half:])
	}
	return display.Escape(name)
}

// escapeTyped keeps backslashes as they were typed.
func escapeTyped(text string) string { return strings.ReplaceAll(display.Message(text), "\n", `\n`) }

func oneLine(message string) string { return strings.ReplaceAll(display.Message(message), "\n", ". ") }

func shortCount(n int64) string {
	if n < 10_000 {
		return display.Number(n)
	}
	size, unit := float64(n)/1000, 0
	for ; size >= 999.5; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.3g%c", size, "kMGTPE"[unit])
}

func timeLeft(expiresAt, now int64) string {
	const year = 365 * 24 * 3600
	switch seconds := expiresAt/1000 - now/1000; {
	case expiresAt == index.NoExpiry:
		return "-"
	case expiresAt < now:
		return "expired"
	case seconds >= 2*year:
		return shortCount(seconds/year) + " y"
	default:
		return report.Span(seconds)
	}
}

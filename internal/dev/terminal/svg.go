package terminal

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Theme is the default colours of a terminal.
type Theme struct{ Text, Background string }

// The themes.
var (
	Dark  = Theme{"#d8dee4", "#14181d"}
	Light = Theme{"#1f2328", "#ffffff"}
)

type pen struct {
	Theme
	bold, reversed bool
}

func (p *pen) apply(parameters []string) {
	for i := 0; i < len(parameters); i++ {
		switch code := parameters[i]; code {
		case "", "0":
			*p = pen{}
		case "1", "22":
			p.bold = code == "1"
		case "7", "27":
			p.reversed = code == "7"
		case "38", "48":
			n, _ := strconv.Atoi(parameters[i+2]) // after a 5, as only the 256 colours are used
			r, g, b, _ := ansi.IndexedColor(n).RGBA()
			*map[string]*string{"38": &p.Text, "48": &p.Background}[code] = fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
			i += 2
		case "39":
			p.Text = ""
		case "49":
			p.Background = ""
		}
	}
}

// A piece is a change of the pen, a bar, a line, spaces, or words.
var piece = regexp.MustCompile(`\x1b\[[0-9;]*m|[█-▏]+|│| +|[^\x1b█-▏│ ]+(?: [^\x1b█-▏│ ]+)*`)

// SVG draws what Colored returned. Each piece is placed by itself, so that the picture needs no certain font.
func SVG(screen string, columns int, theme Theme) string {
	const cellWidth, cellHeight, margin = 8.4, 18, 8
	var shapes, texts strings.Builder
	var p pen
	rows := strings.Split(strings.TrimSuffix(screen, "\n"), "\n")
	for i, row := range rows {
		x, y := 0.0, i*cellHeight
		for _, text := range piece.FindAllString(row, -1) {
			if text[0] == ansi.ESC {
				p.apply(strings.Split(text[2:len(text)-1], ";"))
				continue
			}
			width, color, background := cellWidth*float64(ansi.StringWidth(text)), cmp.Or(p.Text, theme.Text), p.Background
			box := func(x, width float64, inset int, color string) {
				fmt.Fprintf(&shapes, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`, x, y+inset, width, cellHeight-2*inset, color)
			}
			if p.reversed {
				color, background = cmp.Or(background, theme.Background), color
			}
			if background != "" {
				box(x, width+0.5, 0, background)
			}
			switch runes := []rune(text); {
			case runes[0] == '│':
				box(x+cellWidth/2, 1, 0, color)
			case runes[0] >= '█' && runes[0] <= '▏':
				box(x, width-cellWidth*float64(runes[len(runes)-1]-'█')/8, 2, color)
			case runes[0] != ' ':
				fmt.Fprintf(&texts, `<text x="%.1f" y="%d" textLength="%.1f" fill="%s"%s>%s</text>`,
					x, y+14, width, color, map[bool]string{true: ` font-weight="bold"`}[p.bold], html.EscapeString(text))
			}
			x += width
		}
		texts.WriteByte('\n')
	}
	width, height := int(cellWidth*float64(columns))+2*margin, len(rows)*cellHeight+2*margin
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14"><rect width="100%%" height="100%%" rx="6" fill="%[3]s"/>`+
		"\n"+`<g transform="translate(%[4]d %[4]d)">%[5]s`+"\n%[6]s</g></svg>\n", width, height, theme.Background, margin, &shapes, &texts)
}

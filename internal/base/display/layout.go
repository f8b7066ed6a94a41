package display

import (
	"strings"

	"github.com/mattn/go-runewidth"
)

// Shorten cuts the middle out of escaped text that is wider than so many columns, since names tend to differ at their ends.
func Shorten(text string, columns int) string {
	width := runewidth.StringWidth(text)
	if width <= columns {
		return text
	} else if columns < 1 {
		return ""
	}
	end := strings.TrimPrefix(runewidth.TruncateLeft(text, width-columns/3, ""), " ")
	return runewidth.Truncate(text, columns-runewidth.StringWidth(end), "…") + end
}

// Bar draws part of whole in eighths of a column. The whole takes so many columns.
func Bar(part, whole int64, columns int) string {
	if part <= 0 {
		return ""
	}
	eighths := max(int(float64(part)/float64(max(whole, part))*float64(columns)*8+0.5), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

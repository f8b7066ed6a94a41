package report_test

import (
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"

	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/inspect/report/screen"
)

func draw(r *report.Report) string { return screen.Draw(lipgloss.NewRenderer(io.Discard), r, 5, 0) }

// columns is the width of text in which every Chinese character takes two.
func columns(text string) int {
	n := 0
	for _, r := range text {
		n++
		if r >= 0x4E00 && r <= 0x9FFF {
			n++
		}
	}
	return n
}

func TestScreenFitsAndHoldsOnlyText(t *testing.T) {
	for _, r := range []*report.Report{
		reportOn(t, &data{}), reportOn(t, troubled()), reportOn(t, healthy(), troubled()), reportOnAOF(t, busyAOF()),
	} {
		text := draw(r)
		t.Log("\n" + text)
		for line := range strings.Lines(text) {
			line = strings.TrimSuffix(line, "\n")
			if columns(line) > 80 || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' }) {
				t.Errorf("bad line %q", line)
			}
		}
		for _, f := range r.Findings {
			if !strings.Contains(text, f.ID) || !strings.Contains(text, f.Command) {
				t.Errorf("%s is not shown", f.ID)
			}
		}
	}
}

func TestChineseKeysLineUp(t *testing.T) {
	_, section, _ := strings.Cut(draw(reportOn(t, troubled())), "Largest by memory")
	section, _, _ = strings.Cut("Largest by memory"+section, "\n\n")
	lines := strings.Split(section, "\n")
	for _, line := range lines {
		if columns(line) != columns(lines[0]) {
			t.Errorf("%q does not end under its heading", line)
		}
	}
	if !strings.HasPrefix(lines[1], "  订单:排行榜:") || !strings.Contains(lines[1], "…") {
		t.Errorf("the largest key is shown as %q", lines[1])
	}
}

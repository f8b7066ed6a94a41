// Package page draws a report as one HTML page that loads nothing.
package page

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// view is what the template sees.
type view struct {
	*report.Report
	Style  template.CSS
	Script template.JS
	// ScriptHash lets that script run, and no other.
	ScriptHash string
	Tree       tile
}

// tile is a prefix as the script needs it.
type tile struct {
	Name        string `json:"name"`
	Keys        int64  `json:"keys"`
	WithTTL     int64  `json:"withTTL"`
	Memory      int64  `json:"memory"`
	Size        string `json:"size"`
	Approximate bool   `json:"approximate,omitempty"`
	Children    []tile `json:"children,omitempty"`
}

func tileOf(p report.Prefix) tile {
	t := tile{name(p.Prefix), p.Keys, p.WithTTL, p.Memory, display.Size(p.Memory), p.Approximate, nil}
	for _, child := range p.Children {
		t.Children = append(t.Children, tileOf(child))
	}
	return t
}

// name shows control characters and stray bytes as a terminal does. The template then escapes the markup.
func name(n report.Name) string { return cmp.Or(display.Escape(n), `""`) }

// bar is one column of a chart. Its height is a percentage.
type bar struct {
	Label, Title string
	Height       float64
}

func scaled(bars []bar) []bar {
	highest := 1.0
	for _, b := range bars {
		highest = max(highest, b.Height)
	}
	for i := range bars {
		bars[i].Height *= 100 / highest
	}
	return bars
}

func binBars(bins []report.Bin) []bar {
	bars := make([]bar, len(bins))
	for i, bin := range bins {
		bars[i] = bar{bin.Label, bin.Label + ": " + display.Count(bin.Keys, "key") + ", " + display.Size(bin.Memory), float64(bin.Keys)}
	}
	return scaled(bars)
}

func writeBars(periods []report.Period) []bar {
	const labelEvery = 5
	bars, format := make([]bar, len(periods)), time.TimeOnly
	if periods[len(periods)-1].From.Sub(periods[0].From) > 24*time.Hour {
		format = "01-02 15:04"
	}
	for i, p := range periods {
		bars[i] = bar{Title: display.Time(p.From) + ": " + display.Count(p.Writes, "write"), Height: float64(p.Writes)}
		if i%labelEvery == 0 {
			bars[i].Label = p.From.Format(format)
		}
	}
	return scaled(bars)
}

// Write writes the page.
func Write(w io.Writer, r *report.Report) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"name": name, "text": display.Escape[string], "size": display.Size, "comma": display.Number,
		"share": report.Share, "count": display.Count, "span": report.Span, "moment": display.Time,
		"binBars": binBars, "writeBars": writeBars,
		"ordinal":   func(index int) int { return index + 1 },
		"ratio":     func(part, whole int64) string { return fmt.Sprintf("%.4f", float64(part)/float64(max(whole, 1))) },
		"allMemory": func() int64 { return r.Memory },
		"several":   func() bool { return len(r.Sources) > 1 },
	}).Parse(markup)
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(script))
	return page.Execute(w, view{
		Report: r, Style: template.CSS(style), Script: template.JS(script), // both are embedded
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		Tree:       tileOf(report.Prefix{Prefix: "All keys", Totals: r.Totals, Children: r.Prefixes}),
	})
}

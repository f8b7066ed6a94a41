//go:build unix

package report_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/pipeline"
)

func TestGrowthInABrowser(t *testing.T) {
	old, current := &data{}, &data{}
	old.many(100, "grew:%d", "v", time.Hour)
	old.many(300, "shrank:%d", "v", 0)
	current.many(900, "grew:%d", "v", 90*time.Minute)
	current.many(100, "shrank:%d", "v", 5*time.Hour)
	builder := report.NewOldBuilder(options)
	for _, d := range []*data{old, current} {
		source := &report.Source{Name: "dump.rdb", Format: "snapshot", WrittenAt: written, Now: now, Target: report.Target{Target: target}}
		check(t, pipeline.Run(t.Context(), d, builder.Add(source)))
		if d == old {
			builder = builder.Next()
		}
	}
	b := startBrowser(t)
	b.open(pageURL(t, builder.Report()))
	tints := b.eval(`[...document.querySelectorAll("#treemap button")].map((tile) => {
		const [red, , blue] = tile.style.backgroundColor.match(/\d+/g);
		return tile.firstChild.textContent + (red - blue > 50 ? " red" : blue - red > 50 ? " blue" : " grey");
	}).join()`)
	if tints != "grew:* red,shrank:* blue" {
		t.Errorf("the tiles are %s", tints)
	}
	if cells := b.texts("#prefixes td:nth-child(3)"); !slices.Equal(cells, []string{"+800", "-200"}) {
		t.Errorf("the keys changed by %q", cells)
	}
	if axis, columns := strings.Join(b.texts(".chart small"), " "), strings.Join(b.texts(".chart span"), ", "); axis != "0 500 1,000" || columns != "1-2 h, 2-3 h, 3-4 h, 4-6 h" {
		t.Errorf("the chart has the axis %s and the columns %s", axis, columns)
	}
}

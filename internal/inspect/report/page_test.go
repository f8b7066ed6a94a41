//go:build unix

package report_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdbtool/rdbtool/internal/inspect/report"
	"github.com/rdbtool/rdbtool/internal/inspect/report/page"
)

func pageURL(t *testing.T, r *report.Report) string {
	t.Helper()
	var html bytes.Buffer
	check(t, page.Write(&html, r))
	if bytes.Contains(html.Bytes(), []byte("secret")) {
		t.Error("the page holds a value")
	}
	path := filepath.Join(t.TempDir(), "report.html")
	check(t, os.WriteFile(path, html.Bytes(), 0o600))
	return "file://" + path
}

func TestPageInABrowser(t *testing.T) {
	const markup = `</script><img src=x onerror=alert(document.title)>`
	d := healthy()
	d.set(markup+":lock", "secret", 0)
	d.set(markup+":data", strings.Repeat("secret", 60_000), 0)
	b := startBrowser(t)
	b.open(pageURL(t, reportOn(t, d)))

	for _, selector := range []string{"#treemap b", "#prefixes td", "#largest td", "#findings code"} {
		if texts := b.texts(selector); !strings.HasPrefix(texts[0], markup) {
			t.Errorf("%s shows %q", selector, texts[0])
		}
	}
	if n := b.eval(`String(document.images.length)`); n != "0" {
		t.Errorf("the page has %s images", n)
	}

	b.click("#treemap button", "{user:*}:")
	if tiles, want := b.texts("#treemap b"), []string{"{user:*}:profile", "{user:*}:cart"}; !slices.Equal(tiles, want) {
		t.Errorf("a click shows %q, want %q", tiles, want)
	}
	b.click("#trail button", "All keys")
	if tiles := b.texts("#treemap b"); !slices.Contains(tiles, "session:*") {
		t.Errorf("back at the top are %q", tiles)
	}

	for _, want := range [][2]string{{"2,000", "1"}, {"1", "2,000"}} {
		b.click("#largest th button", "Elements")
		if cells := b.texts("#largest td:nth-child(5)"); cells[0] != want[0] || cells[len(cells)-1] != want[1] {
			t.Errorf("sorted by elements: %q, want from %s to %s", cells, want[0], want[1])
		}
	}

	for _, r := range []*report.Report{reportOnAOF(t, busyAOF()), reportOn(t, &data{}, &data{})} {
		b.open(pageURL(t, r))
		if got := b.texts("h1")[0]; got != "my log.aof" && got != "2 sources" {
			t.Errorf("the title is %q", got)
		}
	}
	for _, event := range b.events {
		switch params := string(event.Params); event.Method {
		case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening":
			t.Errorf("%s: %s", event.Method, params)
		case "Network.requestWillBeSent":
			if !strings.Contains(params, `"type":"Document"`) && !strings.Contains(params, `"url":"data:`) {
				t.Errorf("the page loads something: %s", params)
			}
		}
	}
}

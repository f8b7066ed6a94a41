package browse

import (
	"context"
	"fmt"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/get"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
	"github.com/rdbtool/rdbtool/rdb"
)

// windowRows is how many rows of a value are held at a time.
const windowRows = 1000

// content is what there is to say about an item of a list. Its text has been escaped.
type content struct {
	title string
	facts []string
	// Below the facts come the first keys of a group, or else the value of an entry.
	keys  []index.Row
	entry *rdb.Entry
	now   int64
	// row is set for a key of the index.
	row *index.Row
}

// detail is the right side of the screen.
type detail struct {
	content
	// subject tells one item from another, and edition the states of one.
	subject, edition string
	loading          slot
	err              error

	window *get.Window
	// top is the first row on the screen, or get.LastRows until the end is known. Width is that of the window.
	top, width int
	paging     slot
}

func (d *detail) clear() {
	d.loading.stop()
	d.paging.stop()
	*d = detail{}
}

// load shows a title and facts at once, and then what read returns. A new edition leaves the old one up meanwhile.
func (d *detail) load(m *model, subject, edition, title string, facts []string, read func(context.Context) (content, error)) {
	if subject != d.subject {
		d.clear()
		d.subject, d.title, d.facts = subject, title, facts
	} else if edition == d.edition {
		return
	}
	d.edition = edition
	m.jobs.start(&d.loading, func(ctx context.Context) change {
		c, err := read(ctx)
		return func() {
			d.err = err
			if err == nil {
				d.paging.stop()
				d.content, d.window, d.top = c, nil, 0
			}
		}
	})
}

func readKey(snapshot *index.Snapshot, row *index.Row, now int64) (content, error) {
	e, err := snapshot.Entry(row)
	if err != nil {
		return content{}, err
	}
	c, err := describe(e, now)
	c.row, c.facts[1] = row, c.facts[1]+", "+display.Size(row.Memory)+" in memory"
	return c, err
}

func describe(e *rdb.Entry, now int64) (content, error) {
	description, err := get.Describe(&e.Value)
	expiry := "no TTL"
	if moment := display.Time(time.UnixMilli(e.ExpiresAt)); e.Expired(now) {
		expiry = "expired " + moment
	} else if e.HasExpiry {
		expiry = fmt.Sprintf("TTL %s, %s", timeLeft(e.ExpiresAt, now), moment)
	}
	facts := []string{display.Escape(description), fmt.Sprintf("db %d", e.DB), expiry}
	return content{title: escapeName(e.Key), facts: facts, entry: e, now: now}, err
}

func (d *detail) scroll(m *model, rows int) {
	w := d.window
	switch {
	case w == nil || d.top == get.LastRows:
	case rows <= -far:
		d.top = 0
	case rows >= far && w.More:
		d.paging.stop()
		d.top = get.LastRows
	default:
		d.top = max(min(d.top+rows, w.First+len(w.Rows)-m.valueRows()), w.First)
	}
}

// fetch gets other rows of the value if the width has changed, or the screen is near an end of those at hand.
func (d *detail) fetch(m *model) {
	w, width := d.window, m.detailWidth()
	if d.entry == nil || d.err != nil || width < 1 {
		return
	}
	const margin = windowRows / 4
	if width != d.width {
		d.top = max(d.top, 0)
	} else if d.paging.busy() || w != nil && d.top != get.LastRows &&
		(w.First == 0 || d.top >= w.First+margin) && (!w.More || d.top+margin <= w.First+len(w.Rows)) {
		return
	}
	first := max(d.top-windowRows/2, 0)
	if d.top == get.LastRows {
		first = get.LastRows
	}
	d.width = width
	value, options := &d.entry.Value, get.Options{Now: d.now, Width: width, WholeBinary: true}
	m.jobs.start(&d.paging, func(ctx context.Context) change {
		w, err := get.Rows(ctx, value, options, first, windowRows)
		return func() {
			d.window, d.err = w, err
			if last := max(w.First+len(w.Rows)-m.valueRows(), 0); d.top == get.LastRows || !w.More && d.top > last {
				d.top = last
			}
		}
	})
}

// head returns the lines above the value.
func (d *detail) head(m *model) []string {
	const mostLines = 3
	width := m.detailWidth()
	var lines []string
	for _, line := range wrap(d.title, width, mostLines) {
		lines = append(lines, m.styles.strong.Render(line))
	}
	for _, fact := range d.facts {
		for _, line := range wrap(fact, width, mostLines) {
			lines = append(lines, m.styles.quiet.Render(line))
		}
	}
	if d.err != nil {
		for _, line := range wrap(oneLine(d.err.Error()), width, 2*mostLines) {
			lines = append(lines, m.styles.warning.Render(line))
		}
	}
	return append(lines, "")
}

func (d *detail) lines(m *model) []string {
	lines, rows := d.head(m), m.valueRows()
	var mostMemory int64
	for i := range d.keys {
		mostMemory = max(mostMemory, d.keys[i].Memory)
	}
	for i := range min(rows, len(d.keys)) {
		lines = append(lines, m.styles.join(keyCells(m, &d.keys[i], mostMemory, m.detailWidth())))
	}
	if w := d.window; w != nil && d.top >= w.First {
		shown := w.Rows[min(d.top-w.First, len(w.Rows)):]
		lines = append(lines, shown[:min(rows, len(shown))]...)
	}
	return lines
}

// place says which rows of the value are on the screen, unless all are.
func (d *detail) place(m *model) string {
	w := d.window
	if w == nil || m.showsHelp || d.top == get.LastRows || !w.More && w.First+len(w.Rows) <= m.valueRows() {
		return ""
	}
	end := w.First + len(w.Rows)
	place := fmt.Sprintf("rows %s-%s", display.Number(int64(d.top+1)), display.Number(int64(min(d.top+m.valueRows(), end))))
	if w.More {
		return place + " of many"
	}
	return place + " of " + display.Number(int64(end))
}

package browse

import (
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/inspect/index"
)

// A list is what the left side of the screen shows.
type list interface {
	base() *position
	title() string
	// heading and row fill exactly so many columns. Row gives nothing for an item that is not at hand.
	heading(m *model, width int) string
	row(m *model, i, width int) []cell
	// refresh follows a new snapshot or order, and shows the selected item.
	refresh(m *model)
	move(m *model, rows int)
	open(m *model)
	// selection returns the keys of the selected item, or of the whole list, and says what they are. It may be nil.
	selection(m *model, all bool) (_ explore.Selection, what string)
}

// A position is where the user is in a list.
type position struct {
	cursor, top, length int
	// hasMoved is set once the cursor must stay on its item, and not on the first row, as the list changes.
	hasMoved bool
	loading  slot
}

func (p *position) base() *position { return p }

func (p *position) moveWithin(rows, first, end int) {
	p.cursor = max(min(p.cursor+rows, end-1), first)
	p.hasMoved = true
}

// jumpTo moves the cursor with its item, which stays where it is on the screen.
func (p *position) jumpTo(i int) { p.cursor, p.top = i, p.top+i-p.cursor }

func (p *position) keepInSight(rows int) {
	p.top = max(min(p.top, p.cursor, p.length-rows), p.cursor-rows+1, 0)
}

// sorting is the order that a list was last sorted in.
type sorting struct {
	order    index.Order
	reversed bool
}

// follow starts a list at its top again if the order has changed, and reports whether it has.
func (s *sorting) follow(m *model, p *position) (changed bool) {
	if now := (sorting{m.order, m.reversed}); now != *s {
		*s, p.hasMoved, changed = now, false, true
	}
	return changed
}

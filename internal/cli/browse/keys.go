package browse

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/rdbtool/rdbtool/internal/inspect/index"
)

// A binding is what some keys do. One without a label is explained with the one before it.
type binding struct {
	keys        []string
	label, help string
	act         func(m *model)
}

// far is further than any list or value is long.
const far = math.MaxInt32

func bindings() []binding {
	move := func(rows, pages int) func(*model) { return func(m *model) { m.move(rows + pages*m.listRows()) } }
	scroll := func(direction int) func(*model) {
		return func(m *model) { m.detail.scroll(m, direction*max(m.valueRows()-1, 1)) }
	}
	sort := func(order index.Order) func(*model) { return func(m *model) { m.sortBy(order) } }
	return []binding{
		{[]string{"down", "j"}, "↓ ↑  j k", "move", move(1, 0)},
		{[]string{"up", "k"}, "", "", move(-1, 0)},
		{[]string{"pgdown", "ctrl+f", "ctrl+d", "space"}, "PgDn PgUp  ^F ^B", "move by a page", move(0, 1)},
		{[]string{"pgup", "ctrl+b", "ctrl+u"}, "", "", move(0, -1)},
		{[]string{"home", "g"}, "Home End  g G", "go to the first or the last", move(-far, 0)},
		{[]string{"end", "G"}, "", "", move(far, 0)},
		{[]string{"right", "l", "enter"}, "→  l  Enter", "open a prefix, a value, or the data before a command", (*model).open},
		{[]string{"left", "h", "esc", "backspace"}, "←  h  Esc", "go back", (*model).leave},
		{[]string{"J"}, "J K", "page through the value beside the list", scroll(1)},
		{[]string{"K"}, "", "", scroll(-1)},
		{[]string{"tab"}, "Tab", "give the value the whole screen", func(m *model) { m.zoomed = !m.zoomed }},
		{[]string{"a"}, "a", "list all the keys of this prefix", (*model).listAll},
		{[]string{"/"}, "/", "filter all keys by a glob; plain text may stand anywhere", (*model).askFilter},
		{[]string{"n"}, "n  m  t", "sort by name, memory or TTL; again to reverse", sort(index.ByName)},
		{[]string{"m"}, "", "", sort(index.ByMemory)},
		{[]string{"t"}, "", "", sort(index.ByTTL)},
		{[]string{"s"}, "s", "save the selected key or prefix to a new file", func(m *model) { m.askSave(false) }},
		{[]string{"S"}, "S", "save all the keys of this list or filter", func(m *model) { m.askSave(true) }},
		{[]string{"H"}, "H", "AOF: the key's commands; for a deleted key, / its name", (*model).listHistory},
		{[]string{"F"}, "F", "AOF: the flushes", (*model).listFlushes},
		{[]string{"?"}, "?", "show these keys", func(m *model) { m.showsHelp = true }},
		{[]string{"q"}, "q  ^C", "quit", (*model).quit},
	}
}

func (m *model) press(key tea.KeyPressMsg) {
	switch name := key.String(); {
	case name == "ctrl+c":
		m.quits = true
	case m.showsHelp:
		m.showsHelp = false
	case m.prompt != nil:
		m.edit(key)
	default:
		for _, b := range bindings() {
			if slices.Contains(b.keys, name) {
				b.act(m)
			}
		}
	}
}

func (m *model) quit() {
	if m.quits = !m.saving.busy(); !m.quits {
		m.message = "A file is still being written. Ctrl-C quits without it."
	}
}

func (m *model) move(rows int) {
	if m.zoomed {
		m.detail.scroll(m, rows)
	} else {
		m.list().move(m, rows)
	}
}

func (m *model) open() {
	if !m.zoomed {
		m.list().open(m)
	}
}

func (m *model) leave() {
	if m.zoomed {
		m.zoomed = false
	} else {
		m.back()
	}
}

// A prompt is a line of text that is being typed. Its functions may be nil.
type prompt struct {
	label, text  string
	edit, accept func(text string)
	cancel       func()
}

func (p *prompt) set(text string) {
	p.text = text
	if p.edit != nil {
		p.edit(text)
	}
}

func (p *prompt) add(text string) { p.set(p.text + strings.TrimRight(text, "\r\n")) }

func (m *model) edit(key tea.KeyPressMsg) {
	switch p, name := m.prompt, key.String(); {
	case name == "esc", name == "enter" && p.text == "":
		m.prompt = nil
		if p.cancel != nil {
			p.cancel()
		}
	case name == "enter":
		m.prompt = nil
		if p.accept != nil {
			p.accept(p.text)
		}
	case name == "backspace", name == "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(p.text)
		p.set(p.text[:len(p.text)-size])
	case name == "ctrl+u":
		p.set("")
	case name == "down" && p.edit != nil:
		m.move(1)
	case name == "up" && p.edit != nil:
		m.move(-1)
	case key.Text != "":
		p.add(key.Text)
	}
}

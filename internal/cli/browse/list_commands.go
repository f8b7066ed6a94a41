package browse

import (
	"context"
	"fmt"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/dataset/explore"
	"github.com/rdbtool/rdbtool/internal/pipeline"
	"github.com/rdbtool/rdbtool/rdb"
)

// A commandList shows the commands of an AOF that touched a key, or else its flushes.
type commandList struct {
	position
	key      *explore.Key
	commands []explore.Command
	// earlier is how many commands came before those that were kept.
	earlier int64
}

func (m *model) listHistory() {
	l, isKeys := m.list().(*keyList)
	switch row := m.detail.row; {
	case isKeys && l.filter != "" && !l.hasMoved && l.namesMissingKey():
		m.listCommands(&explore.Key{DB: explore.AnyDB, Names: keyname.Meanings(l.filter)})
	case row != nil:
		m.listCommands(&explore.Key{DB: row.DB, Names: [][]byte{row.Name}})
	default:
		m.message = "Select a key first. For one that is gone, type / and its name."
	}
}

func (m *model) listFlushes() { m.listCommands(nil) }

func (m *model) listCommands(key *explore.Key) {
	if view := m.state().view; view == nil || !view.IsAOF {
		m.message = "Only an AOF has commands."
		return
	}
	if _, isCommands := m.list().(*commandList); isCommands {
		m.back()
	}
	l := &commandList{key: key}
	m.zoomed = false
	m.push(l)
	m.jobs.start(&l.loading, func(ctx context.Context) change {
		commands, earlier, err := m.session.Commands(ctx, key)
		return func() {
			m.fail(err)
			l.commands, l.earlier = commands, earlier
			l.length, l.cursor = len(commands), max(len(commands)-1, 0)
			if m.list() == list(l) {
				l.refresh(m)
			}
		}
	})
}

func (l *commandList) title() string {
	title := "Flushes"
	if l.key != nil {
		title = "Commands on " + escapeName(l.key.Names[len(l.key.Names)-1])
	}
	if l.earlier > 0 {
		title += fmt.Sprintf(" (after %s more)", display.Number(l.earlier))
	}
	return title
}

func commandName(c *explore.Command) string { return fmt.Sprintf("command %d%s", c.Number, ofShard(c)) }

func ofShard(c *explore.Command) string {
	if c.Shard == "" {
		return ""
	}
	return " of " + display.Escape(c.Shard)
}

func (l *commandList) refresh(m *model) {
	if l.length == 0 {
		m.detail.clear()
		return
	}
	command := &l.commands[l.cursor]
	title, facts := "Before "+commandName(command), []string{command.Text}
	if !command.Time.IsZero() {
		title += ", " + display.Time(command.Time)
	}
	m.detail.load(m, fmt.Sprintf("%p", command), "", title, facts, func(ctx context.Context) (content, error) {
		if l.key == nil {
			return content{title: title, facts: append(facts, "", "Enter opens the data"+ofShard(command)+" as it was then.")}, nil
		}
		e, now, err := m.session.KeyBefore(ctx, command, l.key)
		if err != nil || e == nil {
			absent := "The key did not exist."
			if command.Shard != "" {
				absent = "The key was not in this shard."
			}
			return content{title: title, facts: append(facts, "", absent)}, err
		}
		c, err := describe(e, now)
		c.title, c.facts = title, append(append(facts, ""), c.facts...)
		return c, err
	})
}

func (l *commandList) move(m *model, rows int) {
	l.moveWithin(rows, 0, l.length)
	l.refresh(m)
}

func (l *commandList) open(m *model) {
	if l.length > 0 {
		m.read(&l.commands[l.cursor])
	}
}

func (l *commandList) selection(m *model, _ bool) (explore.Selection, string) {
	e := m.detail.entry
	if e == nil {
		return nil, ""
	}
	return func() rdb.Source { return &pipeline.Entries{*e} }, "the key as it was"
}

func (l *commandList) columns(width int) (number, clock int) {
	const roomy = 64
	number = len("  NUMBER")
	if l.length == 0 {
		return number, 0
	}
	last := &l.commands[l.length-1]
	clock = len("  15:04:05")
	if last.Time.IsZero() {
		clock = 0
	} else if width >= roomy {
		clock = len("  2006-01-02 15:04:05")
	}
	return max(number, len(strconv.FormatInt(last.Number, 10))+1), clock
}

func (l *commandList) heading(_ *model, width int) string {
	number, clock := l.columns(width)
	return pad(padLeft("NUMBER", number)+pad("  UTC", clock)+"  COMMAND", width)
}

func (l *commandList) row(m *model, i, width int) []cell {
	number, clock := l.columns(width)
	command, moment := &l.commands[i], ""
	if clock > 0 && !command.Time.IsZero() {
		moment = command.Time.UTC().Format("2006-01-02 15:04:05")
		moment = moment[len(moment)-clock+2:]
	}
	style := &m.styles.plain
	if command.Flushes {
		style = &m.styles.warning
	}
	text := command.Text
	if command.Shard != "" {
		text = display.Escape(command.Shard) + "  " + text
	}
	return []cell{
		{padLeft(strconv.FormatInt(command.Number, 10), number) + padLeft(moment, clock) + "  ", &m.styles.quiet},
		{pad(text, width-number-clock-2), style},
	}
}

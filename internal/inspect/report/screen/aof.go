package screen

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/inspect/report"
)

func (s screen) aof(source *report.Source) {
	aof, title := source.AOF, "AOF"
	if len(s.report.Sources) > 1 {
		title = fmt.Sprintf("AOF of source %d", slices.Index(s.report.Sources, source)+1)
	}
	var rows [][]string
	for _, part := range aof.Parts {
		rows = append(rows, []string{name(part.Name), part.Role, display.Size(part.Size)})
	}
	s.table([]column{{title, names}, {"role", words}, {"size", numbers}}, rows)
	for _, remark := range source.Remarks() {
		s.paragraph(indent, remark)
	}
	s.commands(aof)

	rows = nil
	for _, key := range aof.MostWritten[:min(len(aof.MostWritten), s.top)] {
		writes := display.Number(key.Writes)
		if key.Approximate {
			writes = "at least " + writes
		}
		rows = append(rows, []string{name(key.Name), strconv.Itoa(key.DB), writes, s.bar(key.Writes, aof.MostWritten[0].Writes)})
	}
	s.table([]column{{"Most written", names}, {"db", numbers}, {"writes", numbers}, {"", words}}, rows)
	s.flushes(aof.Flushes)
}

func (s screen) commands(aof *report.AOF) {
	if aof.Commands == 0 {
		return
	}
	s.line("")
	s.line(s.strong.Render(display.Count(aof.Commands, "command")))
	counts := make([]string, len(aof.ByName))
	for i, command := range aof.ByName {
		counts[i] = name(command.Name) + " " + display.Number(command.Count)
	}
	s.flow(indent, ", ", counts)
	if len(aof.Writes) < 2 {
		return
	}
	writes := make([]int64, len(aof.Writes))
	for i, period := range aof.Writes {
		writes[i] = period.Writes
	}
	highest := slices.Max(writes)
	s.line(indent + s.spark(writes, highest))
	s.line(indent + s.quiet.Render(fmt.Sprintf("%s a column from %s; at most %s",
		report.Span(aof.Period), display.Time(aof.Writes[0].From), display.Count(highest, "write"))))
}

func (s screen) flushes(flushes []report.Flush) {
	earlier := max(len(flushes)-max(s.top, 20), 0)
	var rows [][]string
	for _, f := range flushes[earlier:] {
		when, effect := "", "had nothing to destroy"
		if !f.Time.IsZero() {
			when = f.Time.Format(time.DateTime)
		}
		if f.Undoable {
			effect = "can be undone"
		}
		rows = append(rows, []string{f.What(), strconv.FormatInt(f.Number, 10), effect, when})
	}
	columns := []column{{"Flushes", names}, {"command", numbers}, {"", words}, {"", words}}
	if len(flushes) > 0 && !flushes[len(flushes)-1].Time.IsZero() {
		columns[3].title = "UTC"
	}
	s.table(columns, rows)
	if earlier > 0 {
		s.line(indent + s.quiet.Render(fmt.Sprintf("and %d before these: see --top or --json", earlier)))
	}
}

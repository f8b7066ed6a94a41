package screen

import (
	"strconv"

	"github.com/rdbtool/rdbtool/internal/base/display"
)

func (s screen) searchIndexes() {
	for _, index := range s.report.SearchIndexes {
		title := "Search index " + display.Escape(index.Name)
		if len(s.report.Sources) > 1 {
			title += " in source " + strconv.Itoa(index.Source+1)
		}
		s.line("")
		s.line(s.strong.Render(display.Shorten(title, s.width)))
		s.paragraph(indent, index.Describe())
		for _, field := range index.Schema {
			name := display.Escape(field.Name)
			if field.Path != "" {
				name = display.Escape(field.Path) + " AS " + name
			}
			s.paragraph(indent+indent, name+" "+field.Definition)
		}
	}
	if s.report.OpaqueSearchIndexes {
		s.line("")
		s.line("There is search data in a layout that rdbtool cannot read.")
	}
}

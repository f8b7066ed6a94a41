package get

import (
	"errors"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

func (p *printer) module(v *rdb.Value) error {
	content, err := module.Decode(v)
	if errors.Is(err, module.ErrOpaque) {
		return p.line("Only the module can interpret this value. --json gives its bytes.")
	} else if err != nil {
		return err
	}
	view := content.View()
	if view.Document != nil {
		return p.document(view.Document)
	}
	p.printf("%s\n", view.Title)
	for _, fact := range view.Facts {
		p.printf("  %-20s%s\n", strings.ReplaceAll(fact.Name, "_", " "), cellText(fact.Value))
	}
	for _, table := range view.Tables {
		if err := p.moduleTable(table); err != nil {
			return err
		}
	}
	return p.err
}

// moduleTable writes nothing for a table without rows.
func (p *printer) moduleTable(table module.Table) error {
	heading := "\n" + table.Name + " (" + strings.ReplaceAll(strings.Join(table.Columns, ", "), "_", " ") + ")\n"
	return table.Rows(func(row ...module.Cell) error {
		p.printf("%s", heading)
		heading = ""
		for _, cell := range row {
			p.printf("  %s", cellText(cell))
		}
		return p.line("")
	})
}

func cellText(cell module.Cell) string {
	switch {
	case cell.IsText:
		return strconv.Quote(string(cell.Bytes))
	case string(cell.Bytes) == "null":
		return "none"
	}
	return string(cell.Bytes)
}

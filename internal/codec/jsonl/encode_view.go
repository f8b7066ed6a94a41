package jsonl

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// fieldDecoded marks a line whose value is a view, and names the kind of view.
const fieldDecoded = "decoded"

// view adds the value of a key as plain JSON. It reports false, having added nothing, if that is opaque.
func (enc *Encoder) view(v *rdb.Value) (bool, error) {
	if v.Type() != rdb.TypeModule {
		return enc.open(v)
	}
	content, err := module.Decode(v)
	if errors.Is(err, module.ErrOpaque) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	enc.raw(`,"` + fieldDecoded + `":"` + module.TypeOf(v).Label + `","value":`)
	view := content.View()
	if view.Document != nil {
		enc.buf = AppendDocument(enc.buf, view.Document)
		return true, nil
	}
	enc.raw("{")
	for _, fact := range view.Facts {
		enc.cell(fact.Name, fact.Value)
	}
	for i := 0; i < len(view.Tables) && err == nil; i++ {
		err = enc.table(&view.Tables[i])
	}
	enc.end("}")
	return true, err
}

func (enc *Encoder) table(table *module.Table) error {
	enc.raw(`"` + table.Name + `":[`)
	err := table.Rows(func(row ...module.Cell) error {
		enc.flushIfFull()
		enc.raw("{")
		for i, cell := range row {
			enc.cell(table.Columns[i], cell)
		}
		enc.end("},")
		return enc.err
	})
	enc.end("],")
	return err
}

func (enc *Encoder) cell(name string, cell module.Cell) {
	enc.buf = append(append(append(enc.buf, '"'), name...), `":`...)
	if cell.IsText {
		enc.string(cell.Bytes)
	} else {
		enc.buf = append(enc.buf, cell.Bytes...)
	}
	enc.raw(",")
}

// AppendDocument appends valid JSON on one line, with escapes for all that a terminal would act on.
func AppendDocument(dst, document []byte) []byte {
	kept, inString := 0, false // document[kept:i] is still to be copied
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c > '"' && c < 0x7f && c != '\\':
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case c <= ' ' && !inString:
			dst, kept = append(dst, document[kept:i]...), i+1
		case !plain[c]:
			if r, size := utf8.DecodeRune(document[i:]); MovesTerminal(r) {
				dst, kept = fmt.Appendf(append(dst, document[kept:i]...), `\u%04x`, r), i+size
				i = kept - 1
			}
		}
	}
	return append(dst, document[kept:]...)
}

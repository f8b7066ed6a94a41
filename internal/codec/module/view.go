package module

import (
	"math"
	"strconv"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
)

// View is content as it is shown: a JSON document, or else facts and tables. It is not enough to rebuild the value.
type View struct {
	// Title is what a person calls the type, such as "Bloom filter".
	Title string
	// Document is JSON text, or nil.
	Document []byte
	Facts    []Fact
	Tables   []Table
}

// Fact is one setting or figure. Its name is in lower case, with underscores.
type Fact struct {
	Name  string
	Value Cell
}

// Table is a list inside a value, such as the samples of a series.
type Table struct {
	Name    string
	Columns []string
	// Rows lends each row to yield, and returns the first error.
	Rows func(yield func(row ...Cell) error) error
}

// Cell is any bytes at all if IsText is set, and otherwise a JSON number or null.
type Cell struct {
	Bytes  []byte
	IsText bool
}

var nullCell = Cell{Bytes: []byte("null")}

func textCell[T string | []byte](text T) Cell { return Cell{[]byte(text), true} }

func uintCell(n uint64) Cell { return Cell{Bytes: strconv.AppendUint(nil, n, 10)} }

func floatCell(f float64) Cell {
	switch {
	case math.IsNaN(f):
		return textCell("nan")
	case math.IsInf(f, 1):
		return textCell("inf")
	case math.IsInf(f, -1):
		return textCell("-inf")
	}
	return Cell{Bytes: jsondoc.AppendNumber(nil, f, 64)}
}

// estimateCell keeps three digits.
func estimateCell(f float64) Cell {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'e', 2, 64), 64)
	return floatCell(rounded)
}

// tableOf makes a row of each of the things.
func tableOf[T any](name string, columns []string, things []T, row func(T) []Cell) Table {
	return Table{name, columns, func(yield func(...Cell) error) error {
		for _, thing := range things {
			if err := yield(row(thing)...); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (l Load) facts() []Fact {
	return []Fact{
		{"capacity", uintCell(l.Capacity)}, {"items", uintCell(l.Items)}, {"fill", estimateCell(float64(l.Items) / float64(l.Capacity))},
		{"error_rate", estimateCell(l.ErrorRate)}, {"planned_error_rate", estimateCell(l.PlannedErrorRate)},
		{"sub_filters", uintCell(uint64(l.Growths + 1))},
	}
}

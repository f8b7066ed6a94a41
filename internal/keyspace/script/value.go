package script

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// value is nil, a bool, a float64, a string, a *table, a *function or jsonNull.
type value any

// valueSize is the bytes that a value takes, with a boxed number or string header.
const valueSize = 32

type function = lua.LFunction

func truthy(v value) bool {
	b, isBool := v.(bool)
	return b || !isBool && v != nil
}

func typeName(v value) string {
	switch v.(type) {
	case nil:
		return "nil"
	case bool:
		return "boolean"
	case float64:
		return "number"
	case string:
		return "string"
	case *table:
		return "table"
	case *function:
		return "function"
	}
	return "userdata"
}

// formatFloat is C's printf with %.*g.
func formatFloat(f float64, precision int) string {
	text := "inf"
	switch {
	case math.IsNaN(f):
		text = "nan"
	case !math.IsInf(f, 0):
		return strconv.FormatFloat(f, 'g', precision, 64)
	}
	if math.Signbit(f) {
		return "-" + text
	}
	return text
}

// toString converts a string or a number.
func toString(v value) (string, bool) {
	if f, ok := v.(float64); ok {
		return formatFloat(f, 14), true
	}
	s, ok := v.(string)
	return s, ok
}

const spaces = " \t\n\v\f\r"

// toNumber converts a number, or a string that C's strtod reads whole.
func (m *Machine) toNumber(v value) (float64, bool) {
	s, ok := v.(string)
	if !ok {
		f, ok := v.(float64)
		return f, ok
	}
	m.spend(len(s))
	s, _, _ = strings.Cut(s, "\x00")
	s = strings.Trim(s, spaces)
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	f, err := strconv.ParseFloat(s, 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.Contains(s, "_")
}

// truncate converts as amd64 does, on every processor.
func truncate(f float64) int64 {
	if math.Abs(f) < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// truncateUnsigned is truncate for a C conversion to an unsigned type.
func truncateUnsigned(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(truncate(f-1<<63)) ^ 1<<63
	}
	return uint64(truncate(f))
}

func first(values []value) value {
	if len(values) == 0 {
		return nil
	}
	return values[0]
}

// arguments is what a function is called with. Its methods count from 0, and raise the script's
// error for a value of the wrong type.
type arguments struct {
	*Machine
	values []value
}

func (a arguments) at(i int) value {
	if i < len(a.values) {
		return a.values[i]
	}
	return nil
}

func (a arguments) from(i int) []value { return a.values[min(i, len(a.values)):] }

func (a arguments) bad(i int, wanted string) raised {
	return raise("bad argument #%d (%s expected, got %s)", i+1, wanted, typeName(a.at(i)))
}

// present returns an argument that may be nil but not absent.
func (a arguments) present(i int) value {
	if i >= len(a.values) {
		panic(a.bad(i, "value"))
	}
	return a.values[i]
}

func (a arguments) number(i int) float64 {
	f, ok := a.toNumber(a.at(i))
	if !ok {
		panic(a.bad(i, "number"))
	}
	return f
}

func (a arguments) integer(i int) int { return int(truncate(a.number(i))) }

func (a arguments) integerOr(i, absent int) int {
	if a.at(i) == nil {
		return absent
	}
	return a.integer(i)
}

func (a arguments) text(i int) string {
	s, ok := toString(a.at(i))
	if !ok {
		panic(a.bad(i, "string"))
	}
	return s
}

func (a arguments) table(i int) *table {
	t, ok := a.at(i).(*table)
	if !ok {
		panic(a.bad(i, "table"))
	}
	return t
}

// builtin is a named function of a library.
type builtin struct {
	name string
	body func(arguments) []value
}

func (m *Machine) newLibrary(functions []builtin) *table {
	t := m.newTable(0, len(functions))
	for _, f := range functions {
		t.set(f.name, m.newFunction(f.body))
	}
	return t
}

// single adapts a function with one result.
func single[T any](body func(arguments) T) func(arguments) []value {
	return func(a arguments) []value { return []value{body(a)} }
}

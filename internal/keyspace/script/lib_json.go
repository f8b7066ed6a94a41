package script

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The cjson library differs from encoding/json in ways that reach stored data: it passes invalid
// UTF-8 through, escapes other characters, and keeps 14 digits of a number.
var jsonLibrary = []builtin{
	{"encode", single(func(a arguments) string {
		out := buffer{m: a.Machine}
		encodeJSON(&out, a.only(), 1)
		return out.String()
	})},
	{"decode", single(func(a arguments) value {
		a.only()
		a.allocate(2 * len(a.text(0)))
		d := jsonDecoder{a.Machine, a.text(0)}
		v := d.value(1)
		d.skipSpace()
		if d.rest != "" && d.rest[0] != 0 {
			panic(d.malformed())
		}
		return v
	})},
}

// jsonNull is the value cjson.null.
type jsonNull struct{}

const maxJSONDepth = 1000

func (a arguments) only() value {
	if len(a.values) != 1 {
		panic(raise("expected 1 argument"))
	}
	return a.values[0]
}

const (
	jsonEscapes = `"\/bfnrt`
	jsonEscaped = "\"\\/\b\f\n\r\t"
)

var jsonQuoting = func() *strings.Replacer {
	pairs := []string{"\x7f", `\u007f`}
	for i := range len(jsonEscapes) {
		pairs = append(pairs, jsonEscaped[i:i+1], `\`+jsonEscapes[i:i+1])
	}
	for r := range ' ' { // The first pair for a byte wins.
		pairs = append(pairs, string(r), fmt.Sprintf(`\u%04x`, r))
	}
	return strings.NewReplacer(pairs...)
}()

func encodeJSON(out *buffer, v value, depth int) {
	switch v := v.(type) {
	case nil, jsonNull:
		out.add("null")
	case bool:
		out.add(strconv.FormatBool(v))
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			panic(raise("cannot serialise NaN or Inf"))
		}
		out.add(formatFloat(v, 14))
	case string:
		out.m.spend(len(v)) // Escapes can make it six times as long.
		out.add(`"`, jsonQuoting.Replace(v), `"`)
	case *table:
		if depth > maxJSONDepth {
			panic(raise("cannot serialise, excessive nesting"))
		}
		if count, highest, isList := v.listShape(); !isList || count == 0 {
			encodeJSONObject(out, v, depth)
		} else if highest > float64(max(2*count, 10)) {
			panic(raise("cannot serialise an excessively sparse array"))
		} else {
			encodeJSONArray(out, v, int(highest), depth)
		}
	default:
		panic(raise("cannot serialise a %s", typeName(v)))
	}
}

func encodeJSONArray(out *buffer, t *table, length, depth int) {
	for i, before := 1, "["; i <= length; i, before = i+1, "," {
		out.add(before)
		encodeJSON(out, t.at(i), depth+1)
	}
	out.add("]")
}

func encodeJSONObject(out *buffer, t *table, depth int) {
	out.add("{")
	separator := ""
	for key, v := range t.all() {
		name, ok := toString(key)
		if !ok {
			panic(raise("cannot serialise a key that is a %s", typeName(key)))
		}
		out.add(separator)
		encodeJSON(out, name, depth)
		out.add(":")
		encodeJSON(out, v, depth+1)
		separator = ","
	}
	out.add("}")
}

type jsonDecoder struct {
	m    *Machine
	rest string
}

func (d *jsonDecoder) malformed() raised { return raise("malformed JSON at %.20q", d.rest) }

func (d *jsonDecoder) skipSpace() { d.rest = strings.TrimLeft(d.rest, " \t\r\n") }

func (d *jsonDecoder) take(token string) (found bool) {
	d.skipSpace()
	d.rest, found = strings.CutPrefix(d.rest, token)
	return found
}

func (d *jsonDecoder) expect(token string) {
	if !d.take(token) {
		panic(d.malformed())
	}
}

// jsonNumber matches what strtod takes, which is more than JSON allows.
var jsonNumber = regexp.MustCompile(`^(?i)[-+]?(0x[\da-f]+\.?[\da-f]*(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)`)

func (d *jsonDecoder) value(depth int) value {
	d.m.spend(10)
	switch {
	case d.take(`"`):
		return d.text()
	case d.take("true"):
		return true
	case d.take("false"):
		return false
	case d.take("null"):
		return jsonNull{}
	case d.take("["):
		return d.container("]", depth, func(i int) value { return float64(i) })
	case d.take("{"):
		return d.container("}", depth, func(int) value {
			d.expect(`"`)
			name := d.text()
			d.expect(":")
			return name
		})
	}
	digits := jsonNumber.FindString(d.rest)
	f, ok := d.m.toNumber(digits)
	if !ok || digits[0] == '.' {
		panic(d.malformed())
	}
	d.rest = d.rest[len(digits):]
	return f
}

func (d *jsonDecoder) container(closing string, depth int, key func(i int) value) *table {
	if depth > maxJSONDepth {
		panic(raise("too many nested data structures"))
	}
	t := d.m.newTable(0, 0)
	for i := 1; !d.take(closing); i++ {
		if i > 1 {
			d.expect(",")
		}
		t.set(key(i), d.value(depth+1))
	}
	return t
}

// text reads a string after its opening quote.
func (d *jsonDecoder) text() string {
	var out []byte
	for {
		end := strings.IndexAny(d.rest, "\"\\\x00")
		if end < 0 || d.rest[end] == 0 {
			panic(d.malformed())
		}
		out, d.rest = append(out, d.rest[:end]...), d.rest[end:]
		if d.take(`"`) {
			return string(out)
		}
		if len(d.rest) > 1 {
			if i := strings.IndexByte(jsonEscapes, d.rest[1]); i >= 0 {
				out, d.rest = append(out, jsonEscaped[i]), d.rest[2:]
				continue
			}
		}
		r := d.codeUnit()
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, d.codeUnit()); r == utf8.RuneError {
				panic(d.malformed())
			}
		}
		out = utf8.AppendRune(out, r)
	}
}

func (d *jsonDecoder) codeUnit() rune {
	if len(d.rest) >= 6 && strings.HasPrefix(d.rest, `\u`) {
		if unit, err := strconv.ParseUint(d.rest[2:6], 16, 16); err == nil {
			d.rest = d.rest[6:]
			return rune(unit)
		}
	}
	panic(d.malformed())
}

package script

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var stringLibrary = []builtin{
	{"len", single(func(a arguments) float64 { return lengthOf(a.text(0)) })},
	{"sub", single(func(a arguments) string { return substring(a.text(0), a.integer(1), a.integerOr(2, -1)) })},
	{"upper", editBytes(func(b []byte) { shiftLetters(b, 'a', 'A') })},
	{"lower", editBytes(func(b []byte) { shiftLetters(b, 'A', 'a') })},
	{"reverse", editBytes(slices.Reverse)},
	{"rep", single(stringRep)},
	{"byte", stringByte},
	{"char", single(stringChar)},
	{"format", single(stringFormat)},
	{"find", func(a arguments) []value { return stringSearch(a, true) }},
	{"match", func(a arguments) []value { return stringSearch(a, false) }},
	{"gmatch", single(stringGmatch)},
	{"gfind", single(stringGmatch)},
	{"gsub", stringGsub},
}

// fromStart turns a position that counts back from the end of s into one that counts from 1.
func fromStart(s string, position int) int {
	if position < 0 {
		return max(position+len(s)+1, 0)
	}
	return position
}

func substring(s string, from, to int) string {
	from, to = max(fromStart(s, from), 1), min(fromStart(s, to), len(s))
	if from > to {
		return ""
	}
	return s[from-1 : to]
}

func editBytes(edit func([]byte)) func(arguments) []value {
	return single(func(a arguments) string {
		a.allocate(2 * len(a.text(0)))
		b := []byte(a.text(0))
		edit(b)
		return string(b)
	})
}

func shiftLetters(text []byte, from, to byte) {
	for i, b := range text {
		if b-from < 26 {
			text[i] = b - from + to
		}
	}
}

func stringRep(a arguments) string {
	s, count := a.text(0), max(int(int32(a.integer(1))), 0)
	a.allocate(len(s) * count)
	return strings.Repeat(s, count)
}

func stringByte(a arguments) (codes []value) {
	from := fromStart(a.text(0), a.integerOr(1, 1))
	part := substring(a.text(0), from, a.integerOr(2, from))
	if len(part)+len(a.values) > maxResults {
		panic(raise("string slice too long"))
	}
	for i := range len(part) {
		codes = append(codes, float64(part[i]))
	}
	return codes
}

func stringChar(a arguments) string {
	text := make([]byte, len(a.values))
	for i := range text {
		if text[i] = byte(a.integer(i)); int(text[i]) != a.integer(i) {
			panic(a.bad(i, "byte"))
		}
	}
	return string(text)
}

var (
	directive  = regexp.MustCompile(`^([-+ #0]{0,5})(\d{0,2})(\.\d{0,2})?([cdiouxXeEfgGqs])`)
	luaQuoting = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
)

func stringFormat(a arguments) string {
	format, out := a.text(0), buffer{m: a.Machine}
	for next := 1; ; {
		literal, rest, found := strings.Cut(format, "%")
		out.add(literal)
		if !found {
			return out.String()
		}
		if strings.HasPrefix(rest, "%") {
			out.add("%")
			format = rest[1:]
			continue
		}
		a.spend(30)
		parts := directive.FindStringSubmatch(rest[:min(len(rest), 16)])
		if parts == nil {
			panic(raise("invalid option to 'format'"))
		}
		c := conversion{flags: parts[1], precision: -1, verb: parts[4][0]}
		c.width, _ = strconv.Atoi(parts[2])
		if parts[3] != "" {
			c.precision, _ = strconv.Atoi(parts[3][1:])
		}
		out.add(c.format(a, next))
		format, next = rest[len(parts[0]):], next+1
	}
}

// conversion is one directive of C's printf.
type conversion struct {
	flags            string
	width, precision int // precision is -1 if absent
	verb             byte
}

func (c conversion) has(flag string) bool { return strings.Contains(c.flags, flag) }

func (c conversion) format(a arguments, i int) string {
	switch c.verb {
	case 'q':
		a.allocate(4 * len(a.text(i)))
		return `"` + luaQuoting.Replace(a.text(i)) + `"`
	case 's':
		s := a.text(i)
		if c.precision < 0 && len(s) >= 100 { // Lua passes only short strings through printf.
			return s
		}
		if c.precision >= 0 {
			s = s[:min(len(s), c.precision)]
		}
		s, _, _ = strings.Cut(s, "\x00")
		return c.pad(s)
	case 'c':
		s, _, _ := strings.Cut(c.pad(string([]byte{byte(a.integer(i))})), "\x00")
		return s
	case 'd', 'i':
		return fmt.Sprintf(c.goFormat('d'), truncate(a.number(i)))
	case 'o', 'u', 'x', 'X':
		c.flags = strings.NewReplacer("+", "", " ", "").Replace(c.flags)
		if c.verb == 'u' {
			c.verb = 'd'
		}
		return fmt.Sprintf(c.goFormat(c.verb), truncateUnsigned(a.number(i)))
	}
	f := a.number(i)
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return c.pad(formatFloat(f, 0))
	}
	if c.precision < 0 {
		c.precision = 6
	}
	return fmt.Sprintf(c.goFormat(c.verb), f)
}

func (c conversion) goFormat(verb byte) string {
	format := "%" + c.flags
	if c.width > 0 {
		format += strconv.Itoa(c.width)
	}
	if c.precision >= 0 {
		format += "." + strconv.Itoa(c.precision)
	}
	return format + string(verb)
}

// pad counts bytes, where package fmt would count runes.
func (c conversion) pad(s string) string {
	padding := strings.Repeat(" ", max(c.width-len(s), 0))
	if c.has("-") {
		return s + padding
	}
	return padding + s
}

// stringSearch is string.find if it gives positions, and otherwise string.match.
func stringSearch(a arguments, positions bool) []value {
	s, pattern := a.text(0), a.text(1)
	start := min(max(fromStart(s, a.integerOr(2, 1))-1, 0), len(s))
	a.spend(len(pattern) / 16)
	if positions && (truthy(a.at(3)) || !strings.ContainsAny(pattern, "^$*+?.([%-")) {
		at := strings.Index(s[start:], pattern)
		if at < 0 {
			a.scan(len(s) - start)
			return []value{nil}
		}
		a.scan(at)
		return []value{float64(start + at + 1), float64(start + at + len(pattern))}
	}
	p := newMatcher(a.Machine, s, pattern, true)
	switch {
	case !p.search(start):
		return []value{nil}
	case positions:
		return append([]value{float64(p.start + 1), float64(p.end)}, p.results()[:len(p.captures)]...)
	}
	return p.results()
}

func stringGmatch(a arguments) *function {
	a.allocate(256)
	p, from := newMatcher(a.Machine, a.text(0), a.text(1), false), 0
	return a.newFunction(func(arguments) []value {
		if !p.search(from) {
			return nil
		}
		from = max(p.end, p.start+1)
		return p.results()
	})
}

func stringGsub(a arguments) []value {
	s, out := a.text(0), buffer{m: a.Machine}
	p, limit := newMatcher(a.Machine, s, a.text(1), true), a.integerOr(3, len(s)+1)
	if p.anchored {
		limit = min(limit, 1)
	}
	count, copied := 0, 0
	for from := 0; count < limit && p.search(from); count++ {
		out.add(s[copied:p.start])
		addReplacement(&out, a, p)
		copied, from = p.end, max(p.end, p.start+1)
	}
	out.add(s[copied:])
	return []value{out.String(), float64(count)}
}

func addReplacement(out *buffer, a arguments, p *matcher) {
	captures := p.results()
	var replacement value
	switch with := a.at(2).(type) {
	case *table:
		replacement = a.index(with, captures[0])
	case *function:
		replacement = first(a.call(with, captures...))
	default:
		expandTemplate(out, a.text(2), p.whole(), captures)
		return
	}
	if !truthy(replacement) {
		replacement = p.whole()
	}
	text, ok := toString(replacement)
	if !ok {
		panic(raise("invalid replacement value (a %s)", typeName(replacement)))
	}
	out.add(text)
}

func expandTemplate(out *buffer, template, whole string, captures []value) {
	for {
		literal, rest, found := strings.Cut(template, "%")
		out.add(literal)
		switch {
		case !found:
			return
		case rest == "":
			out.add("\x00")
			return
		case rest[0] == '0':
			out.add(whole)
		case !isDigit(rest[0]):
			out.add(rest[:1])
		case int(rest[0]-'1') >= len(captures):
			panic(raise("invalid capture index"))
		default:
			text, _ := toString(captures[rest[0]-'1'])
			out.add(text)
		}
		template = rest[1:]
	}
}

package script

import (
	"math"
	"strings"
)

// maxDepth bounds the nesting of library functions and of their work, and so the Go stack.
const maxDepth = 200_000

func (m *Machine) descend(levels int) {
	if m.depth += levels; m.depth > maxDepth {
		panic(refuse("its calls nest too deeply"))
	}
}

// guards returns the functions that a compiled script calls in place of operators.
func guards() []builtin {
	list := []builtin{
		{"..", single(func(a arguments) value { return a.concat(a.values[:len(a.values)-1]) })},
		{"==", single(func(a arguments) bool { return a.equal(a.at(0), a.at(1)) })},
		{"~=", single(func(a arguments) bool { return !a.equal(a.at(0), a.at(1)) })},
		{"<", single(func(a arguments) bool { return a.less(a.at(0), a.at(1), false) })},
		{"<=", single(func(a arguments) bool { return a.less(a.at(0), a.at(1), true) })},
		{">", single(func(a arguments) bool { return a.less(a.at(1), a.at(0), false) })},
		{">=", single(func(a arguments) bool { return a.less(a.at(1), a.at(0), true) })},
		{guardNumber, single(func(a arguments) float64 { return a.number(0) })},
		{guardTable, single(buildTable)},
		{guardClosure, single(func(a arguments) value {
			f, _ := a.at(0).(*function)
			a.allocate(64 + 96*len(f.Upvalues))
			return f
		})},
	}
	for name, op := range operators {
		second := 1
		if name == guardNegate {
			second = 0
		}
		list = append(list, builtin{name, single(func(a arguments) value { return a.arithmetic(op, a.at(0), a.at(second)) })})
	}
	for _, plain := range list {
		list = append(list, builtin{plain.name + reversed, func(a arguments) []value {
			a.values[0], a.values[1] = a.values[1], a.values[0]
			return plain.body(a)
		}})
	}
	return list
}

func metamethod(v value, event string) value {
	if t, ok := v.(*table); ok && t.meta != nil {
		return t.meta.get(event)
	}
	return nil
}

// maxMetaChain is how many __index or __newindex tables Lua follows.
const maxMetaChain = 100

func (m *Machine) index(object, key value) value {
	for range maxMetaChain {
		if _, ok := object.(string); ok {
			object = m.strings
		}
		t, ok := object.(*table)
		if !ok {
			panic(raise("attempt to index a %s value", typeName(object)))
		}
		if v := t.get(key); v != nil {
			return v
		}
		switch object = metamethod(t, "__index"); object.(type) {
		case nil:
			if t == m.globals {
				panic(raise("attempt to read the undefined global %s", m.describe(key)))
			}
			return nil
		case *function:
			return first(m.call(object, t, key))
		}
		m.spend(1)
	}
	panic(raise("loop in __index"))
}

func (m *Machine) assign(object, key, v value) {
	for range maxMetaChain {
		t, ok := object.(*table)
		if !ok {
			panic(raise("attempt to index a %s value", typeName(object)))
		}
		if object = metamethod(t, "__newindex"); object == nil || t.get(key) != nil {
			if t == m.globals && t.get(key) == nil {
				panic(raise("attempt to create the global %s", m.describe(key)))
			}
			t.set(key, v)
			return
		}
		if _, ok := object.(*function); ok {
			m.call(object, t, key, v)
			return
		}
		m.spend(1)
	}
	panic(raise("loop in __newindex"))
}

// operator is an arithmetic operator and the metamethod that stands in for it.
type operator struct {
	event string
	apply func(a, b float64) float64
}

var operators = map[string]operator{
	"+":         {"__add", func(a, b float64) float64 { return a + b }},
	"-":         {"__sub", func(a, b float64) float64 { return a - b }},
	"*":         {"__mul", func(a, b float64) float64 { return a * b }},
	"/":         {"__div", func(a, b float64) float64 { return a / b }},
	"%":         {"__mod", func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }},
	"^":         {"__pow", power},
	guardNegate: {"__unm", func(a, _ float64) float64 { return -a }},
}

func (m *Machine) arithmetic(op operator, a, b value) value {
	if x, ok := m.toNumber(a); ok {
		if y, ok := m.toNumber(b); ok {
			if op.event == "__pow" {
				m.spend(powerSteps)
			}
			return op.apply(x, y)
		}
	}
	return m.binaryEvent(op.event, a, b)
}

func (m *Machine) binaryEvent(event string, a, b value) value {
	for _, operand := range []value{a, b} {
		if handler := metamethod(operand, event); handler != nil {
			return first(m.call(handler, a, b))
		}
	}
	panic(raise("attempt to apply %s to a %s and a %s", event[2:], typeName(a), typeName(b)))
}

func (m *Machine) concat(parts []value) value {
	texts, size := make([]string, len(parts)), 0
	for i := len(parts) - 1; i >= 0; i-- {
		var ok bool
		if texts[i], ok = toString(parts[i]); ok {
			size += valueSize + len(texts[i])
			continue
		}
		// It associates to the right, so what follows this part is joined first.
		i = min(i, len(parts)-2)
		rest := parts[i+1]
		if i+2 < len(parts) {
			rest = m.concat(parts[i+1:])
		}
		rest = m.binaryEvent("__concat", parts[i], rest)
		if i == 0 {
			return rest
		}
		return m.concat(append(parts[:i], rest))
	}
	m.allocate(size)
	return strings.Join(texts, "")
}

func (m *Machine) rawEqual(a, b value) bool {
	if s, ok := a.(string); ok {
		m.scan(len(s))
	}
	return a == b
}

// compareEvent asks the metamethod that both operands share, if there is one.
func (m *Machine) compareEvent(event string, a, b value) (result, ok bool) {
	handler := metamethod(a, event)
	if handler == nil || !m.rawEqual(handler, metamethod(b, event)) {
		return false, false
	}
	return truthy(first(m.call(handler, a, b))), true
}

func (m *Machine) equal(a, b value) bool {
	if m.rawEqual(a, b) {
		return true
	}
	result, _ := m.compareEvent("__eq", a, b)
	return result
}

// less compares strings by their bytes, as a server in the C locale does.
func (m *Machine) less(a, b value, orEqual bool) bool {
	switch x := a.(type) {
	case float64:
		if y, ok := b.(float64); ok {
			return x < y || orEqual && x == y
		}
	case string:
		if y, ok := b.(string); ok {
			m.scan(min(len(x), len(y)))
			order := strings.Compare(x, y)
			return order < 0 || orEqual && order == 0
		}
	}
	if orEqual {
		if result, ok := m.compareEvent("__le", a, b); ok {
			return result
		}
		a, b = b, a
	}
	if result, ok := m.compareEvent("__lt", a, b); ok {
		return result != orEqual
	}
	panic(raise("attempt to compare %s with %s", typeName(a), typeName(b)))
}

func lengthOf(v value) float64 {
	switch v := v.(type) {
	case string:
		return float64(len(v))
	case *table:
		return float64(v.length())
	}
	panic(raise("attempt to get length of a %s value", typeName(v)))
}

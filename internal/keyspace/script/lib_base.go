package script

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

var baseLibrary = []builtin{
	{"type", single(func(a arguments) string { return typeName(a.present(0)) })},
	{"tostring", single(luaToString)},
	{"tonumber", single(luaToNumber)},
	{"select", luaSelect},
	{"unpack", luaUnpack},
	{"next", luaNext},
	{"pairs", func(a arguments) []value { return []value{a.nextPair, a.table(0), nil} }},
	{"ipairs", func(a arguments) []value { return []value{a.nextIndex, a.table(0), 0.0} }},
	{"rawequal", single(func(a arguments) bool { return a.rawEqual(a.present(0), a.present(1)) })},
	{"rawget", single(func(a arguments) value { return a.table(0).get(a.present(1)) })},
	{"rawset", single(func(a arguments) value { a.table(0).set(a.present(1), a.present(2)); return a.at(0) })},
	{"getmetatable", single(luaGetMetatable)},
	{"setmetatable", single(luaSetMetatable)},
	{"error", func(a arguments) []value { panic(raised{a.at(0), a.integerOr(1, 1) == 0}) }},
	{"assert", luaAssert},
	{"pcall", func(a arguments) []value { return protectedCall(a, a.from(1), nil) }},
	{"xpcall", func(a arguments) []value { return protectedCall(a, nil, a.present(1)) }},
	{"print", doNothing},
}

func luaNextIndex(a arguments) []value {
	i := a.integer(1) + 1
	if v := a.table(0).at(i); v != nil {
		return []value{float64(i), v}
	}
	return nil
}

func doNothing(arguments) []value { return nil }

func luaNext(a arguments) []value {
	if key, v := a.table(0).next(a.at(1)); key != nil {
		return []value{key, v}
	}
	return []value{nil}
}

func luaToString(a arguments) value {
	v := a.present(0)
	if handler := metamethod(v, "__tostring"); handler != nil {
		return first(a.call(handler, v))
	}
	a.allocate(valueSize)
	if text, ok := toString(v); ok {
		return text
	}
	switch v := v.(type) {
	case nil:
		return "nil"
	case bool:
		return strconv.FormatBool(v)
	case *table:
		return "table: 0x" + strconv.FormatUint(uint64(v.id), 16)
	case *function:
		panic(refuse("it asks for the address of a function"))
	}
	return "userdata: (nil)"
}

func luaToNumber(a arguments) value {
	base := a.integerOr(1, 10)
	if base == 10 {
		if f, ok := a.toNumber(a.present(0)); ok {
			return f
		}
		return nil
	}
	if base < 2 || base > 36 {
		panic(a.bad(1, "base from 2 to 36"))
	}
	a.spend(len(a.text(0)))
	digits, negative := strings.CutPrefix(strings.ToLower(strings.Trim(a.text(0), spaces)), "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	if base == 16 {
		digits = strings.TrimPrefix(digits, "0x")
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return nil
	}
	if negative && err == nil {
		n = -n
	}
	return float64(n)
}

func luaSelect(a arguments) []value {
	if a.at(0) == "#" {
		return []value{float64(len(a.values) - 1)}
	}
	i := a.integer(0)
	if i < 0 {
		i += len(a.values)
	}
	if i < 1 {
		panic(a.bad(0, "index in range"))
	}
	return a.from(i)
}

// maxResults is the size of the stack that a server gives to a library function.
const maxResults = 8000

func luaUnpack(a arguments) (items []value) {
	t := a.table(0)
	from, to := a.integerOr(1, 1), a.integerOr(2, t.length())
	if float64(to)-float64(from)+1+float64(len(a.values)) > maxResults || math.Abs(float64(to)) > 1<<53 {
		panic(raise("too many results to unpack"))
	}
	for i := from; i <= to; i++ {
		items = append(items, t.at(i))
	}
	return items
}

func luaGetMetatable(a arguments) value {
	switch v := a.present(0).(type) {
	case string:
		panic(refuse("it takes the metatable of a string, which replay lacks"))
	case *table:
		if shown := metamethod(v, "__metatable"); shown != nil {
			return shown
		}
		if v.meta != nil {
			return v.meta
		}
	}
	return nil
}

func luaSetMetatable(a arguments) value {
	t := a.table(0)
	switch {
	case t == a.globals:
		panic(refuse("it changes the metatable of the globals"))
	case metamethod(t, "__metatable") != nil:
		panic(raise("cannot change a protected metatable"))
	case a.present(1) == nil:
		t.meta = nil
	default:
		t.meta = a.table(1)
	}
	return t
}

func luaAssert(a arguments) []value {
	switch {
	case truthy(a.present(0)):
		return a.values
	case a.at(1) == nil:
		panic(raise("assertion failed!"))
	}
	panic(raised{value: a.text(1)})
}

func protectedCall(a arguments, args []value, handler value) []value {
	results, failure := a.try(a.present(0), args)
	if failure != nil {
		if !failure.exact {
			a.shown(failure.value)
		}
		results = []value{failure.value}
		if handler != nil {
			results, _ = a.try(handler, results)
			results = []value{first(results)}
		}
	}
	return append([]value{failure == nil}, results...)
}

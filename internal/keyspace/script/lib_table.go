package script

var tableLibrary = []builtin{
	{"insert", tableInsert},
	{"remove", tableRemove},
	{"concat", single(tableConcat)},
	{"sort", tableSort},
	{"getn", single(func(a arguments) float64 { return lengthOf(a.table(0)) })},
	{"maxn", single(func(a arguments) float64 { _, highest, _ := a.table(0).listShape(); return highest })},
	{"foreach", func(a arguments) []value {
		a.table(0).requireOrder()
		for key, v := range a.table(0).all() {
			if result := first(a.call(a.at(1), key, v)); result != nil {
				return []value{result}
			}
		}
		return nil
	}},
	{"foreachi", func(a arguments) []value {
		for i := range a.table(0).length() {
			if result := first(a.call(a.at(1), float64(i+1), a.table(0).at(i+1))); result != nil {
				return []value{result}
			}
		}
		return nil
	}},
}

func tableInsert(a arguments) []value {
	t := a.table(0)
	end := t.length() + 1
	at := end
	switch len(a.values) {
	case 2:
	case 3:
		at = a.integer(1)
	default:
		panic(raise("wrong number of arguments to 'insert'"))
	}
	for i := end; i > at; i-- {
		a.spend(1)
		t.set(float64(i), t.at(i-1))
	}
	t.set(float64(at), a.values[len(a.values)-1])
	return nil
}

func tableRemove(a arguments) []value {
	t := a.table(0)
	last := t.length()
	at := a.integerOr(1, last)
	if at < 1 || at > last {
		return nil
	}
	removed := t.at(at)
	a.spend(last - at)
	for ; at < last; at++ {
		t.set(float64(at), t.at(at+1))
	}
	t.set(float64(last), nil)
	return []value{removed}
}

func tableConcat(a arguments) string {
	t, separator, out := a.table(0), "", buffer{m: a.Machine}
	if a.at(1) != nil {
		separator = a.text(1)
	}
	for i, last := a.integerOr(2, 1), a.integerOr(3, t.length()); i <= last; i++ {
		item, ok := toString(t.at(i))
		if !ok {
			panic(raise("invalid value (%s) at index %d in table for 'concat'", typeName(t.at(i)), i))
		}
		out.add(item)
		if i < last {
			out.add(separator)
		}
	}
	return out.String()
}

// sorter is Lua's quicksort. It is not stable, and the order in which it leaves ties can be stored.
type sorter struct {
	*table
	less func(a, b value) bool
}

func tableSort(a arguments) []value {
	s := sorter{a.table(0), func(x, y value) bool {
		a.spend(4)
		if a.at(1) == nil {
			return a.less(x, y, false)
		}
		return truthy(first(a.call(a.at(1), x, y)))
	}}
	a.descend(32)
	s.sort(1, s.length())
	a.depth -= 32
	return nil
}

func (s sorter) swap(i, j int) {
	x, y := s.at(i), s.at(j)
	s.set(float64(i), y)
	s.set(float64(j), x)
}

// order swaps two elements if the later is the lesser, and reports whether it did.
func (s sorter) order(i, j int) bool {
	swapped := s.less(s.at(j), s.at(i))
	if swapped {
		s.swap(i, j)
	}
	return swapped
}

func (s sorter) sort(low, high int) {
	for low < high {
		s.order(low, high)
		if high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !s.order(low, middle) {
			s.order(middle, high)
		}
		if high-low == 2 {
			return
		}
		if split := s.partition(low, middle, high); split-low < high-split {
			s.sort(low, split-1)
			low = split + 1
		} else {
			s.sort(split+1, high)
			high = split - 1
		}
	}
}

func (s sorter) partition(low, middle, high int) int {
	pivot := s.at(middle)
	s.swap(middle, high-1)
	for up, down := low+1, high-2; ; up, down = up+1, down-1 {
		for ; s.less(s.at(up), pivot); up++ {
			if up > high {
				panic(raise("invalid order function for sorting"))
			}
		}
		for ; s.less(pivot, s.at(down)); down-- {
			if down < low {
				panic(raise("invalid order function for sorting"))
			}
		}
		if down < up {
			s.swap(high-1, up)
			return up
		}
		s.swap(up, down)
	}
}

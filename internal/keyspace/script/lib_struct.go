package script

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
)

var structLibrary = []builtin{
	{"pack", single(structPack)},
	{"unpack", structUnpack},
	{"size", single(func(a arguments) float64 {
		total := 0
		for f := range structFields(a) {
			if f.code == 's' || f.code == 'c' && f.size == 0 {
				panic(a.bad(0, "fixed size"))
			}
			total += f.padding(total) + f.size
		}
		return float64(total)
	})},
}

// structField is one item of a format, with the sizes of a 64-bit little-endian server.
type structField struct {
	code        byte
	size, align int
	bigEndian   bool
}

var structSizes = map[byte]int{'b': 1, 'B': 1, 'h': 2, 'H': 2, 'i': 4, 'I': 4, 'l': 8, 'L': 8, 'T': 8, 'f': 4, 'd': 8, 'x': 1, 'c': 1, 's': 0, '!': 8}

func structFields(a arguments) iter.Seq[structField] {
	return func(yield func(structField) bool) {
		f := structField{align: 1}
		a.spend(4 * len(a.text(0)))
		for format := a.text(0); format != ""; {
			var known bool
			f.code, format = format[0], format[1:]
			f.size, known = structSizes[f.code]
			if rest := strings.TrimLeft(format, "0123456789"); rest != format && strings.IndexByte("iIc!", f.code) >= 0 {
				size, err := strconv.ParseInt(format[:len(format)-len(rest)], 10, 32)
				f.size, format, known = int(size), rest, err == nil && (size <= 32 || f.code == 'c')
			}
			switch {
			case f.code == ' ':
			case f.code == '<' || f.code == '>':
				f.bigEndian = f.code == '>'
			case !known, f.code == '!' && (f.size == 0 || f.size&(f.size-1) != 0):
				panic(raise("invalid format option '%c'", f.code))
			case f.code == '!':
				f.align = f.size
			case !yield(f):
				return
			}
		}
	}
}

func (f structField) padding(offset int) int {
	if f.size == 0 || f.code == 'c' {
		return 0
	}
	return -offset & (min(f.size, f.align) - 1)
}

// ordered converts between little-endian bytes and the field's order.
func (f structField) ordered(b []byte) []byte {
	if f.bigEndian {
		slices.Reverse(b)
	}
	return b
}

func structPack(a arguments) string {
	out, next := buffer{m: a.Machine}, 1
	for f := range structFields(a) {
		out.add(strings.Repeat("\x00", f.padding(out.text.Len())))
		if f.code == 'x' {
			out.add("\x00")
			continue
		}
		out.add(f.pack(a, next))
		next++
	}
	return out.String()
}

func (f structField) pack(a arguments, i int) string {
	var n uint64
	switch f.code {
	case 's':
		return a.text(i) + "\x00"
	case 'c':
		if len(a.text(i)) < f.size {
			panic(a.bad(i, "longer string"))
		}
		if f.size == 0 {
			return a.text(i)
		}
		return a.text(i)[:f.size]
	case 'f':
		n = uint64(math.Float32bits(float32(a.number(i))))
	case 'd':
		n = math.Float64bits(a.number(i))
	default:
		n = truncateUnsigned(a.number(i))
	}
	packed := make([]byte, max(f.size, 8))
	binary.LittleEndian.PutUint64(packed, n)
	return string(f.ordered(packed[:f.size]))
}

func structUnpack(a arguments) (values []value) {
	data, start := a.text(1), a.integerOr(2, 1)
	if start < 1 || start > len(data)+1 {
		panic(a.bad(2, "offset within the data"))
	}
	in := byteReader{a.Machine, data[start-1:]}
	for f := range structFields(a) {
		in.take(uint64(f.padding(len(data) - len(in.rest))))
		switch {
		case f.code == 'x':
			in.take(1)
		case f.code == 's':
			values = append(values, in.take(uint64(strings.IndexByte(in.rest, 0))))
			a.scan(len(in.rest))
			in.take(1)
		case f.code == 'c' && f.size == 0: // The value before is the length.
			last := max(len(values)-1, 0)
			size := arguments{a.Machine, values}.integer(last)
			values[last] = in.take(uint64(size))
		default:
			values = append(values, f.unpack(in.take(uint64(f.size))))
		}
	}
	return append(values, float64(len(data)-len(in.rest)+1))
}

func (f structField) unpack(packed string) value {
	if f.code == 'c' {
		return packed
	}
	var low [8]byte
	copy(low[:], f.ordered([]byte(packed)))
	switch n := binary.LittleEndian.Uint64(low[:]); {
	case f.code == 'f':
		return float64(math.Float32frombits(uint32(n)))
	case f.code == 'd':
		return math.Float64frombits(n)
	case f.code >= 'a':
		return signExtend(n, f.size)
	default:
		return float64(n)
	}
}

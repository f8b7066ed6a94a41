package script

import (
	"encoding/binary"
	"math"
)

var msgpackLibrary = []builtin{
	{"pack", single(func(a arguments) string {
		a.present(0)
		out := buffer{m: a.Machine}
		for _, v := range a.values {
			packMessage(&out, v, 0)
		}
		return out.String()
	})},
	{"unpack", func(a arguments) (values []value) {
		for in := (byteReader{a.Machine, a.text(0)}); in.rest != ""; {
			values = append(values, unpackMessage(&in))
		}
		return values
	}},
}

// The MessagePack tags. Each family of sizes doubles in width from the one named.
const (
	tagFixMap, tagFixArray, tagFixString = 0x80, 0x90, 0xa0
	tagNil, tagFalse, tagTrue            = 0xc0, 0xc2, 0xc3
	tagFloat32, tagFloat64               = 0xca, 0xcb
	tagUint8, tagInt8, tagString8        = 0xcc, 0xd0, 0xd9
	tagArray16, tagMap16                 = 0xdc, 0xde
	tagNegativeFixInt                    = 0xe0
)

// maxMessageDepth is where a server starts to pack tables as nil.
const maxMessageDepth = 16

// addTagged writes a tag and the last size bytes of n.
func (b *buffer) addTagged(tag byte, n uint64, size int) {
	b.add(string([]byte{tag}), string(binary.BigEndian.AppendUint64(nil, n)[8-size:]))
}

// addSized writes n in the narrowest member of a family whose first tag takes size bytes.
func (b *buffer) addSized(tag byte, size int, n uint64) {
	for size < 8 && n>>(8*size) != 0 {
		tag, size = tag+1, size*2
	}
	b.addTagged(tag, n, size)
}

// addHeader writes a count inside fixTag if it is below fixLimit, and otherwise as addSized does.
func (b *buffer) addHeader(fixTag byte, fixLimit uint64, tag byte, size int, n uint64) {
	if n < fixLimit {
		b.addTagged(fixTag|byte(n), 0, 0)
	} else {
		b.addSized(tag, size, n)
	}
}

func packMessage(out *buffer, v value, depth int) {
	switch v := v.(type) {
	case bool:
		if v {
			out.addTagged(tagTrue, 0, 0)
		} else {
			out.addTagged(tagFalse, 0, 0)
		}
	case float64:
		packNumber(out, v)
	case string:
		out.addHeader(tagFixString, 32, tagString8, 1, uint64(len(v)))
		out.add(v)
	case *table:
		packTable(out, v, depth)
	default:
		out.addTagged(tagNil, 0, 0)
	}
}

func packNumber(out *buffer, f float64) {
	switch n := truncate(f); {
	case float64(n) != f && float64(float32(f)) == f:
		out.addTagged(tagFloat32, uint64(math.Float32bits(float32(f))), 4)
	case float64(n) != f:
		out.addTagged(tagFloat64, math.Float64bits(f), 8)
	case n >= 0:
		out.addHeader(0, 128, tagUint8, 1, uint64(n))
	case n >= -32:
		out.addTagged(byte(n), 0, 0)
	default:
		tag, size := byte(tagInt8), 1
		for n>>(8*size-1) != -1 {
			tag, size = tag+1, size*2
		}
		out.addTagged(tag, uint64(n), size)
	}
}

func packTable(out *buffer, t *table, depth int) {
	switch count, highest, isList := t.listShape(); {
	case depth == maxMessageDepth:
		packMessage(out, nil, depth)
	case isList && highest == float64(count):
		out.addHeader(tagFixArray, 16, tagArray16, 2, uint64(count))
		for i := range count {
			packMessage(out, t.at(i+1), depth+1)
		}
	default:
		out.addHeader(tagFixMap, 16, tagMap16, 2, uint64(count))
		for key, v := range t.all() {
			packMessage(out, key, depth+1)
			packMessage(out, v, depth+1)
		}
	}
}

// byteReader consumes binary data, and raises the script's error at its end.
type byteReader struct {
	m    *Machine
	rest string
}

func (r *byteReader) take(n uint64) (taken string) {
	if n > uint64(len(r.rest)) {
		panic(raise("missing bytes in input"))
	}
	r.m.allocate(valueSize)
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *byteReader) bigEndian(size int) (n uint64) {
	for _, b := range []byte(r.take(uint64(size))) {
		n = n<<8 | uint64(b)
	}
	return n
}

func signExtend(n uint64, size int) float64 {
	spare := max(64-8*size, 0)
	return float64(int64(n) << spare >> spare)
}

func unpackMessage(in *byteReader) value {
	switch tag := in.bigEndian(1); {
	case tag < tagFixMap || tag >= tagNegativeFixInt:
		return signExtend(tag, 1)
	case tag < tagFixArray:
		return unpackTable(in, tag-tagFixMap, true)
	case tag < tagFixString:
		return unpackTable(in, tag-tagFixArray, false)
	case tag < tagNil:
		return in.take(tag - tagFixString)
	case tag == tagNil:
		return nil
	case tag == tagFalse || tag == tagTrue:
		return tag == tagTrue
	case tag == tagFloat32:
		return float64(math.Float32frombits(uint32(in.bigEndian(4))))
	case tag == tagFloat64:
		return math.Float64frombits(in.bigEndian(8))
	case tag-tagUint8 < 4: // A server reads the widest as signed.
		return signExtend(in.bigEndian(1<<(tag-tagUint8)), 8)
	case tag-tagInt8 < 4:
		return signExtend(in.bigEndian(1<<(tag-tagInt8)), 1<<(tag-tagInt8))
	case tag-tagString8 < 3:
		return in.take(in.bigEndian(1 << (tag - tagString8)))
	case tag-tagArray16 < 4:
		return unpackTable(in, in.bigEndian(2<<(tag%2)), tag >= tagMap16)
	}
	panic(raise("bad data format in input"))
}

func unpackTable(in *byteReader, count uint64, keyed bool) *table {
	in.m.descend(4)
	t := in.m.newTable(0, 0)
	for i := range count {
		key := value(float64(i + 1))
		if keyed {
			key = unpackMessage(in)
		}
		t.set(key, unpackMessage(in))
	}
	in.m.depth -= 4
	return t
}

package jsondoc

import (
	"errors"
	"math"
	"strconv"
	"unicode/utf8"
)

// The major types of RFC 8949.
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag
	cborSimple
)

var errCBOR = errors.New("the CBOR is not that of a JSON document")

// FromCBOR returns the JSON text of a document as RedisJSON 8.8 stores it. It reports narrow if the
// document has an array of floats of less than 64 bits.
func FromCBOR(data []byte) (text []byte, narrow bool, err error) {
	// CBOR libraries give a map without its order, which is part of a document.
	d := cborReader{rest: data}
	d.value(0)
	if d.failed || len(d.rest) > 0 {
		return nil, false, errCBOR
	}
	return d.text, d.narrow, nil
}

type cborReader struct {
	rest, text     []byte
	narrow, failed bool
}

func (d *cborReader) take(n uint64) (taken []byte) {
	if d.failed = d.failed || n > uint64(len(d.rest)); !d.failed {
		taken, d.rest = d.rest[:n], d.rest[n:]
	}
	return taken
}

// head reads the start of an item. Width is how many bytes its argument took after the first.
func (d *cborReader) head() (major byte, argument uint64, width int) {
	first := d.take(1)
	if d.failed {
		return 0, 0, 0
	}
	major, argument = first[0]>>5, uint64(first[0]&31)
	if d.failed = argument > 27; argument >= 24 && !d.failed {
		width, argument = 1<<(argument-24), 0
		for _, b := range d.take(uint64(width)) {
			argument = argument<<8 | uint64(b)
		}
	}
	return major, argument, width
}

func (d *cborReader) value(depth int) {
	switch major, argument, width := d.head(); {
	case major == cborUnsigned:
		d.text = strconv.AppendUint(d.text, argument, 10)
	case major == cborNegative && argument <= math.MaxInt64:
		d.text = strconv.AppendInt(d.text, -1-int64(argument), 10)
	case major == cborText:
		d.string(argument)
	case major == cborArray && depth < MaxDepth:
		d.container("[]", argument, func() { d.value(depth + 1) })
	case major == cborMap && depth < MaxDepth:
		d.container("{}", argument, func() { d.member(depth + 1) })
	case major == cborTag && depth < MaxDepth:
		d.typedArray(argument)
	case major == cborSimple && width == 0 && argument >= 20 && argument <= 22:
		d.text = append(d.text, [...]string{"false", "true", "null"}[argument-20]...)
	case major == cborSimple && width == 2:
		d.float(float16(uint16(argument)), 64)
	case major == cborSimple && width == 4:
		d.float(float64(math.Float32frombits(uint32(argument))), 64)
	case major == cborSimple && width == 8:
		d.float(math.Float64frombits(argument), 64)
	default:
		d.failed = true
	}
}

func (d *cborReader) string(length uint64) {
	text := d.take(length)
	d.text, d.failed = AppendString(d.text, text), d.failed || !utf8.Valid(text)
}

func (d *cborReader) member(depth int) {
	major, length, _ := d.head()
	d.failed = d.failed || major != cborText
	d.string(length)
	d.text = append(d.text, ':')
	d.value(depth)
}

func (d *cborReader) container(brackets string, count uint64, item func()) {
	d.text = append(d.text, brackets[0])
	for i := uint64(0); i < count && !d.failed; i++ {
		if i > 0 {
			d.text = append(d.text, ',')
		}
		item()
	}
	d.text = append(d.text, brackets[1])
}

func (d *cborReader) float(f float64, bitSize int) {
	d.failed = d.failed || math.IsNaN(f) || math.IsInf(f, 0)
	d.text = AppendFloat(d.text, f, bitSize)
}

// The tags of RFC 8746 for little-endian floats, and RedisJSON's own for bfloat16.
const tagFloat16, tagFloat32, tagFloat64, tagBrainFloat16 = 84, 85, 86, 65536

// elementSizes has the tags of typed arrays. Those from firstSignedTag up to the floats are signed integers.
var elementSizes = map[uint64]uint64{
	64: 1, 69: 2, 70: 4, 71: 8, 72: 1, 77: 2, 78: 4, 79: 8, tagFloat16: 2, tagFloat32: 4, tagFloat64: 8, tagBrainFloat16: 2,
}

const firstSignedTag = 72

func (d *cborReader) typedArray(tag uint64) {
	size := elementSizes[tag]
	major, length, _ := d.head()
	if d.failed = d.failed || size == 0 || major != cborBytes || length%size != 0; d.failed {
		return
	}
	d.narrow = d.narrow || tag >= tagFloat16 && tag != tagFloat64
	d.container("[]", length/size, func() {
		var bits uint64
		for i, b := range d.take(size) {
			bits |= uint64(b) << (8 * i)
		}
		switch unused := 64 - 8*size; {
		case tag == tagFloat16:
			d.float(shortest(uint16(bits), float16), 64)
		case tag == tagBrainFloat16:
			d.float(shortest(uint16(bits), brainFloat16), 64)
		case tag == tagFloat32:
			d.float(float64(math.Float32frombits(uint32(bits))), 32)
		case tag == tagFloat64:
			d.float(math.Float64frombits(bits), 64)
		case tag >= firstSignedTag:
			d.text = strconv.AppendInt(d.text, int64(bits<<unused)>>unused, 10)
		default:
			d.text = strconv.AppendUint(d.text, bits, 10)
		}
	})
}

func float16(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	f := math.Ldexp(fraction+1024, exponent-25)
	switch exponent {
	case 0:
		f = math.Ldexp(fraction, -24)
	case 31:
		f = math.Inf(1) // or NaN: JSON has neither
	}
	return math.Copysign(f, float64(int16(bits)))
}

func brainFloat16(bits uint16) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }

// shortest returns the decimal with the fewest digits that rounds to the same 16-bit float.
func shortest(bits uint16, widen func(uint16) float64) float64 {
	const sign, mostDigits = 1 << 15, 5
	f := widen(bits)
	if bits &^= sign; bits == 0 || math.IsNaN(f) || math.IsInf(f, 0) {
		return f
	}
	size, below, above := widen(bits), widen(bits-1), widen(bits+1)
	if math.IsInf(above, 0) {
		above = 2*size - below
	}
	low, high := (below+size)/2, (size+above)/2
	for digits := range mostDigits {
		decimal, _ := strconv.ParseFloat(strconv.FormatFloat(size, 'e', digits, 64), 64)
		if low < decimal && decimal < high || bits&1 == 0 && (decimal == low || decimal == high) {
			return math.Copysign(decimal, f)
		}
	}
	return f
}

// Package module reads the values of the server modules whose layout is known. Each type is a row
// of the registry and a file of its own. A value of another type or version, or one that is not laid
// out as its type is known to be, stays opaque: it can be copied and compared only as it is stored.
package module

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/rdbtool/rdbtool/rdb"
)

// Type is a row of the registry.
type Type struct {
	// Name is the type's name in an RDB, and Label is ours, as in a dump.
	Name, Label string
	// Digest is set if the module's part in DEBUG DIGEST is known. It calls yield for each sequence of strings.
	Digest func(v *rdb.Value, yield func(sequence ...[]byte)) error
	// Memory is set if a value takes far more in a server than in a file.
	Memory func(v *rdb.Value, heap Heap) (int64, error)
	// NotInDump names what an RDB has of such a value and DUMP leaves out, if anything.
	NotInDump string

	newestVersion int
	isFilter      bool
	decode        func(v *rdb.Value, version int) (Content, error)
}

// Heap says what a server's allocator takes for a block, and for a string, of so many bytes.
type Heap struct{ Block, String func(size int64) int64 }

var registry = []*Type{
	{Name: jsonName, Label: "json", newestVersion: jsonAsCBOR, decode: byItems(decodeDocument)},
	{Name: bloomName, Label: "bloom", isFilter: true, newestVersion: bloomVersion, decode: byItems(decodeBloom)},
	{Name: cuckooName, Label: "cuckoo", isFilter: true, newestVersion: cuckooVersion, decode: byItems(decodeCuckoo)},
	{Name: countMinName, Label: "countmin", decode: byItems(decodeCountMin)},
	{Name: "TopK-TYPE", Label: "topk", decode: byItems(decodeTopK)},
	{Name: "TDIS-TYPE", Label: "tdigest", decode: byItems(decodeTDigest)},
	{Name: seriesName, Label: "timeseries", NotInDump: "compaction rules of time series", newestVersion: newestSeries, decode: byItems(decodeSeries)},
	{Name: "vectorset", Label: "vectorset", decode: decodeVectorSet, Digest: digestVectorSet, Memory: vectorSetMemory},
}

// opaque stands for every type that the registry lacks.
var opaque Type

// ErrOpaque says that only the module can interpret a value.
var ErrOpaque = errors.New("only its module can interpret the value")

// TypeOf returns the row for the value of a key. For an unknown type or version it is empty.
func TypeOf(v *rdb.Value) *Type {
	t, _ := lookUp(v)
	return t
}

// Named returns the row for every version of the type with this name. For an unknown one it is empty.
func Named(name string) *Type {
	if i := slices.IndexFunc(registry, func(t *Type) bool { return t.Name == name }); i >= 0 {
		return registry[i]
	}
	return &opaque
}

func lookUp(v *rdb.Value) (_ *Type, version int) {
	if v.Type() != rdb.TypeModule {
		return &opaque, 0
	}
	name, version, err := v.Module()
	if t := Named(name); err == nil && t != &opaque && version <= t.newestVersion {
		return t, version
	}
	return &opaque, 0
}

// Decode returns what the value of a key holds, or ErrOpaque. The contents may need v while they are used.
func Decode(v *rdb.Value) (Content, error) {
	t, version := lookUp(v)
	if t.decode == nil {
		return nil, ErrOpaque
	}
	return t.decode(v, version)
}

// DecodeFilter is Decode for a Bloom or cuckoo filter. For any other value, or an opaque one, it returns nil.
func DecodeFilter(v *rdb.Value) (Filter, error) {
	if !TypeOf(v).isFilter {
		return nil, nil
	}
	content, err := Decode(v)
	if errors.Is(err, ErrOpaque) {
		return nil, nil
	}
	filter, _ := content.(Filter)
	return filter, err
}

// Content is what a module value holds.
type Content interface {
	View() View
	// parts calls yield for each thing in the value that is data and not layout.
	parts(yield PartFunc) error
}

// Editable is content that replay can change and write out. It needs nothing of the value that it came from.
type Editable interface {
	Content
	// Encode changes nothing, so that several readers can share the content.
	Encode() (rdb.Value, error)
	// Clone returns a copy that later changes to either side leave alone.
	Clone() Editable
	// Size is about the bytes that it takes in memory.
	Size() int64
}

// Filter is a Bloom or cuckoo filter.
type Filter interface {
	Content
	// Has reports whether the item may have been added.
	Has(item []byte) bool
	Load() Load
}

// Load says how full a filter is.
type Load struct {
	Capacity, Items uint64
	// Growths is how often it has run out of room and added a sub-filter.
	Growths int
	// ErrorRate is the present chance that Has is true for an item that was never added. PlannedErrorRate
	// is the one that it was created for.
	ErrorRate, PlannedErrorRate float64
}

// Part is a sort of thing inside a module value.
type Part uint8

// The parts. All but PartValue come with a name.
const (
	PartValue Part = iota
	PartMember
	PartPath
	PartSample
	PartLabel
	PartRule
	PartSetting
)

// PartFunc is lent its bytes.
type PartFunc func(part Part, name, content []byte)

// Parts takes a module value apart. Two values hold the same data if they have the same parts, in any order.
func Parts(v *rdb.Value, yield PartFunc) error {
	content, err := Decode(v)
	if errors.Is(err, ErrOpaque) {
		return StoredParts(v, yield)
	} else if err != nil {
		return err
	}
	return content.parts(yield)
}

// StoredParts is Parts for opaque data. Its one part is a hash of what the module saved, after decompression.
func StoredParts(v *rdb.Value, yield PartFunc) error {
	name, version, err := v.Module()
	if err != nil {
		return err
	}
	var head []byte
	sum := sha256.New()
	err = v.ModuleItems(func(item rdb.ModuleItem) error {
		head = binary.AppendUvarint(strconv.AppendBool(head[:0], item.IsText), item.Bits+uint64(len(item.Text)))
		sum.Write(head)
		sum.Write(item.Text)
		return nil
	})
	yield(PartValue, nil, fmt.Appendf(nil, "%s version %d, hash %.12x", name, version, sum.Sum(nil)))
	return err
}

// Same reports whether two module values hold the same data.
func Same(a, b *rdb.Value) (bool, error) {
	var sums [2][][sha256.Size]byte
	for i, v := range []*rdb.Value{a, b} {
		var joined []byte
		err := Parts(v, func(part Part, name, content []byte) {
			joined = binary.AppendUvarint(append(joined[:0], byte(part)), uint64(len(name)))
			joined = append(append(joined, name...), content...)
			sums[i] = append(sums[i], sha256.Sum256(joined))
		})
		if err != nil {
			return false, err
		}
		slices.SortFunc(sums[i], func(x, y [sha256.Size]byte) int { return bytes.Compare(x[:], y[:]) })
	}
	return slices.Equal(sums[0], sums[1]), nil
}

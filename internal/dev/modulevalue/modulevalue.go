// Package modulevalue builds module values item by item, for tests of types whose modules cannot be installed.
package modulevalue

import (
	"fmt"
	"math"

	"github.com/rdbtool/rdbtool/rdb"
)

// New returns a value of these items: each an int, uint64, float64, string or []byte.
func New(name string, version int, items ...any) *rdb.Value {
	var list []rdb.ModuleItem
	for _, item := range items {
		switch item := item.(type) {
		case int:
			list = append(list, rdb.ModuleItem{Bits: uint64(item)})
		case uint64:
			list = append(list, rdb.ModuleItem{Bits: item})
		case float64:
			list = append(list, rdb.ModuleItem{IsFloat64: true, Bits: math.Float64bits(item)})
		case string:
			list = append(list, rdb.ModuleItem{IsText: true, Text: []byte(item)})
		case []byte:
			list = append(list, rdb.ModuleItem{IsText: true, Text: item})
		default:
			panic(fmt.Sprintf("a module cannot save a %T", item))
		}
	}
	v, err := rdb.NewModuleValue(name, version, list)
	if err != nil {
		panic(err)
	}
	return &v
}

// JSON returns a document as RedisJSON 2 and valkey-json store it.
func JSON(text string) *rdb.Value { return New("ReJSON-RL", 3, text) }

// BloomOfA returns the filter that BF.ADD of "a" makes on a new key.
func BloomOfA() *rdb.Value {
	array := make([]byte, 1152/8)
	for _, position := range []int{1034, 539, 172, 829, 462, 1119, 752, 257} {
		array[position/8] |= 1 << (position % 8)
	}
	return New("MBbloom--", 4, 1, 1, 5, 2, 100, 0.005, 8, 11.027753418256411, 1152, 0, array, 1)
}

// Series returns a compressed series of version 9 with the samples (100, 3) and (120, 5). It is fed
// by the key source and feeds the key destination, unless those are empty.
func Series(key, source, destination string) *rdb.Value {
	items := []any{key, 0, 48, 2, 120, 5.0, 2, 0, 0, 0, 0.0, 0}
	if source != "" {
		items = append(items[:8:8], 1, source, 0, 0.0, 0)
	}
	if destination == "" {
		items = append(items, 0)
	} else {
		items = append(items, 1, destination, 1000, 0, 4, 0, 1, 8.0, 2.0, 0) // an average over 1000 ms
	}
	bits := append([]byte{0xa3, 0x78, 0x09, 0x07}, make([]byte, 44)...)
	return New("TSDB-TYPE", 9, append(items, 1, 48, 2, 27, math.Float64bits(3), 100, 120, 20, math.Float64bits(5), 11, 50, bits)...)
}

// SearchIndex returns the aux data of RediSearch 2.10 for the index "idx" on the JSON keys "user:*".
func SearchIndex() *rdb.Value {
	return New("ft_index0", 23, 1, 1, "idx\x00", 0x53, 3,
		"name\x00", 1, "$.name\x00", 1, 1, 0, 0, 2.0,
		"tags\x00", 1, "$.tags\x00", 8, 0, -1, 1, "|",
		"face\x00", 1, "$.face\x00", 16, 0, -1, 512, 2, 1, 1024, 0, 128, 2, 0, 1024, 16, 200, 10,
		"JSON\x00", 1, "user:\x00", 0, 0, 0, 0, 1.0, 0, 0, 1, "people\x00")
}

// NoSearchIndex returns the aux data that RediSearch 2.10 writes when it has no index.
func NoSearchIndex() []*rdb.Value {
	return []*rdb.Value{New("ft_index0", 23, 1, 0), New("scdtype00", 1, 1), New("scdtype00", 1, 2, 0)}
}

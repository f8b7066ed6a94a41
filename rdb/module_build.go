package rdb

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
)

var moduleCompressors = sync.Pool{New: func() any { return new(textCompressor) }}

// NewModuleValue returns the value that a module type, such as "ReJSON-RL", saves as these items.
// It is the reverse of [Value.Module] and [Value.ModuleItems].
func NewModuleValue(name string, version int, items []ModuleItem) (Value, error) {
	if len(name) != 9 || strings.Trim(name, moduleAlphabet) != "" || version < 0 || version > 1023 {
		return Value{}, fmt.Errorf("rdb: %q, version %d, is not the name of a module type", name, version)
	}
	id := uint64(version)
	for i := range len(name) {
		id |= uint64(strings.IndexByte(moduleAlphabet, name[i])) << (58 - 6*i)
	}
	compressor := moduleCompressors.Get().(*textCompressor)
	data := appendLength(nil, id)
	for _, item := range items {
		switch {
		case item.IsText:
			data = compressor.append(append(data, moduleString), item.Text)
		case item.IsFloat32:
			data = binary.LittleEndian.AppendUint32(append(data, moduleFloat32), uint32(item.Bits))
		case item.IsFloat64:
			data = binary.LittleEndian.AppendUint64(append(data, moduleFloat64), item.Bits)
		default:
			data = appendLength(append(data, moduleUnsigned), item.Bits)
		}
	}
	if cap(compressor.room) <= largestWindow {
		moduleCompressors.Put(compressor)
	}
	return Value{data: append(data, moduleEnd), encoding: EncodingModule, compressed: true}, nil
}
